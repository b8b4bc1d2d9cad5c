//! Publishes the locks that this backend holds, and the top-level statements that took them.

use std::sync::atomic::Ordering::{Relaxed, Release};

use pglockext_core::tag::LockType;

use super::attach::Backend;
use super::{locals, statement};
use crate::pg::clock::Timestamp;
use crate::pg::locallock::LocalLock;
use crate::pg::statement::{self as server, Source};
use crate::pg::{process, text};
use crate::settings;
use crate::shmem::holdings::{
    self, BUCKETS, HeldLock, Holdings, NO_RECORD, RECORDS, Record, TEXT_BYTES, WAYS,
};
use crate::shmem::statements::MAX_TEXT;

const PLACES: usize = BUCKETS * WAYS;

locals! {
    /// For each published lock, the address of its entry; 0 where the place is free.
    static ENTRIES: [usize; PLACES] = 0;
    static GRANTED_AT: [Timestamp; PLACES] = 0;
    /// Held locks that found no place.
    static OVERFLOWED: u32 = 0;

    /// How many locks refer to each record. Being the current one counts too.
    static REFERENCES: [u16; RECORDS] = 0;
    /// One bit for each record that is referred to.
    static LIVE: u64 = 0;
    static CURRENT: u8 = NO_RECORD;
    static SERIAL: u64 = 0;
    /// No live record has text from here on.
    static TEXT_TOP: usize = 0;
    /// The query string from whose start the current record's text was copied, or 0.
    static COPIED_STRING: usize = 0;
    /// While PREPARE TRANSACTION hands the locks over, they stay published.
    static IS_PREPARING: bool = false;
}

const _: () = assert!(RECORDS == u64::BITS as usize);

pub fn start(holdings: &Holdings) {
    let locks = holdings.locks.as_flattened().iter();
    locks.filter(|lock| lock.get().is_some()).for_each(HeldLock::clear);
    holdings.current.store(NO_RECORD, Relaxed);
    holdings.overflow.store(NO_RECORD, Relaxed);
    holdings.dbid.store(process::database(), Relaxed);
    holdings.encoding.store(text::server_encoding(), Relaxed);
    holdings.owner.store(process::pid() as u32, Release);
}

pub fn stop(holdings: &Holdings) {
    holdings.owner.store(0, Release);
}

#[inline]
fn refer(record: u8) {
    REFERENCES.get(usize::from(record)).inspect(|count| count.set(count.get().wrapping_add(1)));
}

#[inline]
fn let_go(record: u8) {
    let Some(count) = REFERENCES.get(usize::from(record)) else { return };
    count.set(count.get().wrapping_sub(1));
    if count.get() == 0 {
        LIVE.set(LIVE.get() & !(1 << record));
    }
}

/// Starts the record of a new top-level statement.
#[inline]
pub fn begin_statement(backend: Backend, source: &Source<'_>) {
    let holdings = backend.holdings;
    let_go(CURRENT.get());
    let number = (!LIVE.get()).trailing_zeros() as usize;
    let Some(record) = holdings.records.get(number) else {
        backend.slot.dropped.add_own(1);
        CURRENT.set(NO_RECORD);
        return holdings.current.store(NO_RECORD, Relaxed);
    };
    let start = if LIVE.get() == 0 { 0 } else { free_text(holdings) };
    LIVE.set(LIVE.get() | 1 << number);
    CURRENT.set(number as u8);
    REFERENCES[number % RECORDS].set(1);
    SERIAL.set(SERIAL.get().wrapping_add(1));
    holdings.changes.write(|| {
        record.serial.store(SERIAL.get(), Relaxed);
        describe(record, source);
        copy_text(holdings, record, source, start);
        holdings.current.store(number as u8, Relaxed);
    });
}

/// Says which statement of the client's message the current record stands for.
#[inline]
pub fn identify_statement(backend: Backend, source: &Source<'_>) {
    let holdings = backend.holdings;
    let Some(record) = holdings.records.get(usize::from(CURRENT.get())) else { return };
    let copied = record.text_range();
    holdings.changes.write(|| {
        describe(record, source);
        match source.span() {
            (0, length) if source.string_address() == COPIED_STRING.get() => {
                let length = length.map_or(copied.len(), |length| length.min(copied.len()));
                record.text_end.store((copied.start + length) as u16, Relaxed);
            }
            _ => copy_text(holdings, record, source, copied.start),
        }
    });
}

/// For a statement that failed before any hook named it.
pub fn set_queryid(backend: Backend, queryid: i64) {
    let record = backend.holdings.records.get(usize::from(CURRENT.get()));
    record.inspect(|record| record.queryid.store(queryid, Relaxed));
}

#[inline]
fn describe(record: &Record, source: &Source<'_>) {
    let credential = if source.is_utility { Record::MAY_HOLD_CREDENTIAL } else { 0 };
    let savepoint = if server::transaction_level() > 1 { Record::IN_SAVEPOINT } else { 0 };
    record.flags.store(credential | savepoint, Relaxed);
    record.queryid.store(source.queryid, Relaxed);
    record.userid.store(process::user(), Relaxed);
}

