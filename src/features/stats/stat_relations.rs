//! `stat_relations`.

use std::cmp::Reverse;
use std::collections::HashMap;

use pglockext_core::counters::millis;
use pglockext_core::saved::RelationRow;

use crate::lookup::counters::set_counters;
use crate::lookup::names::{self, Names};
use crate::pg::process;
use crate::sql::error::Result;
use crate::sql::{Args, Rows, Time, sql_rows};
use crate::store::relations::{self, TEMPORARY};

sql_rows!(pglockext_stat_relations, read);

fn read(_: &Args, rows: &mut Rows) -> Result<()> {
    let known = relations::rows()?;
    let by_key: HashMap<_, _> = known.iter().map(|it| ((it.dbid, it.relid), it)).collect();
    let mut counted: Vec<&RelationRow> = known.iter().filter(|it| !it.totals.is_empty()).collect();
    counted.sort_by_cached_key(|relation| Reverse(relation.totals.counters.severity()));

    let names = Names::for_current_user();
    // A standby replays renames without running our hooks, so there the catalog comes first.
    let is_published_fresh = !process::is_in_recovery();
    let name_of = |dbid, relid| match by_key.get(&(dbid, relid)).and_then(|it| it.identity.as_ref())
    {
        Some(identity) if is_published_fresh => {
            names.sees_database(dbid).then(|| names::published(identity).into())
        }
        _ => names.relation(dbid, relid),
    };
    for &RelationRow { dbid, relid, ref identity, ref totals } in counted {
        let root = identity.as_ref().map(|identity| identity.root);
        let kind = identity.as_ref().map(|identity| identity.kind).filter(|&kind| kind != 0);
        let (name, root_name) = (name_of(dbid, relid), root.and_then(|root| name_of(dbid, root)));
        let datname = names.database(dbid);
        rows.push(|row| {
            row.set("dbid", dbid);
            row.set("datname", datname);
            row.set("relid", Some(relid).filter(|&relid| relid != TEMPORARY));
            row.set("relation_name", name);
            row.set("relkind", kind.map(|kind| char::from(kind).to_string()));
            row.set("root_relid", root.filter(|&root| root != TEMPORARY));
            row.set("root_relation_name", root_name);
            set_counters(row, &totals.counters);
            row.set("row_waits", totals.row_waits);
            row.set("row_wait_time", millis(totals.row_wait_time));
            row.set("stats_since", Time(totals.since));
        })?;
    }
    Ok(())
}
