//! `transaction_statements` and `incident_statements`.

use std::collections::HashMap;

use pglockext_core::Oid;
use pglockext_core::counters::millis;
use pglockext_history::records::{PastStatement, StatementRecord};

use crate::archive::past;
use crate::graph::story;
use crate::lookup::privileges::Viewer;
use crate::pg::activity::Activity;
use crate::pg::clock::{self, Timestamp};
use crate::pg::process;
use crate::sql::error::Result;
use crate::sql::{Args, Row, Rows, Time, sql_rows};

sql_rows!(pglockext_transaction_statements, read_open);
sql_rows!(pglockext_incident_statements, read_past);

fn read_open(_: &Args, rows: &mut Rows) -> Result<()> {
    let viewer = Viewer::current();
    for activity in process::running().filter_map(|(proc, pid)| Activity::read(proc, pid)) {
        let (statements, role) = (story::statements(&activity, None), activity.userid.unwrap_or(0));
        push(rows, &statements, (role, &viewer), clock::now(), |row| row.set("pid", activity.pid))?;
    }
    Ok(())
}

fn read_past(_: &Args, rows: &mut Rows) -> Result<()> {
    let (viewer, incidents) = (Viewer::current(), past::incidents(past::in_view())?);
    let mut roots: HashMap<_, _> = incidents.iter().map(|it| (it.id, &it.culprit.party)).collect();
    for (_, it) in past::stories(past::in_view())? {
        if roots.get(&it.incident_id).is_some_and(|root| it.is_of(root)) {
            roots.remove(&it.incident_id);
            push(rows, &it.statements, (it.role, &viewer), it.seen_at, |row| {
                row.set("incident_id", it.incident_id);
                row.set("pid", it.pid);
            })?;
        }
    }
    Ok(())
}

fn push(
    rows: &mut Rows,
    statements: &[PastStatement],
    (role, viewer): (Oid, &Viewer),
    seen_at: Timestamp,
    identify: impl Fn(&mut Row<'_>),
) -> Result<()> {
    // pg_stat_activity hides a query's times along with its text.
    let shown = |time: Option<Timestamp>| time.filter(|_| viewer.sees_role(role));
    let span = |start, end| Some(millis(clock::elapsed(shown(start)?, shown(end)?)));
    for (index, it) in statements.iter().enumerate() {
        let StatementRecord { queryid, text } = &it.query;
        let next_start = match statements.get(index + 1) {
            Some(next) => next.started_at.filter(|_| next.seq == it.seq + 1),
            None => Some(seen_at),
        };
        rows.push(|row| {
            identify(row);
            row.set("seq", it.seq);
            row.set("started_at", shown(it.started_at).map(Time));
            row.set(
                "duration",
                span(it.started_at, it.ended_at.or(it.is_running.then_some(seen_at))),
            );
            row.set("idle_after", span(it.ended_at, next_start));
            row.set("queryid", queryid.filter(|_| viewer.sees_role(role)));
            row.set("query", viewer.query(role, text.as_deref()));
            row.set("tags", viewer.tags(role, text.as_deref()));
            row.set("took_lock", it.took_lock);
        })?;
    }
    Ok(())
}
