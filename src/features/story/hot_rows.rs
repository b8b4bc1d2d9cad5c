//! `hot_rows`.

use std::cmp::Reverse;
use std::collections::HashMap;

use pglockext_core::counters::millis;

use crate::lookup::names::Names;
use crate::sql::error::Result;
use crate::sql::{Args, Rows, Time, sql_rows};
use crate::store::{row_keys, status};

sql_rows!(pglockext_hot_rows, read);

fn read(_: &Args, rows: &mut Rows) -> Result<()> {
    status::get()?;
    let (names, mut sums) = (Names::for_current_user(), HashMap::new());
    for it in row_keys::hot_rows().filter(|it| !names.is_dropped_database(it.table.0)) {
        let (micros, waits, last_at) = sums.entry((it.table, it.name)).or_insert((0, 0, 0));
        (*micros, *waits, *last_at) =
            (*micros + it.micros, *waits + it.waits, it.last_at.max(*last_at));
    }
    let mut sums = Vec::from_iter(sums);
    sums.sort_unstable_by_key(|&(_, figures)| Reverse(figures));
    for ((table @ (dbid, relid), name), (micros, waits, last_at)) in sums {
        rows.push(|row| {
            row.set("dbid", dbid);
            row.set("datname", names.database(dbid));
            row.set("relid", relid);
            row.set("relation_name", names.relation(dbid, relid));
            row.set("row_key", names.row_key(Some(table), name.ok()));
            row.set("waits", waits);
            row.set("total_wait_time", millis(micros));
            row.set("last_waited_at", Time(last_at));
            // An upsert in the row queue does not know its row.
            let ctid = name.err().filter(|&(_, offset)| offset != 0);
            row.set("row_ctid", ctid.map(|(block, offset)| format!("({block},{offset})")));
        })?;
    }
    Ok(())
}
