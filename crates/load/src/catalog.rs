//! The built-in workloads. Each is a file in `workloads/`, an entry here, and a function in the schema.

use crate::argument::{Argument, DAY, Kind, PREPARED};
use crate::workload::Workload;

const ROWS: Argument = Argument::new("rows", Kind::Integer(1, 100_000_000));
const UPDATE_PERCENT: Argument = Argument::new("update_percent", Kind::Integer(0, 100));
const ISOLATION_LEVELS: &[&str] = &["read committed", "repeatable read", "serializable"];

macro_rules! workload {
    ($name:literal: $($argument:expr),+ $(,)?) => {
        Workload {
            name: $name,
            arguments: &[$($argument),+],
            template: include_str!(concat!("../workloads/", $name, ".sql")),
        }
    };
}

pub const WORKLOADS: &[Workload] = &[
    workload!("indexes": Argument::new("indexes", Kind::Integer(0, 1000)), PREPARED),
    workload!("partitions":
        Argument::new("partitions", Kind::OptionalInteger(1, 10_000)),
        Argument::new("query", Kind::Choice(&["join", "count"])),
        PREPARED,
    ),
    workload!("starjoin": Argument::new("dimensions", Kind::Integer(1, 100)), PREPARED),
    workload!("strong_locks": Argument::new("collide", Kind::Boolean)),
    workload!("hot_rows":
        ROWS,
        UPDATE_PERCENT,
        Argument::new("zipf", Kind::Real(0.0, 1000.0)),
        Argument::new("think_time", Kind::Interval(0.0, DAY)),
    ),
    workload!("ddl_queue": Argument::new("hold_time", Kind::Interval(1.0, DAY))),
    workload!("deadlocks": Argument::new("cycle", Kind::Integer(2, 100))),
    workload!("frozenid": Argument::new("tables", Kind::Integer(0, 50_000))),
    workload!("ssi":
        ROWS,
        Argument::new("isolation", Kind::Choice(ISOLATION_LEVELS)),
        UPDATE_PERCENT,
    ),
];
