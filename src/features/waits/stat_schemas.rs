//! `stat_schemas`.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use pglockext_core::counters::{Counters, millis};
use pglockext_core::{Oid, RelationKey};

use crate::lookup::counters::set_counters;
use crate::lookup::names::Names;
use crate::sql::error::Result;
use crate::sql::{Args, Rows, sql_rows};
use crate::store::sampled::WAITS;
use crate::store::{cells, relations};

sql_rows!(pglockext_stat_schemas, read);

#[derive(Default)]
struct Sums {
    counters: Counters,
    row_waits: u64,
    row_wait_time: u64,
    samples: u64,
    micros: u64,
}

fn read(_: &Args, rows: &mut Rows) -> Result<()> {
    let (known, names) = (relations::rows()?, Names::for_current_user());
    let identities: HashMap<_, _> =
        known.iter().filter_map(|it| Some(((it.dbid, it.relid), it.identity.as_ref()?))).collect();
    // A TOAST table counts for the schema of its owner.
    let schema_of = |key @ (dbid, _): RelationKey| {
        let own = identities.get(&key).filter(|_| names.sees_database(dbid))?;
        let owner = identities.get(&(dbid, own.root)).filter(|_| own.schema.bytes == b"pg_toast");
        Some(cells::decode(&owner.unwrap_or(own).schema))
    };
    let mut schemas: BTreeMap<(Oid, Option<String>), Sums> = BTreeMap::new();
    for relation in known.iter().filter(|it| !it.totals.is_empty()) {
        let sums =
            schemas.entry((relation.dbid, schema_of((relation.dbid, relation.relid)))).or_default();
        sums.counters.add(&relation.totals.counters);
        sums.row_waits += relation.totals.row_waits;
        sums.row_wait_time += relation.totals.row_wait_time;
    }
    for wait in WAITS.rows()? {
        let place = match wait.key.relation {
            (_, 0) => (wait.key.dbid, None),
            relation => (relation.0, schema_of(relation)),
        };
        let sums = schemas.entry(place).or_default();
        (sums.samples, sums.micros) = (sums.samples + wait.samples, sums.micros + wait.micros);
    }
    let mut schemas = Vec::from_iter(schemas);
    schemas.sort_by_key(|((_, name), it)| {
        (name.is_none(), Reverse((it.micros, it.counters.severity())))
    });
    schemas.into_iter().try_for_each(|((dbid, schema), sums)| {
        rows.push(|row| {
            row.set("dbid", dbid);
            row.set("datname", names.database(dbid));
            row.set("schema_name", schema);
            set_counters(row, &sums.counters);
            row.set("row_waits", sums.row_waits);
            row.set("row_wait_time", millis(sums.row_wait_time));
            row.set("samples", sums.samples);
            row.set("wait_time", millis(sums.micros));
        })
    })
}
