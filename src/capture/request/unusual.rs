//! Requests that meet a strong lock, wait or fail, and releases that others wait for.

use std::sync::atomic::Ordering::Relaxed;

use pglockext_core::counters::{Failure, Outcome, Path};
use pglockext_core::tag::{AwaitedRow, LockMode, LockTag, LockType};

use super::{
    COUNTED_SLEEP, ENTRY, FOUND_HELD, OPENED_AT, Requests, STATE, State, has_slept, is_eligible,
    use_counts,
};
use crate::capture::attach::{self, Backend};
use crate::capture::detours::{self, Detour};
use crate::capture::errors::{self, FailedRequest};
use crate::capture::history::{self, FinishedWait};
use crate::capture::{
    held, locals, milestones, outside_wait, row_waits, skipped_rows, statement, tally,
};
use crate::pg::clock::{self, Timestamp};
use crate::pg::locallock::{LocalLock, SearchKey};
use crate::pg::protocol::InLockCallback;
use crate::pg::waiting::{self, ErrorObserver, OpenReport};
use crate::store::{status, wakeups};

#[derive(Clone, Copy)]
struct Request {
    entry: LocalLock,
    /// Copies, since the entry of a failed request may be gone.
    tag: LockTag,
    mode: LockMode,
    /// See [`statement::requesting`].
    context_depth: u8,
    /// It means nothing for an eligible lock.
    opened_at: Timestamp,
    ending: Option<Ending>,
}

impl Request {
    fn new(entry: LocalLock, context_depth: u8, opened_at: Timestamp) -> Self {
        Self { entry, tag: entry.tag(), mode: entry.mode(), context_depth, opened_at, ending: None }
    }

    fn is_granted(&self) -> bool {
        !matches!(self.ending, Some(Ending::Declined | Ending::LockTableFull))
            && self.entry.holds() > 0
    }

    fn row(&self) -> Option<AwaitedRow> {
        AWAITED_ROW.get().filter(|_| self.tag.is(LockType::Transaction))
    }

    fn as_failed(self) -> Option<FailedRequest> {
        let is_declined = self.ending == Some(Ending::Declined);
        let is_skipped_row = is_declined && self.tag.is(LockType::Transaction);
        let skipped = || skipped_rows::about(attach::backend().filter(|_| is_skipped_row)?);
        let about = self.row().map(Into::into).or_else(skipped);
        let has_failed = is_declined || (self.ending.is_none() && !self.is_granted());
        has_failed.then_some(FailedRequest { tag: self.tag, mode: self.mode, about })
    }
}

/// How a request is known to have failed.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Ending {
    /// The server removed the entry without granting it: a failed try-lock, unless an error follows.
    Declined,
    Failed(Outcome, Timestamp),
    LockTableFull,
}

locals! {
    static DETAILS: Option<Request> = None;
    /// An AccessExclusiveLock request, while the server assigns XIDs in the middle of it.
    static SUSPENDED: Option<Request> = None;
    static AWAITED_ROW: Option<AwaitedRow> = None;
}

fn keep_open(request: Request) {
    ENTRY.set(request.entry);
    DETAILS.set(Some(request));
    STATE.set(State::Detailed);
}

#[inline(always)]
pub fn has_suspended() -> bool {
    SUSPENDED.get().is_some()
}

/// Makes the request that has just opened one that [`settle`] must count.
#[inline(never)]
pub fn add_details(context_depth: u8) {
    keep_open(Request::new(ENTRY.get(), context_depth, OPENED_AT.get()));
}

/// Tells others which relation or row the request that has just opened is about.
#[inline(never)]
pub fn announce(backend: Backend, entry: LocalLock) {
    let (tag, mode) = (entry.tag(), entry.mode());
    let mut relation = tag.relation_key();
    if tag.is(LockType::Transaction) && mode == LockMode::Share {
        AWAITED_ROW.set(status::peek().and_then(|status| status.row_wait_callback.awaited_row()));
        backend.slot.awaited_row.publish(tag.field1, AWAITED_ROW.get().as_ref());
        row_waits::requesting(backend, tag, AWAITED_ROW.get());
        relation = AWAITED_ROW.get().map(|row| (row.dbid, row.relid));
    } else if tag.is(LockType::Relation) && mode == LockMode::ShareUpdateExclusive {
        milestones::maintaining(backend, tag.field2);
    }
    let (dbid, relid) = relation.unwrap_or_default();
    backend.slot.doings.requested.store(LockTag::relation(dbid, relid).to_words()[0], Relaxed);
    if tag.is(LockType::Relation) {
        detours::requesting_relation();
    }
}

