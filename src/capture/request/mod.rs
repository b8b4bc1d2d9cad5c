//! Follows each lock request through the server's table of local locks.
//!
//! A request opens when a search adds an entry, or finds one that holds nothing. Nothing calls us
//! when it ends, so it is settled at the next event: a search, a statement hook or a transaction's end.
//!
//! This file is the path of nearly all locks: those that are granted at once. Every instruction on
//! it counts, so all else is in `unusual`.

mod unusual;
mod use_counts;

use std::hint::cold_path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use pglockext_core::Oid;
use pglockext_core::counters::Path;
use pglockext_core::tag::{FIRST_USER_OID, LockMode, LockType};

pub use unusual::find_row_wait_callback;

use super::attach::{self, Backend};
use super::detours::{self, Detour};
use super::{held, locals, reliance, statement, tally};
use crate::pg::clock::{self, Timestamp};
use crate::pg::locallock::{LocalLock, LockObserver, SearchKey};
use crate::pg::protocol::InLockCallback;
use crate::pg::waiting::{self, ErrorWatch};
use crate::pg::{process, protocol};
use crate::store::status;

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Closed,
    /// The request is eligible, and nothing more is known or needed.
    Plain,
    /// It is ineligible, and all that is known is `OPENED_AT`.
    Timed,
    /// `unusual` has the details.
    Detailed,
}

locals! {
    static STATE: State = State::Closed;
    static ENTRY: LocalLock = LocalLock::NONE;
    static OPENED_AT: Timestamp = 0;
    /// The backend's database, or an OID that no lock has.
    static DATABASE: Oid = u32::MAX;
    /// The slot's `Doings::requested`.
    static REQUESTED: &'static AtomicU64 = &NOWHERE;
    static COUNTED_SLEEP: Timestamp = 0;
    /// The entry that the latest search found held. `LockRelease` zeroes its count before removing it.
    static FOUND_HELD: usize = 0;
}

static NOWHERE: AtomicU64 = AtomicU64::new(0);

pub static ERRORS: ErrorWatch = ErrorWatch::new::<Requests>();

pub struct Requests;

pub fn start(backend: Backend) {
    REQUESTED.set(&backend.slot.doings.requested);
    use_counts::start();
    DATABASE.set(Some(process::database()).filter(|&dbid| dbid != 0).unwrap_or(u32::MAX));
    COUNTED_SLEEP.set(waiting::last_sleep_start());
}

impl LockObserver for Requests {
    #[inline(always)]
    fn awaits_search() -> bool {
        is_open()
    }

    #[inline(always)]
    fn searching(key: SearchKey) {
        settle_open(Some(key));
    }

    #[inline(always)]
    fn added(entry: LocalLock) {
        if is_eligible(entry) && detours::are_off() && statement::try_requesting() {
            ERRORS.renew();
            open_eligible(entry);
        } else {
            open(entry);
        }
    }

    #[inline(always)]
    fn found(callback: InLockCallback, entry: LocalLock) {
        FOUND_HELD.set(entry.address());
        if entry.holds() == 0 || entry.awaited_modes() != 0 {
            cold_path();
            unusual::found(callback, entry);
        } else if entry.raw_mode() != LockMode::AccessShare as u8 {
            looked_up(entry);
        }
    }

    #[inline(always)]
    fn removed(callback: InLockCallback, entry: LocalLock) {
        let was_found = FOUND_HELD.replace(0) == entry.address();
        let Some(backend) = attach::backend() else { return };
        // The end of the transaction releases locks without zeroing their counts.
        if entry.holds() == 0 {
            cold_path();
            if was_found {
                released_early(callback, backend, entry);
            }
        } else if is_eligible(entry) && detours::are_off() && entry.awaited_modes() == 0 {
            use_counts::forget(entry.relid());
            tally::released_eligible(callback, backend, entry);
        } else {
            released(callback, backend, entry);
        }
    }
}

#[inline(never)]
fn looked_up(entry: LocalLock) {
    if [LockMode::RowShare as u8, LockMode::RowExclusive as u8].contains(&entry.raw_mode()) {
        attach::backend().inspect(|&backend| held::taken_again(backend, entry));
    } else {
        status::peek().inspect(|status| status.row_wait_callback.note_lookup());
    }
}

