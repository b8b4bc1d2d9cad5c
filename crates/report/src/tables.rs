//! The tables that the text and the page share.

use pglockext_core::tag::FIRST_USER_OID;
use serde::Serialize;
use serde_json::Value;

use crate::cell::Format::{self, *};
use crate::cell::{Cell, missed};
use crate::document::{JsonRow, rows, total};

const SHOWN_ROWS: usize = 10;

/// The view, the title, and each column's heading and format.
type Layout = (&'static str, &'static str, &'static [(&'static str, Format)]);

#[rustfmt::skip]
const LAYOUTS: [Layout; 12] = [
    ("incidents", "Worst incidents", &[
        ("Started", Time("started_at")), ("Lock", Text("object")), ("Peak waiters", Count("peak_waiters")),
        ("Time lost", Duration("total_wait_time")), ("Root", Who("root_")), ("State", Text("root_state")),
        ("Took the lock with", Code("root_lock_query")), ("Queued between", Code("queued_query")),
    ]),
    ("compare", "Where the time went, in mean sessions", &[
        ("Wait", Event), ("Relation", Text("relation_name")), ("Sessions", Mean("sessions")),
        ("In the span before", Mean("baseline_sessions")), ("Statement", Code("example_query")),
    ]),
    ("stat_waits", "Where the time goes", &[
        ("Database", Text("datname")), ("Wait", Event), ("Relation", Text("relation_name")),
        ("Time", Duration("wait_time")), ("Statement", Code("example_query")),
    ]),
    ("stat_statements", "Top statements", &[
        ("Database", Text("datname")), ("Runs", Count("executions")), ("Locks", Count("acquired")),
        ("Fast path", Paths), ("Missed", Missed), ("Waits", Count("waits")), ("Waited", Duration("total_wait_time")),
        ("Caused as root", Duration("root_blocking_time")), ("Statement", Code("example_query")),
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
        ("Started", Time("started_at")), ("Waits", Count("alike")), ("Longest", Duration("wait_time")), ("Outcome", Text("outcome")),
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
pub struct ReportTable {
    pub view: &'static str,
    pub title: &'static str,
    /// Each heading and its column's style.
    pub columns: Vec<(&'static str, &'static str)>,
    pub rows: Vec<Vec<Cell>>,
    /// How many more rows there are.
    pub more: usize,
}

/// Those that have rows, with statements shortened to `width`.
pub fn tables(document: &Value, width: usize) -> Vec<ReportTable> {
    let table = |(view, title, columns): Layout| {
        let listed = rows(document, view);
        let wanted = match view {
            "stat_statements" | "tables" | "stat_locks" => {
                listed.iter().filter(|row| has_cost(view, row)).cloned().collect()
            }
            "wait_history" => fold_alike(listed),
            _ => listed.to_vec(),
        };
        let cells = |row| columns.iter().map(|(_, format)| format.cell(row, width)).collect();
        let rows: Vec<_> = wanted.iter().take(SHOWN_ROWS).map(cells).collect();
        // Lists are sorted, so once a row has no cost, nor have those that the document left out.
        let all = if wanted.len() < listed.len() { wanted.len() } else { total(document, view) };
        let columns = columns.iter().map(|&(heading, format)| (heading, format.style())).collect();
        ReportTable { view, title, columns, more: all.saturating_sub(rows.len()), rows }
    };
    LAYOUTS.into_iter().map(table).filter(|table| !table.rows.is_empty()).collect()
}

/// A catalog misses the fast path only because a user's tables have filled it.
fn has_cost(view: &str, row: &Value) -> bool {
    let is_catalog =
        view == "tables" && row.text("relid").parse().is_ok_and(|it: u32| it < FIRST_USER_OID);
    let conflicts =
        ["waits", "nowait_failures", "deadlocks", "blocking_time", "root_blocking_time"];
    conflicts.iter().any(|column| row.real(column) > 0.0) || missed(row) > 0 && !is_catalog
}

/// Of the waits of one statement in one pile-up, keeps the first, with their number in `alike`.
fn fold_alike(waits: &[Value]) -> Vec<Value> {
    let likeness = ["incident_id", "root_pid", "outcome", "relid", "queryid", "query"];
    let mut folded: Vec<Value> = Vec::new();
    for wait in waits.iter().filter(|wait| wait.is_object()) {
        let is_alike = |other: &Value| likeness.iter().all(|&key| other[key] == wait[key]);
        let position = folded.iter().position(is_alike).unwrap_or_else(|| {
            folded.push(wait.clone());
            folded.len() - 1
        });
        folded[position]["alike"] = (folded[position].whole("alike") + 1).into();
    }
    folded
}
