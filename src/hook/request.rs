//! Follows each lock request through the server's table of local locks.
//!
//! A request opens when a search adds an entry, or finds one that holds nothing. Nothing calls us
//! when it ends, so it is settled at the next event: a search, a statement hook or a transaction's end.

use std::ffi::c_void;
use std::sync::atomic::Ordering::Relaxed;

use pglockext_core::counters::{Failure, Outcome, Path};
use pglockext_core::fastpath::{MAX_GROUPS, UseCount};
use pglockext_core::tag::{AwaitedRow, LockMode, LockTag, LockType};

use super::attach::{self, Backend};
use super::history::{self, FinishedWait};
use super::{held, locals, outside_wait, statement, tally};
use crate::pg::clock::{self, Timestamp};
use crate::pg::locallock::{FastPathBits, LocalLock, Observer};
use crate::pg::waiting::{self, ErrorObserver, ErrorWatch};
use crate::pg::{catalog, process};
use crate::shmem::{status, wakeups};

#[derive(Clone, Copy)]
struct Request {
    entry: LocalLock,
    hash: u32,
    /// See [`statement::requesting`].
    context_depth: u8,
    is_eligible: bool,
    /// If it is eligible, its group's lock bits before the attempt; else the time.
    before: u64,
}

/// How the open request is known to have failed.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Ending {
    /// The server removed the entry without granting it: a failed try-lock, unless an error follows.
    Declined,
    Failed(Outcome, Timestamp),
    LockTableFull,
}

locals! {
    static OPEN: Option<Request> = None;
    /// An AccessExclusiveLock request, while the server assigns XIDs in the middle of it.
    static SUSPENDED: Option<Request> = None;
    static ENDING: Option<Ending> = None;
    /// The open request's tag and mode, once its entry is gone.
    static DECLINED: (LockTag, LockMode) = (LockTag::relation(0, 0), LockMode::AccessShare);
    static AWAITED_ROW: Option<AwaitedRow> = None;
    static COUNTED_SLEEP: Timestamp = 0;
    static SEARCH_HASH: u32 = 0;
    /// The entry that the latest search found held. `LockRelease` zeroes its count before removing it.
    static FOUND_HELD: usize = 0;
    static FAST_PATH: FastPathBits = FastPathBits::NONE;
    static USE_COUNTS: [UseCount; MAX_GROUPS] = UseCount::ZERO;
    static IS_FINDING_CALLBACK: bool = false;
}

pub static ERRORS: ErrorWatch = ErrorWatch::new::<Requests>();

pub struct Requests;

pub fn start() {
    FAST_PATH.set(FastPathBits::of_this_backend());
    COUNTED_SLEEP.set(waiting::last_sleep_start());
}

impl Observer for Requests {
    #[inline]
    fn lookup(key: *const c_void, tag: LockTag, mode: i32, hash: u32) {
        SEARCH_HASH.set(hash);
        if OPEN.get().is_some() {
            settle_before_search(key.addr(), is_own_xid(tag, mode));
        }
    }

    #[inline]
    fn added(entry: LocalLock) {
        open(entry);
    }

    #[inline]
    fn found(entry: LocalLock) {
        // After an error the server keeps the dead entry, so a retry adds none.
        if entry.holds() == 0 {
            return open(entry);
        }
        FOUND_HELD.set(entry.address());
        if entry.mode() != LockMode::AccessShare || entry.is_in_shared_table() {
            found_held(entry);
        }
    }

    #[inline]
    fn removed(entry: LocalLock) {
        let is_retail = FOUND_HELD.replace(0) == entry.address() && entry.holds() == 0;
        let Some(backend) = attach::backend().filter(|_| is_retail || entry.holds() > 0) else {
            return;
        };
        let (tag, mode) = (entry.tag(), entry.mode());
        let is_eligible = tag.is_fastpath_eligible(mode, process::database());
        if is_eligible && (is_retail || !entry.is_in_shared_table()) {
            let (group, bits) = FAST_PATH.get().of(tag.field2);
            update_use_count(group, |count| count.recount(bits));
        } else {
            stamp_if_awaited(entry);
        }
        tally::released(backend, entry, SEARCH_HASH.get(), is_eligible);
    }
}

