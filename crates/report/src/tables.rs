//! The tables that the text and the page share.

use serde::Serialize;
use serde_json::Value;

use crate::cell::Cell;
use crate::cell::Format::{self, *};
use crate::document::{rows, total};

const SHOWN_ROWS: usize = 10;

/// The view, the title, and each column's heading and format.
type Layout = (&'static str, &'static str, &'static [(&'static str, Format)]);

#[rustfmt::skip]
const LAYOUTS: [Layout; 10] = [
    ("incidents", "Worst incidents", &[
        ("Started", Time("started_at")), ("Lock", Text("object")), ("Peak waiters", Count("peak_waiters")),
        ("Time lost", Duration("total_wait_time")), ("Root", Who("root_")), ("State", Text("root_state")),
        ("Took the lock with", Code("root_lock_query")),
    ]),
    ("stat_statements", "Top statements", &[
        ("Database", Text("datname")), ("Runs", Count("executions")), ("Locks", Count("acquired")),
        ("Fast path", Paths), ("Missed", Missed), ("Waits", Count("waits")), ("Waited", Duration("total_wait_time")),
        ("Blocked others", Duration("blocking_time")), ("Statement", Code("example_query")),
    ]),
    ("tables", "Top tables, with their indexes and partitions", &[
        ("Database", Text("datname")), ("Table", Text("relation_name")), ("Relations", Count("relations")),
        ("Locks", Count("acquired")), ("Fast path", Paths), ("Missed", Missed), ("Waits", Count("waits")),
        ("Waited", Duration("total_wait_time")), ("Longest", Duration("max_wait_time")),
    ]),
    ("stat_locks", "Kinds of lock", &[
        ("Database", Text("datname")), ("Type", Text("locktype")), ("Mode", Text("mode")), ("Locks", Count("acquired")),
        ("Fast path", Paths), ("Waits", Count("waits")), ("Waited", Duration("total_wait_time")),
        ("Timeouts", Count("timeouts")), ("Deadlocks", Count("deadlocks")),
    ]),
    ("wait_history", "Longest waits", &[
        ("Started", Time("started_at")), ("Waited", Duration("wait_time")), ("Outcome", Text("outcome")),
        ("Lock", Text("object")), ("Root", Who("root_")), ("Statement", Code("query")),
    ]),
    ("deadlocks", "Members of the latest deadlocks", &[
        ("Deadlock", Count("deadlock_id")), ("Detected", Time("detected_at")), ("Member", Who("")),
        ("Victim", Text("victim")), ("Waited for", Text("object")), ("Statement", Code("query")),
    ]),
    ("fastpath_backends", "Fast-path slots in use", &[
        ("Backend", Who("")), ("Slots", Count("slots")), ("Used", Count("used")), ("Full groups", Count("full_groups")),
        ("Overflowed", Count("overflowed")), ("Statement", Code("query")),
    ]),
    ("strong_locks", "Strong locks", &[
        ("Owner", Who("")), ("Relation", Text("object")), ("Mode", Text("mode")), ("Granted", Text("granted")),
        ("Counter", Count("counter")),
    ]),
    ("predicate_locks", "Predicate locks", &[
        ("Owner", Who("")), ("Relation", Text("relation_name")), ("Rows", Count("tuple_locks")),
        ("Pages", Count("page_locks")), ("Whole relation", Text("whole_relation")),
    ]),
    ("load_runs", "Latest load runs", &[
        ("Run", Count("run_id")), ("Scenario", Text("scenario")), ("State", Text("state")), ("Clients", Count("clients")),
        ("tps", Count("tps")), ("p99", Duration("latency_p99")), ("Fast path", Paths), ("Waits", Count("waits")),
        ("Arguments", Arguments),
    ]),
];

#[derive(Serialize)]
pub struct Table {
    pub view: &'static str,
    pub title: &'static str,
    /// Each heading and its column's style.
    pub columns: Vec<(&'static str, &'static str)>,
    pub rows: Vec<Vec<Cell>>,
    /// How many more rows there are.
    pub more: usize,
}

/// Those that have rows.
pub fn tables(document: &Value) -> Vec<Table> {
    let table = |(view, title, columns): Layout| {
        let cells = |row| columns.iter().map(|(_, format)| format.cell(row)).collect();
        let rows: Vec<_> = rows(document, view).iter().take(SHOWN_ROWS).map(cells).collect();
        let columns = columns.iter().map(|&(heading, format)| (heading, format.style())).collect();
        Table { view, title, columns, more: total(document, view).saturating_sub(rows.len()), rows }
    };
    LAYOUTS.into_iter().map(table).filter(|table| !table.rows.is_empty()).collect()
}
