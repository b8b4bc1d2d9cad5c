//! Collects the rules' evidence. What is held now comes from the views.

use std::collections::BTreeSet;

use pglockext_advice::evidence::{Evidence, Hoard, LockTable, Server, TableDesign};

use super::reader::Reader;
use super::select::{first, rows};
use super::{counters, sampled, waiting};
use crate::lookup::privileges::HIDDEN_QUERY;
use crate::pg::catalog::{self, Catalogs};
use crate::pg::process;
use crate::sql::error::Result;

/// The columns of a `Subject`. JSON would give an `oid` as a string.
const DATABASE: &str = "coalesce(dbid::int8, 0) AS dbid, datname";
const RELATION: &str = "coalesce(relid::int8, 0) AS relid, relation_name";

pub fn evidence() -> Result<Evidence> {
    let reader = Reader::new();
    let mut evidence = Evidence {
        server: Server { now: reader.now, ..server()? },
        strong_locks: rows(&format!(
            "SELECT {DATABASE}, {RELATION}, counter, mode, pid FROM pglockext.read_strong_locks() WHERE granted"
        ))?,
        causes: waiting::causes(&reader)?,
        deadlocks: waiting::deadlocks(&reader, reader.window())?,
        stuck_holds: super::failures::stuck_holds(&reader),
        serialization_failures: super::failures::serialization_failures(&reader, reader.window())?,
        // A database that awaits its ALTER EXTENSION has no column `promoted`, and so no such finding.
        predicate_locks: rows(&format!(
            "SELECT {DATABASE}, {RELATION}, virtualtransaction, whole_relation,
                    (row_to_json(held) ->> 'promoted')::bool AS promoted
             FROM pglockext.read_predicate_locks() held"
        ))?,
        lock_table: first(
            "SELECT nominal_capacity, used_percent, top_pid, top_gid, top_count FROM pglockext.read_lock_table()",
        )?
        .unwrap_or_default(),
        ..Evidence::default()
    };
    evidence.lock_table.failures = waiting::lock_table_failures(&reader);
    counters::gather(&reader, &mut evidence)?;
    sampled::gather_recent(&reader, &mut evidence)?;
    if evidence.relations.iter().any(|relation| relation.missed_group_full > 0) {
        evidence.overflowing = rows(
            "SELECT DISTINCT dbid::int8, relid::int8 FROM pglockext.read_locks()
             WHERE group_no IS NOT NULL AND granted AND NOT fastpath",
        )?;
        evidence.tables = tables(&evidence)?;
    }
    evidence.hoard = hoard(&evidence.lock_table)?;
    Ok(evidence)
}

/// A column of query text, with NULL where the reader may not see it.
fn visible(column: &str) -> String {
    format!("nullif({column}, '{HIDDEN_QUERY}')")
}

pub fn server() -> Result<Server> {
    // A crash resets every statistic, but notes the time only for the server-wide ones.
    let settings = first(&format!(
        "SELECT current_setting('max_locks_per_transaction')::int AS max_locks_per_transaction,
                current_setting('max_pred_locks_per_page')::int AS max_pred_locks_per_page,
                current_setting('max_pred_locks_per_transaction')::int AS max_pred_locks_per_transaction,
                coalesce(current_setting('pglockext.early_lock_release', true), 'off') = 'on' AS releases_early,
                date_trunc('second', greatest(pg_stat_get_db_stat_reset_time({}),
                                              pg_stat_get_bgwriter_stat_reset_time()))::text AS scans_since",
        process::database()
    ))?;
    Ok(Server {
        major: crate::pg::MAJOR,
        dbid: process::database(),
        fastpath_groups: process::fastpath_groups(),
        ..settings.unwrap_or_default()
    })
}

/// Reads catalog rows alone: opening a user's table or index could mean waiting for it.
fn tables(evidence: &Evidence) -> Result<Option<Vec<TableDesign>>> {
    let local =
        evidence.relations.iter().filter(|relation| relation.subject.dbid == evidence.server.dbid);
    let roots: BTreeSet<_> =
        local.filter(|it| it.missed_group_full > 0).map(|it| it.root_relid.to_string()).collect();
    let Some(_catalogs) = Catalogs::try_open(catalog::TABLE_DESIGN) else { return Ok(None) };
    // A standby counts only its own scans, which say nothing of the primary's.
    let select = format!(
        "SELECT oid::int8 AS relid,
                ARRAY(SELECT attname FROM pg_catalog.pg_partitioned_table, pg_catalog.pg_attribute
                      WHERE partrelid = class.oid AND attrelid = partrelid AND attnum = ANY (partattrs)
                      ORDER BY attnum) AS partition_key,
                ARRAY(SELECT indexrelid::int8 FROM pg_catalog.pg_index
                      WHERE indrelid = class.oid AND relkind = 'r' AND indisvalid
                        AND NOT (indisunique OR indisexclusion OR indisreplident OR indisclustered)
                        AND pg_stat_get_numscans(indexrelid) = 0
                        AND current_setting('track_counts')::bool AND NOT pg_is_in_recovery()
                      ORDER BY 1) AS unused_indexes
         FROM pg_catalog.pg_class class WHERE oid = ANY ('{{{}}}')",
        Vec::from_iter(roots).join(",")
    );
    rows(&select).map(Some)
}

/// Counts without an aggregate, whose permission check could need a lock that a full table refuses.
fn hoard(table: &LockTable) -> Result<Option<Hoard>> {
    let Some(pid) = table.top_pid.filter(|_| table.is_nearly_full()) else { return Ok(None) };
    first(&format!(
        "SELECT locktype, lock_queryid AS queryid, {} AS query,
                row_number() OVER (PARTITION BY locktype ORDER BY lock_query IS NOT NULL) AS count
         FROM pglockext.read_locks() WHERE pid = {pid} AND NOT fastpath ORDER BY count DESC LIMIT 1",
        visible("lock_query")
    ))
}
