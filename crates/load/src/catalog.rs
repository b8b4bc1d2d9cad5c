//! The built-in workloads. Each is a file in `workloads/`, an entry here, and a function in the schema.

use crate::argument::{Argument, ArgumentKind, DAY, PREPARED};
use crate::workload::Workload;

const ROWS: Argument = Argument::new("rows", ArgumentKind::Integer(1, 100_000_000));
const UPDATE_PERCENT: Argument = Argument::new("update_percent", ArgumentKind::Integer(0, 100));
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
    workload!("indexes": Argument::new("indexes", ArgumentKind::Integer(0, 1000)), PREPARED),
    workload!("partitions":
        Argument::new("partitions", ArgumentKind::OptionalInteger(1, 10_000)),
        Argument::new("query", ArgumentKind::Choice(&["join", "count"])),
        PREPARED,
    ),
    workload!("starjoin": Argument::new("dimensions", ArgumentKind::Integer(1, 100)), PREPARED),
    workload!("strong_locks": Argument::new("collide", ArgumentKind::Boolean)),
    workload!("hot_rows":
        ROWS,
        UPDATE_PERCENT,
        Argument::new("zipf", ArgumentKind::Real(0.0, 1000.0)),
        Argument::new("think_time", ArgumentKind::Interval(0.0, DAY)),
    ),
    workload!("ddl_queue": Argument::new("hold_time", ArgumentKind::Interval(1.0, DAY))),
    workload!("deadlocks": Argument::new("cycle", ArgumentKind::Integer(2, 100))),
    workload!("frozenid": Argument::new("tables", ArgumentKind::Integer(0, 50_000))),
    workload!("ssi":
        ROWS,
        Argument::new("isolation", ArgumentKind::Choice(ISOLATION_LEVELS)),
        UPDATE_PERCENT,
    ),
];
