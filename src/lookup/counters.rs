//! The `@counters` columns.

use pglockext_core::counters::{Counters, Failure, Path, millis};

use crate::sql::{Row, Value};

fn columns(counters: &Counters) -> [(&'static str, Value<'static>); 13] {
    [
        ("acquired", counters.acquired().into()),
        ("via_fastpath", counters.granted(Path::Fastpath).into()),
        ("missed_group_full", counters.granted(Path::GroupFull).into()),
        ("missed_strong_lock", counters.granted(Path::StrongLock).into()),
        ("missed_collision", counters.granted(Path::Collision).into()),
        ("ineligible", counters.granted(Path::Ineligible).into()),
        ("waits", counters.waits.into()),
        ("total_wait_time", millis(counters.total_wait).into()),
        ("max_wait_time", millis(counters.max_wait).into()),
        ("nowait_failures", counters.failed(Failure::Nowait).into()),
        ("timeouts", counters.failed(Failure::Timeout).into()),
        ("canceled", counters.failed(Failure::Canceled).into()),
        ("deadlocks", counters.failed(Failure::Deadlock).into()),
    ]
}

pub fn set_counters(row: &mut Row<'_>, counters: &Counters) {
    for (name, value) in columns(counters) {
        row.set(name, value);
    }
}

pub fn set_unknown_counters(row: &mut Row<'_>) {
    for (name, _) in columns(&Counters::ZERO) {
        row.set(name, Value::Null);
    }
}
