//! The locks that a backend or prepared transaction holds, each with the statement that took it.

use std::ops::Range;

use pglockext_core::Oid;
use pglockext_core::saved::StatementKey;
use pglockext_core::tag::{LockMode, LockTag};
use zerocopy::FromZeros;

use crate::Timestamp;
use crate::atomic::{AtomicI64, AtomicU8, AtomicU16, AtomicU32, AtomicU64, Ordering::*};
use crate::change_count::ChangeCount;
use crate::text_area::{TextArea, WORD};

const HOMES: usize = 1024;
/// How far from its home a lock may stand.
pub const WAYS: usize = 8;
pub const PLACES: usize = HOMES + WAYS;
pub const RECORDS: usize = NO_RECORD as usize;
pub const TEXT_BYTES: usize = 24 * 1024;
/// More than the catalogs and their indexes that one transaction writes. A prime.
pub const WRITTEN: usize = 127;
/// The most that one record has of them.
pub const MAX_TEXT: usize = 1021;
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
    /// The catalogs that the transaction has written. The server unlocks them long before it ends.
    pub written: [HeldLock; WRITTEN],
    pub text: TextArea<{ TEXT_BYTES / size_of::<u64>() }>,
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
    pub const IN_SAVEPOINT: u8 = 2;
    /// The key and the text are still those of an earlier statement.
    pub const UNNAMED: u8 = 4;
    /// No hook has named the statement, and pg_stat_activity has the query string that it is part of.
    pub const SEE_ACTIVITY: u8 = 8;
    /// With that: the text is the comment that ends the string, which pg_stat_activity has cut.
    pub const HAS_COMMENT: u8 = 16;

    #[inline]
    pub fn text_range(&self) -> Range<usize> {
        self.text_start.load(Relaxed).into()..self.text_end.load(Relaxed).into()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RecordCopy {
    pub serial: u64,
    pub key: StatementKey,
    pub login_role: Oid,
    pub flags: u8,
    pub is_current: bool,
    pub text_length: usize,
}

#[derive(FromZeros)]
pub struct HeldLock {
    tag: [AtomicU64; 2],
    /// 0 if the place is free.
    mode: AtomicU8,
    pub record: AtomicU8,
    pub flags: AtomicU8,
    /// The tick at which an advisory lock was granted. Ticks of 16 ms repeat after two years.
    granted: AtomicU32,
}

impl HeldLock {
    /// A later statement asked for the lock too.
    pub const TAKEN_AGAIN: u8 = 1;
    pub const SESSION: u8 = 2;
    const TICK_BITS: u32 = 14;

    pub fn set_granted_at(&self, time: Timestamp) {
        self.granted.store((time >> Self::TICK_BITS) as u32, Relaxed);
    }

    /// For an advisory lock, up to a tick early. `None` if that is after `now`.
    pub fn granted_at(&self, now: Timestamp) -> Option<Timestamp> {
        let tick = now >> Self::TICK_BITS;
        let age = (tick as u32).wrapping_sub(self.granted.load(Relaxed)) as i32;
        (age >= 0).then(|| (tick - Timestamp::from(age)) << Self::TICK_BITS)
    }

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

impl Holdings {
    pub fn find(&self, tag: LockTag, mode: LockMode) -> Option<&HeldLock> {
        let ways = &self.locks[home_of(tag.hash_with(mode as u32))..][..WAYS];
        ways.iter().find(|lock| lock.get() == Some((tag, mode)))
    }

    /// The record of the earliest statement whose transaction-level locks are still held, or else
    /// the current one. For use within `changes.read`.
    pub fn first_record(&self) -> Option<u8> {
        let held = self.locks.iter().filter(|lock| lock.get().is_some());
        let held = held.filter(|lock| lock.flags.load(Relaxed) & HeldLock::SESSION == 0);
        let numbers =
            held.map(|lock| lock.record.load(Relaxed)).chain([self.current.load(Relaxed)]);
        let serial = |number: u8| Some(self.records.get(usize::from(number))?.serial.load(Relaxed));
        Some(numbers.filter_map(|number| Some((serial(number)?, number))).min()?.1)
    }

    /// Copies the record that `number` picks, as it was at one moment, and its text into `buffer`.
    pub fn read_record(
        &self,
        number: impl Fn() -> Option<u8>,
        buffer: &mut [u8],
    ) -> Option<RecordCopy> {
        self.changes.read(|| {
            let number = number()?;
            let record = self.records.get(usize::from(number))?;
            Some(RecordCopy {
                flags: record.flags.load(Relaxed),
                serial: record.serial.load(Relaxed),
                key: StatementKey {
                    userid: record.userid.load(Relaxed),
                    dbid: self.dbid.load(Relaxed),
                    queryid: record.queryid.load(Relaxed),
                    toplevel: true,
                },
                login_role: self.login_role.load(Relaxed),
                is_current: self.current.load(Relaxed) == number,
                text_length: self.text.read(record.text_range(), buffer).len(),
            })
        })?
    }

    /// Makes this a copy of `source`, which is the caller's own, under a new owner.
    pub fn copy_from(&self, source: &Self, owner: u32) {
        self.owner.store(0, Release);
        self.changes.write(|| {
            let written = self.written.iter().zip(&source.written);
            for (to, from) in self.locks.iter().zip(&source.locks).chain(written) {
                match from.get() {
                    Some((tag, mode)) => {
                        to.set(tag, mode as u8, from.record.load(Relaxed), from.flags.load(Relaxed))
                    }
                    None => to.clear(),
                }
            }
            let mut buffer = [0; MAX_TEXT.next_multiple_of(WORD)];
            let used = source.records.iter().take_while(|record| record.serial.load(Relaxed) != 0);
            for (to, from) in self.records.iter().zip(used) {
                to.serial.store(from.serial.load(Relaxed), Relaxed);
                to.queryid.store(from.queryid.load(Relaxed), Relaxed);
                to.userid.store(from.userid.load(Relaxed), Relaxed);
                to.flags.store(from.flags.load(Relaxed), Relaxed);
                to.text_start.store(from.text_start.load(Relaxed), Relaxed);
                to.text_end.store(from.text_end.load(Relaxed), Relaxed);
                // In whole words, since a record that is out of use can end inside another's text.
                let Range { start, end } = from.text_range();
                let words = source.text.read(start..end.next_multiple_of(WORD), &mut buffer);
                self.text.write(start, words);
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
