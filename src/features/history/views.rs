//! `wait_history`, `incidents` and `deadlocks`.

use std::cmp::Reverse;

use pglockext_core::counters::millis;
use pglockext_history::records::{
    Incident, LockRecord, Party, QueuedRequest, StatementRecord, WaitRecord,
};

use crate::archive::past;
use crate::lookup::describe::{Described, set_lock};
use crate::lookup::names::Names;
use crate::lookup::privileges::Viewer;
use crate::sql::error::Result;
use crate::sql::{Args, Row, Rows, Time, sql_rows};
use crate::store::history::settings;

/// So that a small `history_size` does not hide the deadlocks that memory has.
const MIN_DEADLOCKS: usize = 3000;

sql_rows!(pglockext_wait_history, read_waits);
sql_rows!(pglockext_waits_between, waits_between);
sql_rows!(pglockext_incidents, read_incidents);
sql_rows!(pglockext_incidents_between, incidents_between);
sql_rows!(pglockext_deadlocks, read_deadlocks);

fn read_waits(_: &Args, rows: &mut Rows) -> Result<()> {
    push_waits(past::waits(past::in_view())?.take(settings::size()), rows)
}

fn waits_between(args: &Args, rows: &mut Rows) -> Result<()> {
    push_waits(past::waits(args.span("since", "until")?)?, rows)
}

fn push_waits(waits: impl Iterator<Item = (u64, WaitRecord)>, rows: &mut Rows) -> Result<()> {
    let names = past::names();
    for (id, wait) in waits {
        rows.push(|row| {
            row.set("wait_id", id);
            row.set("incident_id", wait.incident_id);
            row.set("started_at", Time(wait.started_at));
            row.set("wait_time", millis(wait.duration));
            row.set("outcome", wait.outcome.map(|outcome| outcome.name()));
            set_party(row, &OWN, Some(&wait.waiter), &names);
            row.set(
                "tags",
                names.viewer().tags(wait.waiter.role, wait.waiter.query.text.as_deref()),
            );
            set_awaited(row, Some(&wait.lock), &names);
            set_party(row, &BLOCKER, wait.blocker.as_ref(), &names);
            set_party(row, &ROOT, wait.root.as_ref().or(wait.blocker.as_ref()), &names);
        })?;
    }
    Ok(())
}

fn read_incidents(_: &Args, rows: &mut Rows) -> Result<()> {
    push_incidents(past::incidents(past::in_view())?, rows)
}

fn incidents_between(args: &Args, rows: &mut Rows) -> Result<()> {
    push_incidents(past::incidents(args.span("since", "until")?)?, rows)
}

fn push_incidents(mut incidents: Vec<Incident>, rows: &mut Rows) -> Result<()> {
    let names = past::names();
    incidents.sort_unstable_by_key(|it| (it.ended_at.is_some(), Reverse((it.total_wait, it.id))));
    for incident in incidents {
        rows.push(|row| {
            row.set("incident_id", incident.id);
            row.set("started_at", Time(incident.started_at));
            row.set("ended_at", incident.ended_at.map(Time));
            row.set("peak_waiters", incident.peak_waiters);
            row.set("total_wait_time", millis(incident.total_wait));
            row.set("root_changes", incident.root_changes);
            set_awaited(row, incident.culprit.lock.as_ref(), &names);
            set_party(row, &ROOT, Some(&incident.culprit.party), &names);
            let Party { role, lock_query, .. } = &incident.culprit.party;
            row.set("root_lock_tags", names.viewer().tags(*role, lock_query.text.as_deref()));
            set_queued(row, incident.culprit.queued.as_ref(), names.viewer());
            row.set("ended_by", incident.is_ended_by_timeout.then_some("blocking_timeout"));
        })?;
    }
    Ok(())
}

