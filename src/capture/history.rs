//! Hands finished waits and deadlocks to the history.
//!
//! A wait ends in a lock callback, which may not lock, and often before its statement has an id.
//! So it is set aside, with a copy of the sampler's note, until the next statement hook.

use pglockext_core::counters::Outcome;
use pglockext_core::row_key::RowKey;
use pglockext_core::tag::{AwaitedRow, LockMode, LockTag};
use pglockext_history::records::{Blame, Deadlock, LockRecord, Party, WaitRecord};

use super::{attach, deadlock, locals, statement};
use crate::graph::{Actors, Reason, party};
use crate::pg::clock::{self, Timestamp};
use crate::pg::protocol::MayRaise;
use crate::pg::wait_queues::Process;
use crate::pg::waiting::OpenReport;
use crate::pg::{process, statement as server};
use crate::store::history::notes::{self, Copied};
use crate::store::history::{count_dropped, log, releases, settings};

/// How many long waits one statement can set aside, and the room for their notes. Pages that are
/// never used take no memory.
const MAX_PENDING: usize = 1024;
const NOTE_WORDS: usize = 32 * 1024;

#[derive(Clone, Copy)]
pub struct FinishedWait {
    pub tag: LockTag,
    pub mode: LockMode,
    pub row: Option<AwaitedRow>,
    pub key: Option<RowKey>,
    pub started_at: Timestamp,
    pub ended_at: Timestamp,
    pub outcome: Outcome,
}

#[derive(Clone, Copy)]
struct Pending {
    wait: FinishedWait,
    note: Option<Copied>,
    /// The pid that let go of the lock.
    ender: Option<i32>,
}

locals! {
    static PENDING: [Option<Pending>; MAX_PENDING] = None;
    static PENDING_COUNT: usize = 0;
    /// The notes of the pending waits, one after another.
    static NOTES: [u64; NOTE_WORDS] = 0;
    static NOTES_END: usize = 0;
    static DEADLOCK: Option<Deadlock> = None;
}

/// Runs in a lock callback, when a lock may be released that others want in the `awaited` modes.
#[cold]
pub fn releasing(tag: LockTag, mode: LockMode, awaited: u32) {
    if mode.conflicts() & awaited != 0 {
        releases::note(tag, mode);
    }
}

/// Runs in a lock callback, perhaps before the statement has an id.
#[inline]
pub fn wait_ended(wait: &FinishedWait) {
    if clock::elapsed(wait.started_at, wait.ended_at) >= settings::min_wait() {
        set_aside(wait);
    }
}

#[cold]
fn set_aside(wait: &FinishedWait) {
    let (Some(backend), Some(place)) = (attach::backend(), PENDING.get(PENDING_COUNT.get())) else {
        return count_dropped();
    };
    let room = NOTES.get(NOTES_END.get()..).unwrap_or_default();
    let note = notes::copy(backend.number(), wait.started_at, wait.ended_at, room);
    match note.map(|note| note.length) {
        Some(0) => count_dropped(),
        length => NOTES_END.set(NOTES_END.get() + length.unwrap_or(0)),
    }
    let ender = releases::ender(wait.tag, wait.mode, wait.started_at);
    let ender = ender.filter(|&pid| wait.outcome == Outcome::Granted && pid != process::pid());
    place.set(Some(Pending { wait: *wait, note, ender }));
    PENDING_COUNT.set(PENDING_COUNT.get() + 1);
    statement::defer_work();
}

/// Runs in the victim's error callback, while the other members still wait. The server has let go
/// of the lock partitions by then.
#[cold]
pub fn deadlock_found(frame: MayRaise, tag: LockTag, mode: LockMode, report: &OpenReport) {
    frame.guarded(|| {
        let mut pids = Vec::new();
        report.deadlock_members(|pid| pids.push(pid));
        // The same SQLSTATE comes with a conflict with recovery, and when a leader passes on the
        // error of a parallel worker, which has recorded it.
        if pids.len() >= 2 && (pids[0] == process::pid() || server::is_parallel_worker()) {
            DEADLOCK.set(Some(deadlock::describe(&pids, tag, mode)));
            statement::defer_work();
        }
    });
}

/// Runs after `statement::defer_work`, once the statement is named or has failed. It may lock.
pub fn flush() {
    let (count, deadlock) = (PENDING_COUNT.take(), DEADLOCK.take());
    let Some(backend) = attach::backend().filter(|_| count > 0 || deadlock.is_some()) else {
        return;
    };
    let own = Process { proc: backend.number(), pid: process::pid() };
    let waiter = party::waiter(&Actors::default().read(own));
    if let Some(mut deadlock) = deadlock {
        for (party, _) in deadlock.members.iter_mut().filter(|it| it.0.pid == waiter.pid) {
            party.query = waiter.query.clone();
        }
        log::add_deadlock(deadlock);
    }
    let mut words = NOTES.get(..NOTES_END.take()).unwrap_or_default();
    for pending in PENDING.iter().take(count).filter_map(|place| place.take()) {
        let (length, own_words) = (pending.note.map_or(0, |note| note.length), words);
        words = words.get(length..).unwrap_or_default();
        let blame = own_words.get(..length).and_then(notes::decode);
        log::add_wait(&record(&pending, waiter.clone(), blame));
    }
}

fn record(pending: &Pending, waiter: Party, blame: Option<Blame>) -> WaitRecord {
    let FinishedWait { tag, mode, row, key, started_at, ended_at, outcome } = pending.wait;
    let reason = Reason::of(&tag, row.map(|row| row.operation)).name().to_owned();
    let own = LockRecord { tag, mode, about: row.map(Into::into), reason, key };
    let (seen, blocker, root) = match blame {
        Some(blame) => (Some(blame.awaited), Some(blame.blocker), blame.root),
        // Whoever let go was not waiting then, and so was the root too.
        None => (None, pending.ender.map(party::by_pid), None),
    };
    WaitRecord {
        incident_id: pending.note.and_then(|note| note.incident_id),
        started_at,
        duration: clock::elapsed(started_at, ended_at),
        outcome: Some(outcome),
        // Only an onlooker can tell what an index build or the row queue waits for.
        lock: seen.filter(|seen| row.is_none() && seen.tag == tag && key.is_none()).unwrap_or(own),
        waiter,
        blocker,
        root,
    }
}
