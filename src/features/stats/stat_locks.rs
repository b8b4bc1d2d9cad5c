//! `stat_locks`.

use std::cmp::Reverse;

use pglockext_core::counters::{Path, millis};
use pglockext_core::saved::OTHER_DATABASES;
use pglockext_core::tag::{LockMode, LockType};

use crate::lookup::counters::set_counters;
use crate::lookup::names::Names;
use crate::sql::error::Result;
use crate::sql::{Args, Rows, sql_rows};
use crate::store::lock_stats;

sql_rows!(pglockext_stat_locks, read);

fn read(_: &Args, rows: &mut Rows) -> Result<()> {
    crate::capture::settle();
    let mut locks = lock_stats::rows()?;
    locks.sort_by_key(|lock| Reverse(lock.totals.counters.severity()));
    let names = Names::for_current_user();
    for lock in locks {
        let totals = lock.totals;
        // Eligible locks are not timed, which spares them two readings of the clock.
        let is_timed = totals.counters.granted(Path::Ineligible) > 0 || totals.total_hold > 0;
        let dbid = Some(lock.dbid).filter(|&dbid| dbid != OTHER_DATABASES);
        let datname = dbid.and_then(|dbid| names.database(dbid));
        rows.push(|row| {
            row.set("dbid", dbid);
            row.set("datname", datname);
            row.set("locktype", LockType::ALL.get(usize::from(lock.lock_type)).map(|it| it.name()));
            row.set("mode", LockMode::from_raw(lock.mode.into()).map(LockMode::name));
            set_counters(row, &totals.counters);
            row.set("total_hold_time", is_timed.then(|| millis(totals.total_hold)));
            row.set("max_hold_time", is_timed.then(|| millis(totals.max_hold)));
            row.set("wait_histogram", totals.wait_histogram.to_vec());
        })?;
    }
    Ok(())
}
