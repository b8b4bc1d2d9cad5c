//! Turns what is live into records. All text that enters the history comes through here.

use pglockext_core::sql_text::tags;
use pglockext_history::records::{LockRecord, MAX_LABEL, MAX_QUERY, Party, StatementRecord, clip};

use super::{Actor, Actors, LockQuery, Wait};
use crate::lookup::activity::query_text;
use crate::pg::activity::Activity;
use crate::pg::wait_queues::Process;
use crate::pg::{process, text};
use crate::store::{published, settings};

/// A waiter, with the statement that it is in.
pub fn waiter(actor: &Actor) -> Party {
    let query = match published::current_statement(actor.process.proc) {
        Some(current) => statement(current.queryid(), current.text.as_deref()),
        None => reported_query(actor),
    };
    Party { query, ..identity(actor) }
}

/// One who is in the way, with the query that `pg_stat_activity` shows for it.
pub fn blocker(actor: &Actor, lock_query: Option<LockQuery>) -> Party {
    let activity = actor.activity.as_ref();
    Party {
        client_addr: activity.and_then(|it| it.client_addr),
        state: activity.and_then(|it| Some(it.state?.name().to_owned())),
        xact_start: actor.xact_start(),
        query: reported_query(actor),
        lock_query: locking_statement(lock_query),
        ..identity(actor)
    }
}

/// One who was in the way earlier. What it is doing now says nothing about that.
pub fn by_pid(pid: i32) -> Party {
    identity(&Actors::default().read(process_of(pid)))
}

/// If it has gone, the number is that of no `PGPROC`.
pub fn process_of(pid: i32) -> Process {
    let found = process::running().find(|&(_, other)| other == pid);
    Process { proc: found.map_or(usize::MAX, |(proc, _)| proc), pid }
}

pub fn locking_statement(lock_query: Option<LockQuery>) -> StatementRecord {
    lock_query.map(|it| statement(it.queryid, it.text.as_deref())).unwrap_or_default()
}

pub fn awaited(wait: &Wait) -> LockRecord {
    LockRecord {
        tag: wait.tag,
        mode: wait.mode,
        about: wait.about,
        reason: wait.reason.name().into(),
        key: wait.row_key(),
    }
}

fn identity(actor: &Actor) -> Party {
    let application = |it: &Activity| clip(&text::decode_local(&it.application_name), MAX_LABEL);
    Party {
        pid: actor.pid(),
        gid: actor.gid().map(|gid| clip(&gid, MAX_LABEL)),
        role: actor.role(),
        application_name: actor.activity.as_ref().map(application),
        ..Party::default()
    }
}

pub fn statement(queryid: Option<i64>, text: Option<&str>) -> StatementRecord {
    StatementRecord {
        queryid,
        text: text.filter(|it| !it.is_empty()).map(|it| tags::clip(it, MAX_QUERY)),
    }
}

fn reported_query(actor: &Actor) -> StatementRecord {
    let Some(activity) = &actor.activity else { return StatementRecord::default() };
    // A backend publishes no text when its own `track_query_text` is off.
    let keeps_text = published::current_statement(actor.process.proc)
        .map_or_else(settings::tracks_query_text, |current| current.text.is_some());
    let text = keeps_text.then(|| query_text(activity));
    statement(activity.queryid, text.as_deref())
}