#[inline]
fn copy_text(holdings: &Holdings, record: &Record, source: &Source<'_>, start: usize) {
    let room = TEXT_BYTES.saturating_sub(start).min(MAX_TEXT);
    let text = if settings::tracks_query_text() { source.text(room) } else { &[] };
    holdings.text.write(start, text);
    record.text_start.store(start as u16, Relaxed);
    record.text_end.store((start + text.len()) as u16, Relaxed);
    TEXT_TOP.set(start + text.len());
    COPIED_STRING.set(if source.span().0 == 0 { source.string_address() } else { 0 });
}

/// Where new text can go. The space of dead records is looked for only when room runs short.
#[inline(never)]
fn free_text(holdings: &Holdings) -> usize {
    let latest = holdings.records.get(usize::from(CURRENT.get()));
    let dead_latest =
        latest.filter(|_| LIVE.get() & 1 << (usize::from(CURRENT.get()) % RECORDS) == 0);
    let top = dead_latest.map_or(TEXT_TOP.get(), |record| record.text_range().start);
    if top + MAX_TEXT <= TEXT_BYTES {
        return top;
    }
    let live =
        holdings.records.iter().enumerate().filter(|(number, _)| LIVE.get() & 1 << number != 0);
    live.map(|(_, record)| record.text_range().end).max().unwrap_or(0)
}

/// Calls `read` with the current record's text, and whether that may hold a credential.
pub fn with_current_text<T>(holdings: &Holdings, read: impl FnOnce(&[u8], bool) -> T) -> T {
    let mut buffer = [0; MAX_TEXT];
    match holdings.records.get(usize::from(CURRENT.get())) {
        Some(record) => {
            let may_hold_credential = record.flags.load(Relaxed) & Record::MAY_HOLD_CREDENTIAL != 0;
            read(holdings.text.read(record.text_range(), &mut buffer), may_hold_credential)
        }
        None => read(&[], false),
    }
}

/// The place in the bucket of `hash` that has `address`.
#[inline]
fn place_of(hash: u32, address: usize) -> Option<usize> {
    let first = holdings::bucket_of(hash) * WAYS;
    (first..first + WAYS).find(|&place| ENTRIES[place % PLACES].get() == address)
}

#[inline]
fn lock_at(holdings: &Holdings, place: usize) -> &HeldLock {
    &holdings.locks.as_flattened()[place % PLACES]
}

#[inline(always)]
pub fn insert(backend: Backend, entry: LocalLock, hash: u32, timed_since: Option<Timestamp>) {
    let Some(place) = place_of(hash, 0) else { return overflow(backend, timed_since.is_some()) };
    ENTRIES[place % PLACES].set(entry.address());
    let mut flags = 0;
    if let Some(since) = timed_since {
        GRANTED_AT[place % PLACES].set(since);
        if entry.tag().is(LockType::Advisory) && entry.is_session_lock() {
            flags = HeldLock::SESSION;
        }
    }
    refer(CURRENT.get());
    lock_at(backend.holdings, place).set(entry.tag(), entry.mode(), CURRENT.get(), flags);
}

#[inline(never)]
fn overflow(backend: Backend, loses_hold_time: bool) {
    let common = &backend.holdings.overflow;
    if OVERFLOWED.replace(OVERFLOWED.get().wrapping_add(1)) == 0 {
        refer(CURRENT.get());
        common.store(CURRENT.get(), Relaxed);
    } else if common.load(Relaxed) != CURRENT.get() {
        let_go(common.load(Relaxed));
        common.store(NO_RECORD, Relaxed);
    }
    if loses_hold_time || common.load(Relaxed) == NO_RECORD {
        backend.slot.dropped.add_own(1);
    }
}

/// Returns the time of the grant, if the lock is timed and had a place.
#[inline(always)]
pub fn remove(backend: Backend, entry: LocalLock, hash: u32, is_timed: bool) -> Option<Timestamp> {
    if IS_PREPARING.get() {
        copy_to_prepared(backend);
    }
    let Some(place) = place_of(hash, entry.address()) else {
        if OVERFLOWED.replace(OVERFLOWED.get().saturating_sub(1)) == 1 {
            let_go(backend.holdings.overflow.load(Relaxed));
            backend.holdings.overflow.store(NO_RECORD, Relaxed);
        }
        return None;
    };
    ENTRIES[place % PLACES].set(0);
    let lock = lock_at(backend.holdings, place);
    lock.clear();
    let_go(lock.record.load(Relaxed));
    is_timed.then(|| GRANTED_AT[place % PLACES].get())
}

/// The backend looked up a lock that it holds to write or row-lock a table.
pub fn taken_again(backend: Backend, entry: LocalLock, hash: u32) {
    let Some(place) = place_of(hash, entry.address()) else { return };
    let lock = lock_at(backend.holdings, place);
    if lock.record.load(Relaxed) != CURRENT.get() || statement::is_between_statements() {
        lock.flags.store(lock.flags.load(Relaxed) | HeldLock::TAKEN_AGAIN, Relaxed);
    }
}

pub fn set_preparing(is_preparing: bool) {
    IS_PREPARING.set(is_preparing);
}

/// The server removes the entries of locks that it hands over. Before the first goes, copy them all.
#[cold]
#[inline(never)]
fn copy_to_prepared(backend: Backend) {
    if let Some((proc, xid)) = process::being_prepared() {
        holdings::of(proc).inspect(|prepared| prepared.copy_from(backend.holdings, xid));
        IS_PREPARING.set(false);
    }
}