/// The search found an entry that holds nothing, or a lock that others wait for.
#[inline(never)]
pub fn found(callback: InLockCallback, entry: LocalLock) {
    // After an error the server keeps the dead entry, so a retry adds none.
    if entry.holds() == 0 {
        FOUND_HELD.set(0);
        return super::open(entry);
    }
    // This may be the search that starts a release, after which the waiters are gone.
    if entry.holds() == 1 {
        stamp_if_awaited(callback, entry);
    }
    super::looked_up(entry);
}

/// The lock is awaited, or is passing to a prepared transaction.
#[cold]
#[inline(never)]
pub fn releasing(callback: InLockCallback, backend: Backend, entry: LocalLock) {
    if Detour::Prepare.is_on() {
        Detour::Prepare.set(!held::copy_to_prepared(backend));
    }
    stamp_if_awaited(callback, entry);
}

/// Learns, once for the whole server, how to recognize a wait for a row. False if it must be retried.
pub fn find_row_wait_callback() -> bool {
    status::peek().is_some_and(|status| status.row_wait_callback.find())
}

/// Waits for transactions and tuples are followed at once by another search, which times them well.
fn can_wake_unnoticed(tag: LockTag) -> bool {
    use LockType::{SpecToken, Transaction, Tuple, VirtualXid};
    !matches!(tag.lock_type(), Some(Transaction | Tuple | VirtualXid | SpecToken))
}

fn stamp_if_awaited(_: InLockCallback, entry: LocalLock) {
    let awaited = entry.awaited_modes();
    if awaited != 0 {
        history::releasing(entry.tag(), entry.mode(), awaited);
        if can_wake_unnoticed(entry.tag()) {
            wakeups::stamp_release(entry.hashcode());
        }
    }
}

/// Closes the open request and returns it. If that is a lock on a new XID of our own, which never
/// waits, this counts it and returns the request that it interrupted.
fn take_open(backend: Backend) -> Option<Request> {
    let open = match STATE.replace(State::Closed) {
        State::Closed => None,
        State::Plain | State::Timed => Some(Request::new(ENTRY.get(), 0, OPENED_AT.get())),
        State::Detailed => DETAILS.get(),
    };
    let is_inner = open
        .is_none_or(|open| open.tag.is(LockType::Transaction) && open.mode == LockMode::Exclusive);
    let Some(outer) = SUSPENDED.take().filter(|_| is_inner) else { return open };
    if let Some(inner) = open.filter(Request::is_granted) {
        tally::granted(
            backend,
            inner.entry,
            inner.context_depth,
            Path::Ineligible,
            inner.opened_at,
        );
    }
    Some(outer)
}

#[inline(never)]
pub fn settle(backend: Backend, key: Option<SearchKey>) {
    let Some(request) = take_open(backend) else { return };
    if request.is_granted() {
        granted(backend, request);
    } else if waiting::is_asleep() {
        keep_open(request);
    } else if request.ending.is_some() || has_slept() {
        failed(backend, request);
    } else if key.is_some_and(|key| key.removes(request.entry)) {
        keep_open(Request { ending: Some(Ending::Declined), ..request });
    } else if request.mode == LockMode::AccessExclusive
        && key.is_some_and(SearchKey::is_for_own_xid)
    {
        SUSPENDED.set(Some(request));
    }
    // Anything else was a mere search that met a dead entry.
}

