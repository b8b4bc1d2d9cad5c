//! The locks that a backend or prepared transaction holds, each with the statement that took it.

#![allow(unsafe_code)]

use std::cell::UnsafeCell;
use std::ops::Range;
use std::sync::atomic::{AtomicI64, AtomicU8, AtomicU16, AtomicU32, AtomicU64, Ordering::*};

use pglockext_core::tag::{LockMode, LockTag};
use zerocopy::FromZeros;

use super::cells::ChangeCount;
use super::segment::Segment;
use crate::pg::process;

const HOMES: usize = 1024;
/// How far from its home a lock may stand.
pub const WAYS: usize = 8;
pub const PLACES: usize = HOMES + WAYS;
pub const RECORDS: usize = 64;
pub const TEXT_BYTES: usize = 12 * 1024;
/// In place of a record's number: there is none, or it is not known which.
pub const NO_RECORD: u8 = u8::MAX;

#[inline]
pub const fn home_of(hash: u32) -> usize {
    hash as usize % HOMES
}

#[derive(FromZeros)]
#[repr(C, align(128))]
pub struct Holdings {
    /// The pid of a backend, or the XID of a prepared transaction; 0 for neither.
    pub owner: AtomicU32,
    pub dbid: AtomicU32,
    pub login_role: AtomicU32,
    pub encoding: AtomicU8,
    /// The record of the latest top-level statement.
    pub current: AtomicU8,
    /// The record of all the locks that found no room, if they have one in common.
    pub overflow: AtomicU8,
    /// Guards `records` and `text`.
    pub changes: ChangeCount,
    pub records: [Record; RECORDS],
    pub locks: [HeldLock; PLACES],
    pub text: TextArea,
}

/// A top-level statement.
#[derive(FromZeros)]
pub struct Record {
    /// Rises from each statement to the next.
    pub serial: AtomicU64,
    pub queryid: AtomicI64,
    pub userid: AtomicU32,
    pub text_start: AtomicU16,
    pub text_end: AtomicU16,
    pub flags: AtomicU8,
}

impl Record {
    pub const MAY_HOLD_CREDENTIAL: u8 = 1;
    pub const IN_SAVEPOINT: u8 = 2;
    /// The key and the text are still those of an earlier statement.
    pub const UNNAMED: u8 = 4;
    /// No hook has named the statement, and pg_stat_activity has the query string that it is part of.
    pub const SEE_ACTIVITY: u8 = 8;

    pub fn text_range(&self) -> Range<usize> {
        self.text_start.load(Relaxed).into()..self.text_end.load(Relaxed).into()
    }
}

#[derive(FromZeros)]
pub struct HeldLock {
    tag: [AtomicU64; 2],
    /// 0 if the place is free.
    mode: AtomicU8,
    pub record: AtomicU8,
    pub flags: AtomicU8,
}

impl HeldLock {
    /// A later statement asked for the lock too.
    pub const TAKEN_AGAIN: u8 = 1;
    pub const SESSION: u8 = 2;

    #[inline]
    pub fn set(&self, tag: LockTag, mode: u8, record: u8, flags: u8) {
        let [low, high] = tag.to_words();
        self.tag[0].store(low, Relaxed);
        self.tag[1].store(high, Relaxed);
        self.record.store(record, Relaxed);
        self.flags.store(flags, Relaxed);
        self.mode.store(mode, Release);
    }

    #[inline]
    pub fn clear(&self) {
        self.mode.store(0, Relaxed);
    }

    pub fn get(&self) -> Option<(LockTag, LockMode)> {
        let mode = LockMode::from_raw(self.mode.load(Acquire).into())?;
        Some((zerocopy::transmute!(self.tag.each_ref().map(|word| word.load(Relaxed))), mode))
    }
}

/// Bytes that one process writes while others copy them, like the server's own query strings.
#[derive(FromZeros)]
pub struct TextArea(UnsafeCell<[u8; TEXT_BYTES]>);

// SAFETY: the bytes are only ever copied through raw pointers, any value is valid, and readers throw
// away a copy that `Holdings::changes` shows to be torn.
unsafe impl Sync for TextArea {}

impl TextArea {
    /// Writes nothing unless all of it fits.
    #[inline]
    pub fn write(&self, start: usize, bytes: &[u8]) {
        if start <= TEXT_BYTES && bytes.len() <= TEXT_BYTES - start {
            // SAFETY: the range was just checked, and no reference into the area ever exists.
            unsafe {
                self.0
                    .get()
                    .cast::<u8>()
                    .add(start)
                    .copy_from_nonoverlapping(bytes.as_ptr(), bytes.len())
            };
        }
    }

    /// Copies the start of `range` into `buffer`.
    pub fn read<'a>(&self, range: Range<usize>, buffer: &'a mut [u8]) -> &'a [u8] {
        let length = if range.end <= TEXT_BYTES { range.len().min(buffer.len()) } else { 0 };
        if length > 0 {
            // SAFETY: `length` bytes from the start lie within both the area and the buffer.
            unsafe {
                self.0
                    .get()
                    .cast::<u8>()
                    .add(range.start)
                    .copy_to_nonoverlapping(buffer.as_mut_ptr(), length)
            };
        }
        &buffer[..length]
    }
}

/// Those of backends are in their slots.
static PREPARED: Segment<Holdings> = Segment::new(c"pglockext prepared holdings");

pub fn request() {
    PREPARED.request(process::max_prepared_transactions);
}

/// By the number of a `PGPROC`.
pub fn of(proc: usize) -> Option<&'static Holdings> {
    match process::prepared_position(proc) {
        Some(position) => PREPARED.items().get(position),
        None => super::slot::all().get(proc).map(|slot| &slot.holdings),
    }
}

impl Holdings {
    pub fn find(&self, tag: LockTag, mode: LockMode) -> Option<&HeldLock> {
        let ways = &self.locks[home_of(tag.hash_with(mode as u32))..][..WAYS];
        ways.iter().find(|lock| lock.get() == Some((tag, mode)))
    }

    /// Makes this a copy of `source`, which is the caller's own, under a new owner.
    pub fn copy_from(&self, source: &Self, owner: u32) {
        self.owner.store(0, Release);
        self.changes.write(|| {
            for (to, from) in self.locks.iter().zip(&source.locks) {
                match from.get() {
                    Some((tag, mode)) => {
                        to.set(tag, mode as u8, from.record.load(Relaxed), from.flags.load(Relaxed))
                    }
                    None => to.clear(),
                }
            }
            let mut buffer = [0; super::statements::MAX_TEXT];
            for (to, from) in self.records.iter().zip(&source.records) {
                to.serial.store(from.serial.load(Relaxed), Relaxed);
                to.queryid.store(from.queryid.load(Relaxed), Relaxed);
                to.userid.store(from.userid.load(Relaxed), Relaxed);
                to.flags.store(from.flags.load(Relaxed), Relaxed);
                to.text_start.store(from.text_start.load(Relaxed), Relaxed);
                to.text_end.store(from.text_end.load(Relaxed), Relaxed);
                self.text.write(
                    from.text_range().start,
                    source.text.read(from.text_range(), &mut buffer),
                );
            }
        });
        self.dbid.store(source.dbid.load(Relaxed), Relaxed);
        self.login_role.store(source.login_role.load(Relaxed), Relaxed);
        self.encoding.store(source.encoding.load(Relaxed), Relaxed);
        self.overflow.store(source.overflow.load(Relaxed), Relaxed);
        self.current.store(NO_RECORD, Relaxed);
        self.owner.store(owner, Release);
    }
}
