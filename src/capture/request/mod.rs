//! Follows each lock request through the server's table of local locks.
//!
//! A request opens when a search adds an entry, or finds one that holds nothing. Nothing calls us
//! when it ends, so it is settled at the next event: a search, a statement hook or a transaction's end.
//!
//! This file is the path of nearly all locks: eligible ones that are granted at once. Every
//! instruction on it counts, so all else is in `unusual`.

mod unusual;
mod use_counts;

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use pglockext_core::Oid;
use pglockext_core::counters::Path;
use pglockext_core::tag::LockMode;

pub use unusual::{find_row_wait_callback, set_preparing};

use super::attach::{self, Backend};
use super::{locals, statement, tally};
use crate::pg::clock::Timestamp;
use crate::pg::locallock::{LocalLock, LockObserver, SearchKey};
use crate::pg::protocol::InLockCallback;
use crate::pg::waiting::{self, ErrorWatch};
use crate::pg::{process, protocol};

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Closed,
    /// The request is eligible, and nothing more is known or needed.
    Plain,
    /// `unusual` has the details.
    Detailed,
}

locals! {
    static STATE: State = State::Closed;
    static ENTRY: LocalLock = LocalLock::NONE;
    /// The backend's database, or an OID that no lock has.
    static DATABASE: Oid = u32::MAX;
    /// The slot's `Doings::requested`.
    static REQUESTED: &'static AtomicU64 = &NOWHERE;
    static COUNTED_SLEEP: Timestamp = 0;
    /// The entry that the latest search found held. `LockRelease` zeroes its count before removing it.
    static FOUND_HELD: usize = 0;
    /// While PREPARE TRANSACTION has yet to remove the first entry.
    static IS_PREPARING: bool = false;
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
        let is_known =
            || statement::is_plain() || attach::backend().is_some_and(statement::try_first_lock);
        if is_eligible(entry) && tally::is_plain() && is_known() {
            ERRORS.renew();
            open_eligible(entry);
        } else {
            open(entry);
        }
    }

    #[inline(always)]
    fn found(callback: InLockCallback, entry: LocalLock) {
        FOUND_HELD.set(entry.address());
        if entry.holds() == 0
            || entry.raw_mode() != LockMode::AccessShare as u8
            || entry.awaited_modes() != 0
        {
            unusual::found(callback, entry);
        }
    }

    #[inline(always)]
    fn removed(callback: InLockCallback, entry: LocalLock) {
        match attach::backend() {
            // The end of the transaction, which releases locks without zeroing their counts.
            Some(backend)
                if entry.holds() > 0
                    && is_eligible(entry)
                    && entry.awaited_modes() == 0
                    && tally::is_plain()
                    && !IS_PREPARING.get() =>
            {
                FOUND_HELD.set(0);
                use_counts::forget(entry.tag().field2);
                tally::released_eligible(callback, backend, entry);
            }
            _ => unusual::removed(callback, entry),
        }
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
    let context_depth = statement::requesting(backend, entry.tag());
    if context_depth == 0 && is_eligible(entry) && tally::is_plain() {
        open_eligible(entry);
    } else {
        unusual::open(backend, entry, context_depth);
    }
}

#[inline(always)]
pub fn is_open() -> bool {
    STATE.get() != State::Closed
}

/// Counts the open request, if it has ended.
#[inline(always)]
pub fn settle() {
    #[inline(never)]
    fn outside_search() {
        protocol::in_lock_callback(|_| settle_open(None));
    }
    if is_open() {
        outside_search();
    }
}

#[inline(always)]
fn settle_open(key: Option<SearchKey>) {
    let (entry, Some(backend)) = (ENTRY.get(), attach::backend()) else { return };
    if STATE.get() != State::Plain || entry.holds() == 0 || !backend.slot.locks.is_current() {
        unusual::settle(backend, key);
    } else if entry.is_in_shared_table() {
        settle_miss(backend, entry);
    } else {
        STATE.set(State::Closed);
        use_counts::granted(entry.tag().field2);
        tally::granted_eligible(backend, entry, Path::Fastpath);
    }
}

#[inline(always)]
fn settle_miss(backend: Backend, entry: LocalLock) {
    if use_counts::has_no_free_slot(entry.tag().field2) && !has_slept() {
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
