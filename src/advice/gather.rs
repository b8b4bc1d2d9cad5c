//! Collects the rules' evidence from the views.

use std::collections::BTreeSet;

use pglockext_advice::evidence::{Evidence, Hoard, LockTable, Server, Table, Wait};

use crate::error::Result;
use crate::pg::catalog::{self, Catalogs};
use crate::pg::{process, query};
use crate::privileges::HIDDEN_QUERY;
use crate::select::{first, rows};

/// The columns of a `Subject`. JSON would give an `oid` as a string.
const DATABASE: &str = "coalesce(dbid::int8, 0) AS dbid, datname";
const RELATION: &str = "coalesce(relid::int8, 0) AS relid, relation_name";
const LAST_DAY: &str = "statement_timestamp() - interval '1 day'";

pub fn evidence() -> Result<Evidence> {
    let mut evidence = Evidence {
        server: server()?,
        relations: rows(&format!(
            "SELECT {DATABASE}, {RELATION}, relkind, coalesce(root_relid, relid)::int8 AS root_relid,
                    CASE WHEN root_relid IS NULL THEN relation_name ELSE root_relation_name END
                        AS root_relation_name,
                    greatest(acquired - ineligible, 0) AS eligible, ineligible,
                    missed_group_full, missed_collision, row_waits, row_wait_time,
                    CASE WHEN missed_collision + ineligible > 0 AND dbid <> 0
                         THEN pglockext.strong_counter(relid, dbid) END AS counter
             FROM pglockext.read_stat_relations() WHERE relid <> 0"
        ))?,
        statements: rows(&format!(
            "SELECT {DATABASE}, queryid, {} AS query, executions, peak_relations, missed_group_full, waits
             FROM pglockext.read_stat_statements() WHERE missed_group_full + waits > 0",
            visible("example_query")
        ))?,
        strong_locks: rows(&format!(
            "SELECT {DATABASE}, {RELATION}, counter, mode, pid FROM pglockext.read_strong_locks() WHERE granted"
        ))?,
        waits: [present_waits()?, past_waits()?].into_iter().flatten().collect(),
        deadlocks: rows(&format!(
            "SELECT {DATABASE}, {RELATION}, deadlock_id, locktype, victim, queryid, {} AS query
             FROM pglockext.read_deadlocks() WHERE detected_at > {LAST_DAY}",
            visible("query")
        ))?,
        frozenid: rows(&format!(
            "SELECT {DATABASE}, acquired, waits, total_wait_time, total_hold_time
             FROM pglockext.read_stat_locks() WHERE locktype = 'frozenid'"
        ))?,
        predicate_locks: rows(&format!(
            "SELECT {DATABASE}, {RELATION}, virtualtransaction, relkind, page_locks, whole_relation
             FROM pglockext.read_predicate_locks()"
        ))?,
        lock_table: first("SELECT * FROM pglockext.read_lock_table()")?.unwrap_or_default(),
        ..Evidence::default()
    };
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

fn server() -> Result<Server> {
    let settings = first(
        "SELECT current_setting('max_locks_per_transaction')::int AS max_locks_per_transaction,
                current_setting('max_pred_locks_per_page')::int AS max_pred_locks_per_page,
                current_setting('max_pred_locks_per_transaction')::int AS max_pred_locks_per_transaction,
                coalesce(current_setting('pglockext.row_queue', true), 'off') <> 'off' AS row_queue_is_on",
    )?;
    Ok(Server {
        major: query::MAJOR,
        dbid: process::database(),
        fastpath_groups: process::fastpath_groups(),
        ..settings.unwrap_or_default()
    })
}

fn present_waits() -> Result<Vec<Wait>> {
    rows(&format!(
        "WITH root AS MATERIALIZED (
             SELECT pid AS root_pid, state AS root_state, usename AS root_usename,
                    application_name AS root_application_name, lock_queryid AS root_lock_queryid,
                    {} AS root_lock_query
             FROM pglockext.read_blockers())
         SELECT {DATABASE}, {RELATION}, object, locktype, mode, wait_reason, pid, {} AS query, wait_time,
                date_part('epoch', clock_timestamp()) * 1000 - wait_time AS started, parent_pid AS blocker_pid, root.*
         FROM pglockext.read_wait_chains() LEFT JOIN root ON root_pid = root_pids[1]
         WHERE wait_time IS NOT NULL",
        visible("lock_query"),
        visible("query"),
    ))
}

/// The rules take a wait without an outcome to be in progress, but an unhooked process records none.
fn past_waits() -> Result<Vec<Wait>> {
    rows(&format!(
        "SELECT {DATABASE}, {RELATION}, object, locktype, mode, wait_reason, pid, queryid, {} AS query, wait_time,
                date_part('epoch', started_at) * 1000 AS started, coalesce(outcome, 'unknown') AS outcome,
                blocker_pid, root_pid, root_state, root_usename, root_application_name, root_lock_queryid,
                {} AS root_lock_query
         FROM pglockext.read_wait_history() WHERE started_at > {LAST_DAY}",
        visible("query"),
        visible("root_lock_query"),
    ))
}

/// Reads catalog rows alone: opening a user's table or index could mean waiting for it.
fn tables(evidence: &Evidence) -> Result<Option<Vec<Table>>> {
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
