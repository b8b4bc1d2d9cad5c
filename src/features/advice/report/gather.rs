//! Collects the report's document: the worst rows of each view, and how many there are.

use std::ops::Range;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::time;
use crate::archive::past::Focus;
use crate::features::advice::select::{first, rows};
use crate::lookup::names::Names;
use crate::lookup::privileges::ForOthers;
use crate::lookup::report_lists;
use crate::pg::catalog::{self, Catalogs};
use crate::pg::clock::{self, Timestamp};
use crate::pg::process;
use crate::sql::error::Result;

const SERVER: &str = "
    SELECT clock_timestamp() AS generated_at, current_setting('TimeZone') AS time_zone,
           current_setting('server_version') AS version, current_setting('cluster_name') AS cluster_name,
           CASE WHEN pg_is_in_recovery() THEN 'standby' ELSE 'primary' END AS role,
           current_setting('max_locks_per_transaction')::int AS max_locks_per_transaction";

const TABLES: &str = "(
    SELECT dbid, datname, coalesce(root_relid, relid) AS relid,
           max(coalesce(root_relation_name, relation_name)) AS relation_name, count(*) AS relations,
           sum(acquired) AS acquired, sum(via_fastpath) AS via_fastpath, sum(missed_group_full) AS missed_group_full,
           sum(missed_strong_lock) AS missed_strong_lock, sum(missed_collision) AS missed_collision,
           sum(ineligible) AS ineligible, sum(waits) AS waits, sum(nowait_failures) AS nowait_failures,
           sum(total_wait_time) AS total_wait_time,
           max(max_wait_time) AS max_wait_time
    FROM pglockext.read_stat_relations() GROUP BY 1, 2, 3)";

/// Waiting and missing the fast path have no common unit, so the worst of each take turns.
const BY_TROUBLE: &str = "
    ORDER BY waits + nowait_failures + missed_group_full + missed_strong_lock + missed_collision = 0,
             least(rank() OVER (ORDER BY total_wait_time DESC),
                   rank() OVER (ORDER BY missed_group_full + missed_strong_lock + missed_collision DESC)),
             total_wait_time DESC, acquired DESC";
/// The view has the statements that caused the most waiting first.
const STATEMENTS: &str =
    "(SELECT *, row_number() OVER () AS rank FROM pglockext.read_stat_statements())";
const BY_BLAME: &str = "
    ORDER BY waits + nowait_failures + blocking_time + missed_group_full + missed_strong_lock + missed_collision = 0,
             least(rank, rank() OVER (ORDER BY missed_group_full + missed_strong_lock + missed_collision DESC)), rank";
const BY_BACKEND: &str = "
    ORDER BY sum(overflowed) OVER (PARTITION BY pid) DESC, sum(used) OVER (PARTITION BY pid) DESC, pid, group_no";

/// A section's name, its source if that is not the view of that name, its order if not the view's, and its most rows.
type List<'a> = (&'a str, Option<&'a str>, &'a str, usize);

const LISTS: [List; 14] = [
    ("blockers", None, "", 20),
    ("wait_chains", None, "", 2000),
    ("wait_tree", None, "", 200),
    // A multiple of every number of groups, so that no backend is cut in two.
    ("fastpath_groups", None, BY_BACKEND, 1024),
    ("fastpath_backends", None, "", 100),
    ("strong_locks", None, "", 100),
    ("locks", None, "", 100),
    ("predicate_locks", None, "", 100),
    ("advice", None, "", 1000),
    ("stat_statements", Some(STATEMENTS), BY_BLAME, 100),
    ("stat_relations", None, BY_TROUBLE, 100),
    ("tables", Some(TABLES), BY_TROUBLE, 100),
    ("stat_locks", None, BY_TROUBLE, 100),
    ("stat_backends", None, "", 100),
];

#[derive(Deserialize)]
struct Counted {
    row: Value,
    total: Option<u64>,
}

pub fn document() -> Result<Value> {
    let _for_others = ForOthers::begin();
    let mut added = report_lists::all();
    added.retain(|list| is_declared(&format!("read_{}()", list.view)));
    let others = added.iter().map(|list| (list.view, None, list.order, list.limit));
    let lists = LISTS.into_iter().chain(others).collect();
    let mut document = collect(&["info", "summary", "lock_table"], lists, &time::lately()?)?;
    added.iter().for_each(|list| hide_constants(&mut document, list));
    Ok(document.into())
}

