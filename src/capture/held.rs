//! Publishes the locks that this backend holds, each with the record of the statement that took it.

use std::hint::cold_path;
use std::sync::atomic::Ordering::{Relaxed, Release};

use pglockext_core::tag::LockType;

use super::attach::Backend;
use super::locals;
use super::statement::{self, records};
use crate::pg::clock::Timestamp;
use crate::pg::locallock::LocalLock;
use crate::pg::{process, text};
use crate::store::holdings::{self, HeldLock, Holdings, NO_RECORD, PLACES, WAYS};

/// Once this many locks have found no place, searching beyond a lock's home only makes large
/// transactions dearer.
const HOPELESS: u32 = 256;

locals! {
    /// For each published lock, the address of its entry; 0 where the place is free.
    static ENTRIES: [usize; PLACES] = 0;
    static GRANTED_AT: [Timestamp; PLACES] = 0;
    /// For each home, how many of its locks stand elsewhere.
    static AWAY: [u8; PLACES] = 0;
    /// Held locks that found no place.
    static OVERFLOWED: u32 = 0;
    /// The record of the first of those, which is published while they all share it.
    static COMMON: u8 = NO_RECORD;
    /// How many of them have another record, and some of their entries. Most are catalog locks,
    /// whose release makes the common record true again.
    static STRAYED: u32 = 0;
    static STRAYS: [usize; WAYS] = 0;
}

pub fn start(holdings: &Holdings) {
    holdings
        .locks
        .iter()
        .chain(&holdings.written)
        .filter(|lock| lock.get().is_some())
        .for_each(HeldLock::clear);
    holdings.current.store(NO_RECORD, Relaxed);
    holdings.overflow.store(NO_RECORD, Relaxed);
    holdings.dbid.store(process::database(), Relaxed);
    holdings.login_role.store(process::login_role(), Relaxed);
    holdings.encoding.store(text::server_encoding(), Relaxed);
    holdings.owner.store(process::pid() as u32, Release);
}

pub fn stop(holdings: &Holdings) {
    holdings.owner.store(0, Release);
}

/// The first place after `home` that is open to its locks, and has `address`.
#[inline(always)]
fn place_near(home: usize, address: usize) -> Option<usize> {
    let mut way = 1;
    // As an iterator, this would not be unrolled.
    while way < WAYS {
        if ENTRIES[home + way].get() == address {
            return Some(home + way);
        }
        way += 1;
    }
    None
}

/// Where a lock is published, and its home.
#[inline(always)]
fn place_of(entry: LocalLock) -> Option<(usize, usize)> {
    let home = holdings::home_of(entry.search_hash());
    if ENTRIES[home].get() == entry.address() {
        return Some((home, home));
    }
    cold_path();
    if AWAY[home].get() == 0 {
        return None;
    }
    Some((place_near(home, entry.address())?, home))
}

#[inline(always)]
fn claim_place(entry: LocalLock) -> Option<usize> {
    let home = holdings::home_of(entry.search_hash());
    if ENTRIES[home].get() == 0 {
        return Some(home);
    }
    cold_path();
    if OVERFLOWED.get() >= HOPELESS {
        return None;
    }
    let place = place_near(home, 0)?;
    AWAY[home].set(AWAY[home].get().wrapping_add(1));
    Some(place)
}

#[inline(always)]
pub fn insert(backend: Backend, entry: LocalLock, timed_since: Option<Timestamp>) {
    debug_assert!(backend.slot.is_own());
    let Some(place) = claim_place(entry) else {
        return overflow(backend, entry, timed_since.is_some());
    };
    ENTRIES[place].set(entry.address());
    let mut flags = 0;
    if let Some(since) = timed_since {
        GRANTED_AT[place].set(since);
        if entry.is(LockType::Advisory) {
            backend.slot.holdings.locks[place].set_granted_at(since);
            flags = if entry.is_session_lock() { HeldLock::SESSION } else { 0 };
        }
    }
    let record = records::current();
    records::refer(record);
    backend.slot.holdings.locks[place].set(entry.tag(), entry.raw_mode(), record, flags);
}

#[inline(always)]
fn overflow(backend: Backend, entry: LocalLock, loses_hold_time: bool) {
    if loses_hold_time {
        backend.slot.dropped.add_own(1);
    }
    if OVERFLOWED.replace(OVERFLOWED.get().wrapping_add(1)) == 0
        || COMMON.get() != records::current()
    {
        overflow_changes(backend, entry);
    }
}

#[cold]
#[inline(never)]
fn overflow_changes(backend: Backend, entry: LocalLock) {
    if OVERFLOWED.get() == 1 {
        COMMON.set(records::current());
        records::refer(COMMON.get());
    } else {
        STRAYED.set(STRAYED.get().wrapping_add(1));
        STRAYS.iter().find(|stray| stray.get() == 0).inspect(|stray| stray.set(entry.address()));
        backend.slot.dropped.add_own(1);
    }
    publish_overflow(backend);
}

#[cold]
#[inline(never)]
fn overflow_shrinks(backend: Backend, entry: LocalLock) {
    if let Some(stray) = STRAYS.iter().find(|stray| stray.get() == entry.address()) {
        stray.set(0);
        STRAYED.set(STRAYED.get().saturating_sub(1));
    }
    if OVERFLOWED.get() == 0 {
        records::let_go(COMMON.replace(NO_RECORD));
        STRAYED.set(0);
    }
    publish_overflow(backend);
}

fn publish_overflow(backend: Backend) {
    let record = if STRAYED.get() == 0 { COMMON.get() } else { NO_RECORD };
    backend.slot.holdings.overflow.store(record, Relaxed);
}

/// For a timed lock that had a place, returns the time of its grant.
#[inline(always)]
pub fn remove(backend: Backend, entry: LocalLock) -> Option<Timestamp> {
    let holdings = &backend.slot.holdings;
    let Some((place, home)) = place_of(entry) else {
        if OVERFLOWED.replace(OVERFLOWED.get().saturating_sub(1)) == 1 || STRAYED.get() != 0 {
            overflow_shrinks(backend, entry);
        }
        return None;
    };
    if place != home {
        AWAY[home].set(AWAY[home].get().wrapping_sub(1));
    }
    ENTRIES[place].set(0);
    holdings.locks[place].clear();
    records::let_go(holdings.locks[place].record.load(Relaxed));
    Some(GRANTED_AT[place].get())
}

/// The backend looked up a lock that it holds to write or row-lock a table.
#[inline(always)]
pub fn taken_again(backend: Backend, entry: LocalLock) {
    let Some((place, _)) = place_of(entry) else { return };
    let lock = &backend.slot.holdings.locks[place];
    if lock.record.load(Relaxed) != records::current() || statement::is_between_statements() {
        lock.flags.store(lock.flags.load(Relaxed) | HeldLock::TAKEN_AGAIN, Relaxed);
    }
}

/// Copies the locks to the prepared transaction that is taking them over. False if there is none yet.
pub fn copy_to_prepared(backend: Backend) -> bool {
    let Some((proc, xid)) = process::being_prepared() else { return false };
    holdings::of(proc).inspect(|prepared| prepared.copy_from(&backend.slot.holdings, xid));
    true
}