impl ErrorObserver for Requests {
    fn reported(outcome: Option<Outcome>) {
        outcome.inspect(|&outcome| outside_wait::failed(outcome));
        let Some(request) = resume_suspended() else { return };
        let ending = ENDING.get();
        let is_declined = ending == Some(Ending::Declined);
        if !is_declined && (ending.is_some() || request.entry.holds() > 0) {
            return;
        }
        match outcome {
            None if is_declined => ENDING.set(Some(Ending::LockTableFull)),
            // A deadlock of lock upgrades is found before any sleep.
            Some(outcome) if outcome == Outcome::Deadlock || (!is_declined && has_slept()) => {
                let (tag, mode) = subject(request);
                DECLINED.set((tag, mode));
                ENDING.set(Some(Ending::Failed(outcome, clock::now())));
                if outcome == Outcome::Deadlock {
                    history::deadlock_found(tag, mode, awaited_row(tag));
                }
            }
            _ => {}
        }
    }
}

#[inline]
fn is_own_xid(tag: LockTag, mode: i32) -> bool {
    tag.is(LockType::Transaction) && mode == LockMode::Exclusive as i32
}

#[inline]
fn open(entry: LocalLock) {
    let Some(backend) = attach::backend() else { return };
    ERRORS.renew();
    let (tag, mode) = (entry.tag(), entry.mode());
    let is_eligible = tag.is_fastpath_eligible(mode, process::database());
    let before = if is_eligible {
        FAST_PATH.get().of(tag.field2).1
    } else {
        open_ineligible(backend, tag, mode)
    };
    let context_depth = statement::requesting(backend, tag);
    OPEN.set(Some(Request { entry, hash: SEARCH_HASH.get(), context_depth, is_eligible, before }));
}

#[inline(never)]
fn open_ineligible(backend: Backend, tag: LockTag, mode: LockMode) -> u64 {
    if tag.is(LockType::Transaction) && mode == LockMode::Share {
        let row = status::peek()
            .and_then(|status| waiting::awaited_row(status.row_wait_callback.load(Relaxed)));
        AWAITED_ROW.set(row);
        backend.slot.awaited_row.publish(tag.field1, row.as_ref());
    }
    clock::now() as u64
}

#[inline(never)]
fn found_held(entry: LocalLock) {
    // This may be the search that starts a release, after which the waiters are gone.
    if entry.holds() == 1 {
        stamp_if_awaited(entry);
    }
    if matches!(entry.mode(), LockMode::RowShare | LockMode::RowExclusive) {
        attach::backend().inspect(|&backend| held::taken_again(backend, entry, SEARCH_HASH.get()));
    } else if IS_FINDING_CALLBACK.get() {
        status::peek()
            .inspect(|status| status.row_wait_callback.store(waiting::top_callback(), Relaxed));
    }
}

/// Learns, once for the whole server, how to recognize a wait for a row. False if it must be retried.
pub fn find_row_wait_callback() -> bool {
    status::peek().is_some_and(|status| status.row_wait_callback.load(Relaxed) != 0)
        || waiting::find_row_wait_callback(|is_on| IS_FINDING_CALLBACK.set(is_on))
}

/// Waits for transactions and tuples are followed at once by another search, which times them well.
#[inline]
fn can_wake_unnoticed(tag: LockTag) -> bool {
    use LockType::{SpecToken, Transaction, Tuple, VirtualXid};
    !matches!(tag.lock_type(), Some(Transaction | Tuple | VirtualXid | SpecToken))
}

#[inline]
fn stamp_if_awaited(entry: LocalLock) {
    let awaited = entry.shared_modes().1;
    if awaited != 0 {
        history::releasing(entry.tag(), entry.mode(), awaited);
        if can_wake_unnoticed(entry.tag()) {
            wakeups::stamp_release(entry.hashcode());
        }
    }
}

#[inline]
fn update_use_count(group: usize, update: impl FnOnce(&mut UseCount)) {
    let cell = &USE_COUNTS[group % MAX_GROUPS];
    let mut count = cell.get();
    update(&mut count);
    cell.set(count);
}

/// Counts the open request, if it has ended.
#[inline]
pub fn settle() {
    if OPEN.get().is_some() {
        settle_before_search(0, false);
    }
}

#[inline(never)]
fn settle_before_search(key: usize, is_for_own_xid: bool) {
    let (Some(request), Some(backend)) = (OPEN.get(), attach::backend()) else { return };
    let entry = request.entry;
    if request.is_eligible && entry.holds() > 0 && !entry.is_in_shared_table() {
        OPEN.set(None);
        let (group, bits) = FAST_PATH.get().of(entry.tag().field2);
        update_use_count(group, |count| count.granted(request.before, bits));
        tally::granted(backend, entry, request.hash, request.context_depth, Path::Fastpath, 0);
    } else {
        settle_slow_path(backend, key, is_for_own_xid);
    }
}

