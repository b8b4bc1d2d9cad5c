//! What a backend's open transaction has done.

use pglockext_core::sql_text;
use pglockext_history::records::{PastStatement, StatementRecord};
use pglockext_lockfree::story::StoryStep;

use super::{LockQuery, party};
use crate::pg::activity::{Activity, ActivityState};
use crate::pg::{activity, text};
use crate::store::published::{self, PublishedStatement};
use crate::store::slot;

/// In order. `lock_query` is the one to mark as having taken the lock.
pub fn statements(activity: &Activity, lock_query: Option<&LockQuery>) -> Vec<PastStatement> {
    read(activity, lock_query).unwrap_or_default()
}

fn read(activity: &Activity, lock_query: Option<&LockQuery>) -> Option<Vec<PastStatement>> {
    let (&Activity { proc, pid, .. }, (_, transaction)) = (activity, activity.virtual_xid?);
    let slot = slot::all().get(proc).filter(|_| published::is_hooked(proc, pid))?;
    let encoding = slot.holdings.encoding.load(std::sync::atomic::Ordering::Relaxed);
    let decoded = |it: StoryStep<Vec<u8>>| {
        let bytes = sql_text::credential_tag(&it.text).map_or(it.text.trim_ascii(), str::as_bytes);
        let query = party::statement(
            Some(it.queryid).filter(|&id| id != 0),
            Some(&text::decode(bytes, encoding)),
        );
        let ended_at = Some(it.ended_at).filter(|&at| at != 0);
        let is_running = ended_at.is_none();
        (
            it.serial,
            PastStatement {
                seq: it.seq,
                started_at: Some(it.started_at),
                ended_at,
                is_running,
                query,
                took_lock: false,
            },
        )
    };
    let (current, is_active) =
        (published::current_statement(proc), activity.state == Some(ActivityState::Active));
    let story = slot.story.read(transaction);
    let first_queryid = story.as_ref().map(|&(queryid, _)| queryid);
    let mut steps: Vec<_> = story.into_iter().flat_map(|(_, steps)| steps).map(decoded).collect();
    let is_unnamed = is_active && current.as_ref().is_some_and(|it| it.is_message);
    let unwritten = |seq, started_at, is_running, statement: Option<PublishedStatement>| {
        let query = statement.as_ref().map(|it| party::statement(it.queryid(), it.text.as_deref()));
        let query = query
            .unwrap_or(StatementRecord { queryid: first_queryid, ..StatementRecord::default() });
        (
            statement.map_or(0, |it| it.serial),
            PastStatement { seq, started_at, ended_at: None, is_running, query, took_lock: false },
        )
    };
    if let Some(queryid) = first_queryid.filter(|_| steps.first().is_none_or(|(_, it)| it.seq > 1))
    {
        let first = published::first_statement(proc).filter(|it| it.key.queryid == queryid);
        let is_running = is_active && steps.is_empty() && !is_unnamed;
        steps.insert(0, unwritten(1, activity.xact_start, is_running, first));
    }
    // It is being parsed or planned, which is where most statements wait for a table.
    if is_active && current.is_some() && (is_unnamed || steps.is_empty()) {
        let seq = steps.last().map_or(1, |(_, it)| it.seq + 1);
        steps.push(unwritten(seq, activity.query_start, true, current));
    }
    let took_lock = |(serial, it): &&mut (u64, PastStatement)| {
        lock_query.is_some_and(|lock| (lock.serial, lock.queryid) == (*serial, it.query.queryid))
    };
    // A statement that kept no lock shares its serial with the next.
    steps.iter_mut().rfind(took_lock).into_iter().for_each(|(_, it)| it.took_lock = true);
    // Another session may have taken the slot since.
    let is_same = published::is_hooked(proc, pid) && activity::local_xid(proc, pid) == transaction;
    is_same.then(|| steps.into_iter().map(|(_, it)| it).collect())
}
