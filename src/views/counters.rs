//! The `@counters` columns.

use pglockext_core::counters::{Counters, Failure, Path, millis};

use crate::sql::Row;

pub fn set_counters(row: &mut Row<'_>, counters: &Counters) {
    row.set("acquired", counters.acquired());
    row.set("via_fastpath", counters.granted(Path::Fastpath));
    row.set("missed_group_full", counters.granted(Path::GroupFull));
    row.set("missed_strong_lock", counters.granted(Path::StrongLock));
    row.set("missed_collision", counters.granted(Path::Collision));
    row.set("ineligible", counters.granted(Path::Ineligible));
    row.set("waits", counters.waits);
    row.set("total_wait_time", millis(counters.total_wait));
    row.set("max_wait_time", millis(counters.max_wait));
    row.set("nowait_failures", counters.failed(Failure::Nowait));
    row.set("timeouts", counters.failed(Failure::Timeout));
    row.set("canceled", counters.failed(Failure::Canceled));
    row.set("deadlocks", counters.failed(Failure::Deadlock));
}