fn read_deadlocks(_: &Args, rows: &mut Rows) -> Result<()> {
    let names = past::names();
    for (id, deadlock) in
        past::deadlocks(past::in_view())?.take(settings::size().max(MIN_DEADLOCKS))
    {
        let blockers = deadlock.members.iter().cycle().skip(1);
        for (index, ((party, lock), (blocker, _))) in
            deadlock.members.iter().zip(blockers).enumerate()
        {
            rows.push(|row| {
                row.set("deadlock_id", id);
                row.set("detected_at", Time(deadlock.detected_at));
                row.set("position", index + 1);
                row.set("victim", index == 0);
                row.set("blocker_pid", blocker.pid);
                set_party(row, &OWN, Some(party), &names);
                set_awaited(row, lock.as_ref(), &names);
            })?;
        }
    }
    Ok(())
}

fn set_queued(row: &mut Row<'_>, queued: Option<&QueuedRequest>, viewer: &Viewer) {
    row.set("queued_pid", queued.map(|it| it.pid));
    row.set("queued_application_name", queued.and_then(|it| it.application_name.as_ref()));
    row.set("queued_mode", queued.map(|it| it.mode.name()));
    let visible = queued.filter(|it| viewer.sees_role(it.role));
    row.set("queued_queryid", visible.and_then(|it| it.query.queryid));
    row.set("queued_query", queued.and_then(|it| viewer.query(it.role, it.query.text.as_deref())));
}

fn set_awaited(row: &mut Row<'_>, lock: Option<&LockRecord>, names: &Names) {
    row.set("wait_reason", lock.map(|lock| &lock.reason));
    let described = lock.map(|it| Described::new(&it.tag, it.mode, it.about, names));
    let table = described.as_ref().and_then(|it| it.dbid.zip(it.relid));
    row.set("row_key", names.row_key(table, lock.and_then(|it| it.key)));
    set_lock(row, described.as_ref());
}

/// The names of a party's columns. A view declares those that it wants.
struct Columns {
    pid: &'static str,
    gid: &'static str,
    usename: &'static str,
    application_name: &'static str,
    client_addr: &'static str,
    state: &'static str,
    xact_start: &'static str,
    query: [&'static str; 2],
    lock_query: [&'static str; 2],
}

macro_rules! columns {
    ($prefix:literal) => {
        Columns {
            pid: concat!($prefix, "pid"),
            gid: concat!($prefix, "gid"),
            usename: concat!($prefix, "usename"),
            application_name: concat!($prefix, "application_name"),
            client_addr: concat!($prefix, "client_addr"),
            state: concat!($prefix, "state"),
            xact_start: concat!($prefix, "xact_start"),
            query: [concat!($prefix, "queryid"), concat!($prefix, "query")],
            lock_query: [concat!($prefix, "lock_queryid"), concat!($prefix, "lock_query")],
        }
    };
}

static OWN: Columns = columns!("");
static BLOCKER: Columns = columns!("blocker_");
static ROOT: Columns = columns!("root_");

fn set_party(row: &mut Row<'_>, columns: &Columns, party: Option<&Party>, names: &Names) {
    let unknown = Party::default();
    let (party, viewer) = (party.unwrap_or(&unknown), names.viewer());
    let is_visible = viewer.sees_role(party.role);
    row.set(columns.pid, party.pid);
    row.set(columns.gid, party.gid.as_ref());
    row.set(columns.usename, names.role(party.role));
    row.set(columns.application_name, party.application_name.as_ref());
    row.set(columns.client_addr, party.client_addr.filter(|_| is_visible).map(|it| it.to_string()));
    row.set(columns.state, party.state.as_ref());
    row.set(columns.xact_start, party.xact_start.map(Time));
    let statements = [(columns.query, &party.query), (columns.lock_query, &party.lock_query)];
    for ([id_column, text_column], StatementRecord { queryid, text }) in statements {
        row.set(id_column, queryid.filter(|_| is_visible));
        row.set(text_column, text.as_deref().and_then(|text| viewer.query(party.role, Some(text))));
    }
}