pub fn of_span(span: &Range<Timestamp>) -> Result<Value> {
    let (_for_others, _focus) = (ForOthers::begin(), Focus::on(span));
    let [advice, compare] = ["advice_between", "compare"]
        .map(|it| format!("pglockext.{it}({})", time::arguments(span)));
    let mut lists = vec![
        ("advice", Some(&*advice), "", 1000),
        ("compare", Some(&*compare), "WHERE sessions > 0 ORDER BY sessions DESC", 100),
    ];
    let added = report_lists::all().into_iter().filter(|list| list.is_history);
    lists.extend(added.map(|list| (list.view, None, list.order, list.limit)));
    let mut document = collect(&["info"], lists, span)?;
    document.insert("is_of_span".to_owned(), true.into());
    Ok(document.into())
}

/// These views of one row, these lists, the history, and the sessions of `span`.
fn collect(
    views: &[&str],
    lists: Vec<List>,
    span: &Range<Timestamp>,
) -> Result<Map<String, Value>> {
    let (mut document, mut totals) = (Map::new(), Map::new());
    document.insert("server".to_owned(), server()?);
    // Ages are compared with each other, so they all end at one instant.
    let now = clock::now();
    document.insert("span".to_owned(), first(&time::bounds(span, now))?.unwrap_or_default());
    let (incidents, deadlocks) = (time::incidents(now), time::deadlocks(now));
    let history = [
        ("wait_history", None, "ORDER BY wait_time DESC", 100),
        ("incidents", Some(&*incidents), "", 200),
        ("deadlocks", Some(&*deadlocks), "ORDER BY deadlock_id DESC, position", 200),
    ];
    for &view in views {
        let row = first(&format!("SELECT * FROM pglockext.read_{view}()"))?;
        document.insert(view.to_owned(), row.unwrap_or_default());
    }
    // An aggregate's permission check looks its owner up, which needs a lock in the shared table.
    let can_aggregate = Catalogs::try_open(catalog::ROLES).is_some();
    let has_timeline = can_aggregate && is_declared("timeline(timestamptz, timestamptz, interval)");
    let sessions = time::sessions(span);
    let sessions = has_timeline.then_some(("sessions", Some(&*sessions), "", 20_000));
    for list @ (name, ..) in lists.into_iter().chain(history).chain(sessions) {
        let listed =
            if can_aggregate { read(list, "count(*) OVER ()")? } else { read_plainly(list)? };
        let total = listed.first().map_or(can_aggregate.then_some(0), |it| it.total);
        totals.insert(name.to_owned(), total.into());
        document.insert(name.to_owned(), listed.into_iter().map(|it| it.row).collect());
    }
    document.insert("totals".to_owned(), totals.into());
    Ok(document)
}

/// A database that awaits its ALTER EXTENSION lacks the newer functions.
fn is_declared(function: &str) -> bool {
    let select = format!("SELECT WHERE to_regprocedure('pglockext.{function}') IS NOT NULL");
    first::<Value>(&select).is_ok_and(|row| row.is_some())
}

fn hide_constants(document: &mut Map<String, Value>, list: &report_lists::List) {
    for row in document.get_mut(list.view).and_then(Value::as_array_mut).into_iter().flatten() {
        if let Some(Value::String(query)) = list.query.and_then(|at| row.pointer_mut(at)) {
            *query = ForOthers::text(query).into_owned();
        }
    }
}

fn read((name, source, order, limit): List, total: &str) -> Result<Vec<Counted>> {
    let source = source.map_or_else(|| format!("pglockext.read_{name}()"), str::to_owned);
    rows(&format!(
        "SELECT source AS row, {total} AS total FROM {source} source {order} LIMIT {limit}"
    ))
}

/// Without any aggregate.
fn read_plainly(list: List) -> Result<Vec<Counted>> {
    match list {
        (_, Some(TABLES), ..) => Ok(Vec::new()),
        (name, source, BY_BACKEND, limit) => {
            read((name, source, "ORDER BY pid, group_no", limit), "NULL")
        }
        _ => read(list, "NULL"),
    }
}

/// `current_user` and `current_database()` could wait for their catalogs.
fn server() -> Result<Value> {
    let names = Names::for_current_user();
    let mut server: Map<String, Value> = first(SERVER)?.unwrap_or_default();
    server.insert("datname".to_owned(), names.database(process::database()).as_deref().into());
    server.insert("usename".to_owned(), names.role(process::user()).as_deref().into());
    Ok(server.into())
}