#[inline(never)]
fn settle_slow_path(backend: Backend, key: usize, is_for_own_xid: bool) {
    let Some(request) = resume_suspended() else { return };
    let (entry, ending) = (request.entry, ENDING.get());
    let is_declined = matches!(ending, Some(Ending::Declined | Ending::LockTableFull));
    if entry.holds() > 0 && !is_declined {
        OPEN.set(None);
        ENDING.set(None);
        return granted(backend, request);
    }
    if waiting::is_asleep() {
        return;
    }
    if ending.is_none() && !has_slept() {
        if key == entry.address() {
            DECLINED.set((entry.tag(), entry.mode()));
            return ENDING.set(Some(Ending::Declined));
        }
        // Anything else was a mere search that met a dead entry.
        let is_midway = is_for_own_xid && entry.mode() == LockMode::AccessExclusive;
        return SUSPENDED.set(OPEN.take().filter(|_| is_midway));
    }
    failed(backend, request);
    OPEN.set(None);
    ENDING.set(None);
}

/// Settles a lock on our own XID, which never waits, and reopens the request that it interrupted.
fn resume_suspended() -> Option<Request> {
    if let Some(outer) = SUSPENDED.take() {
        let inner = OPEN.replace(Some(outer)).filter(|inner| inner.entry.holds() > 0);
        ENDING.set(None);
        if let (Some(inner), Some(backend)) = (inner, attach::backend()) {
            let since = inner.before as Timestamp;
            tally::granted(
                backend,
                inner.entry,
                inner.hash,
                inner.context_depth,
                Path::Ineligible,
                since,
            );
        }
    }
    OPEN.get()
}

fn has_slept() -> bool {
    waiting::last_sleep_start() != COUNTED_SLEEP.get()
}

/// When the open request went to sleep, if it did.
fn take_sleep() -> Option<Timestamp> {
    let start = waiting::last_sleep_start();
    (COUNTED_SLEEP.replace(start) != start).then_some(start)
}

fn subject(request: Request) -> (LockTag, LockMode) {
    if ENDING.get().is_some() {
        DECLINED.get()
    } else {
        (request.entry.tag(), request.entry.mode())
    }
}

fn awaited_row(tag: LockTag) -> Option<AwaitedRow> {
    AWAITED_ROW.get().filter(|_| tag.is(LockType::Transaction))
}

fn granted(backend: Backend, request: Request) {
    let entry = request.entry;
    let woke_at = take_sleep().map(|started_at| finish_sleep(backend, request, started_at));
    let path = if !request.is_eligible {
        Path::Ineligible
    } else if USE_COUNTS[FAST_PATH.get().of(entry.tag().field2).0 % MAX_GROUPS].get().is_full() {
        Path::GroupFull
    } else {
        let (granted, awaited) = entry.shared_modes();
        let is_strong = woke_at.is_some() || (granted | awaited) & LockMode::STRONG != 0;
        if is_strong { Path::StrongLock } else { Path::Collision }
    };
    let since = woke_at.unwrap_or(request.before as Timestamp);
    tally::granted(backend, entry, request.hash, request.context_depth, path, since);
}

#[cold]
fn finish_sleep(backend: Backend, request: Request, started_at: Timestamp) -> Timestamp {
    let (tag, mode, now) = (request.entry.tag(), request.entry.mode(), clock::now());
    let ended_at = if can_wake_unnoticed(tag) && statement::is_running() {
        wakeups::granted_at(backend.number, request.entry.hashcode(), started_at, now)
    } else {
        now
    };
    let wait = FinishedWait {
        tag,
        mode,
        row: awaited_row(tag),
        started_at,
        ended_at,
        outcome: Outcome::Granted,
    };
    tally::waited(backend, &wait, request.context_depth);
    ended_at
}

#[cold]
fn failed(backend: Backend, request: Request) {
    let (tag, mode) = subject(request);
    let row = awaited_row(tag);
    let (outcome, ended_at) = match ENDING.get() {
        Some(Ending::LockTableFull) => return,
        Some(Ending::Declined) if catalog::is_probing() => return,
        Some(Ending::Declined) => {
            return tally::refused(backend, tag, mode, row, Failure::Nowait, request.context_depth);
        }
        Some(Ending::Failed(outcome, at)) => (outcome, at),
        None => (Outcome::Error, clock::now()),
    };
    match take_sleep() {
        Some(started_at) => {
            let wait = FinishedWait { tag, mode, row, started_at, ended_at, outcome };
            tally::waited(backend, &wait, request.context_depth);
        }
        None => tally::refused(backend, tag, mode, row, Failure::Deadlock, request.context_depth),
    }
}