impl ErrorObserver for Requests {
    fn reported(outcome: Option<Outcome>, report: &OpenReport) {
        outcome.inspect(|&outcome| outside_wait::failed(outcome));
        let open = attach::backend().and_then(take_open);
        if outcome == Some(Outcome::LockTimeout) {
            errors::lock_not_available(open.and_then(Request::as_failed), report);
        }
        let Some(mut request) = open else { return };
        let is_declined = request.ending == Some(Ending::Declined);
        let is_unexplained = is_declined || (request.ending.is_none() && !request.is_granted());
        // A function can raise the same SQLSTATE.
        let outcome = outcome.map(|it| {
            if it == Outcome::Deadlock && is_unexplained && !report.is_deadlock() {
                Outcome::Error
            } else {
                it
            }
        });
        request.ending = match outcome {
            None if is_declined => Some(Ending::LockTableFull),
            // A deadlock of lock upgrades is found before any sleep.
            Some(outcome) if is_unexplained && (outcome == Outcome::Deadlock || has_slept()) => {
                Some(Ending::Failed(outcome, clock::now()))
            }
            _ => request.ending,
        };
        keep_open(request);
        if is_unexplained && outcome == Some(Outcome::Deadlock) {
            history::deadlock_found(report.frame(), request.tag, request.mode, report);
        }
    }

    fn not_serializable(report: &OpenReport) {
        errors::not_serializable(report);
    }
}

/// When the request that is being settled went to sleep, if it did.
fn take_sleep() -> Option<Timestamp> {
    let start = waiting::last_sleep_start();
    (COUNTED_SLEEP.replace(start) != start).then_some(start)
}

fn granted(backend: Backend, request: Request) {
    let Request { entry, tag, .. } = request;
    let woke_at = take_sleep().map(|started_at| finish_sleep(backend, request, started_at));
    let path = if !is_eligible(entry) {
        Path::Ineligible
    } else if !entry.is_in_shared_table() {
        use_counts::granted(tag.field2);
        Path::Fastpath
    } else if use_counts::counts_as_full(tag.field2) {
        Path::GroupFull
    } else {
        let is_strong = woke_at.is_some() || entry.meets_strong_lock();
        if is_strong { Path::StrongLock } else { Path::Collision }
    };
    tally::granted(
        backend,
        entry,
        request.context_depth,
        path,
        woke_at.unwrap_or(request.opened_at),
    );
}

#[cold]
fn finish_sleep(backend: Backend, request: Request, started_at: Timestamp) -> Timestamp {
    let (Request { tag, mode, .. }, now) = (request, clock::now());
    // A table that parse analysis or a cached plan has waited for is followed by a hook at once.
    let is_noticed = tag.is(LockType::Relation) && !statement::is_running();
    let ended_at = if can_wake_unnoticed(tag) && !is_noticed {
        wakeups::granted_at(backend.number(), request.entry.hashcode(), started_at, now)
    } else {
        now
    };
    let wait = FinishedWait {
        tag,
        mode,
        row: request.row(),
        key: row_waits::key_of(backend, tag, request.row()),
        started_at,
        ended_at,
        outcome: Outcome::Granted,
    };
    row_waits::count(&wait);
    tally::waited(backend, &wait, request.context_depth);
    ended_at
}

#[cold]
fn failed(backend: Backend, request: Request) {
    let (Request { tag, mode, context_depth, .. }, row) = (request, request.row());
    let (outcome, ended_at) = match request.ending {
        Some(Ending::LockTableFull) => return statement::found_lock_table_full(),
        Some(Ending::Declined) if Detour::Probe.is_on() => return,
        Some(Ending::Declined) => {
            return tally::refused(backend, tag, mode, row, Failure::Nowait, context_depth);
        }
        Some(Ending::Failed(outcome, at)) => (outcome, at),
        None => (Outcome::Error, clock::now()),
    };
    match take_sleep() {
        Some(started_at) => {
            let key = row.and_then(|_| row_waits::key_of(backend, tag, row));
            let wait = FinishedWait { tag, mode, row, key, started_at, ended_at, outcome };
            row_waits::count(&wait);
            tally::waited(backend, &wait, context_depth);
        }
        None => tally::refused(backend, tag, mode, row, Failure::Deadlock, context_depth),
    }
}