#[inline(never)]
fn released_early(callback: InLockCallback, backend: Backend, entry: LocalLock) {
    if is_eligible(entry) && detours::are_off() && entry.relid() >= FIRST_USER_OID {
        use_counts::released(entry.relid());
        tally::released_eligible(callback, backend, entry);
    } else {
        released(callback, backend, entry);
    }
}

#[inline(never)]
fn released(callback: InLockCallback, backend: Backend, entry: LocalLock) {
    if Detour::Prepare.is_on() || entry.awaited_modes() != 0 {
        unusual::releasing(callback, backend, entry);
    }
    if is_eligible(entry) {
        use_counts::released(entry.relid());
        tally::released(callback, backend, entry, true);
    } else {
        tally::released(callback, backend, entry, false);
    }
}

#[inline(always)]
fn is_eligible(entry: LocalLock) -> bool {
    entry.is_eligible(DATABASE.get())
}

#[inline(always)]
fn open_eligible(entry: LocalLock) {
    REQUESTED.get().store(entry.tag().to_words()[0], Relaxed);
    ENTRY.set(entry);
    STATE.set(State::Plain);
}

#[inline(never)]
fn open(entry: LocalLock) {
    let Some(backend) = attach::backend() else { return };
    ERRORS.renew();
    let context_depth = statement::requesting(backend, entry);
    if !is_eligible(entry) {
        OPENED_AT.set(clock::now());
    } else if context_depth == 0 && detours::are_off() {
        return open_eligible(entry);
    }
    ENTRY.set(entry);
    STATE.set(State::Timed);
    if context_depth != 0 || is_eligible(entry) || unusual::has_suspended() {
        unusual::add_details(context_depth);
    }
    // The first two are about no relation, and are by far the most common.
    if entry.is(LockType::Advisory) {
        REQUESTED.get().store(0, Relaxed);
        reliance::requesting_advisory();
    } else if entry.is(LockType::Transaction) && entry.raw_mode() != LockMode::Share as u8 {
        REQUESTED.get().store(0, Relaxed);
    } else {
        unusual::announce(backend, entry);
    }
}

#[inline(always)]
pub fn is_open() -> bool {
    STATE.get() != State::Closed
}

/// Counts the open request, if it has ended.
#[inline(always)]
pub fn settle() {
    if is_open() {
        protocol::in_lock_callback(|_| settle_open(None));
    }
}

#[inline(always)]
fn settle_open(key: Option<SearchKey>) {
    if STATE.get() == State::Plain { settle_plain(key) } else { settle_timed(key) }
}

/// Each way out is a tail call, so that the usual one needs no stack frame.
#[inline(never)]
fn settle_plain(key: Option<SearchKey>) {
    let (entry, Some(backend)) = (ENTRY.get(), attach::backend()) else { return };
    if entry.holds() == 0 || !backend.slot.locks.is_current() {
        unusual::settle(backend, key);
    } else if entry.is_in_shared_table() {
        settle_miss(backend, entry);
    } else {
        STATE.set(State::Closed);
        use_counts::granted(entry.relid());
        tally::granted_eligible(backend, entry, Path::Fastpath);
    }
}

#[inline(never)]
fn settle_timed(key: Option<SearchKey>) {
    let is_usual = !has_slept() && STATE.get() == State::Timed;
    let (entry, Some(backend)) = (ENTRY.get(), attach::backend()) else { return };
    if is_usual && entry.holds() > 0 && detours::are_off() && backend.slot.locks.is_current() {
        STATE.set(State::Closed);
        tally::count_grant(backend, entry, 0, Path::Ineligible, OPENED_AT.get());
    } else {
        unusual::settle(backend, key);
    }
}

#[inline(never)]
fn settle_miss(backend: Backend, entry: LocalLock) {
    if use_counts::has_no_free_slot(entry.relid()) && !has_slept() {
        STATE.set(State::Closed);
        tally::granted_eligible(backend, entry, Path::GroupFull);
    } else {
        unusual::settle(backend, None);
    }
}

#[inline(always)]
fn has_slept() -> bool {
    waiting::last_sleep_start() != COUNTED_SLEEP.get()
}
