//! What one backend counts. Slots are numbered as `PGPROC`s are, and share no cache line.

use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU32, AtomicU64, Ordering::Relaxed};

use pglockext_core::tag::{AwaitedRow, RowOperation};
use zerocopy::FromZeros;

use super::cells::{ChangeCount, Count};
use super::holdings::Holdings;
use super::lock_stats::BackendLocks;
use super::milestones::Milestones;
use super::segment::Segment;
use super::table::Cache;
use crate::pg::process;

const CACHED_STATEMENTS: usize = 256;
const CACHED_RELATIONS: usize = 1024;

#[derive(FromZeros)]
#[repr(C, align(128))]
pub struct Slot {
    /// The hooked process, or 0.
    pub pid: AtomicI32,
    pub dbid: AtomicU32,
    /// The caches outlive their process: the slot's next owner goes on with them.
    pub was_used: AtomicBool,
    pub dropped: Count,
    pub awaited_row: PublishedRow,
    pub milestones: Milestones,
    pub locks: BackendLocks,
    pub statements: Cache<CACHED_STATEMENTS>,
    pub relations: Cache<CACHED_RELATIONS>,
    pub holdings: Holdings,
}

static SLOTS: Segment<Slot> = Segment::new(c"pglockext slots");

pub fn request() {
    SLOTS.request(process::max_backends);
}

pub fn all() -> &'static [Slot] {
    SLOTS.items()
}

pub fn used() -> impl Iterator<Item = &'static Slot> {
    all().iter().filter(|slot| slot.was_used.load(Relaxed))
}

/// The row behind a backend's latest request for a transaction's lock.
#[derive(FromZeros)]
pub struct PublishedRow {
    changes: ChangeCount,
    words: [AtomicU64; 3],
}

impl PublishedRow {
    pub fn publish(&self, xid: u32, row: Option<&AwaitedRow>) {
        let pair = |high: u32, low: u32| u64::from(high) << 32 | u64::from(low);
        let words = row.map_or([0; 3], |row| {
            [
                pair(xid, row.multixact.unwrap_or(0)),
                pair(row.dbid, row.relid),
                pair(row.block, u32::from(row.offset) << 8 | row.operation as u32),
            ]
        });
        self.changes.write(|| {
            self.words.iter().zip(words).for_each(|(shared, word)| shared.store(word, Relaxed));
        });
    }

    /// The row, if the request was for the lock of `xid`.
    pub fn read(&self, xid: u32) -> Option<AwaitedRow> {
        let words = self.changes.read(|| self.words.each_ref().map(|word| word.load(Relaxed)))?;
        let [(awaited, multixact), (dbid, relid), (block, rest)] =
            words.map(|word| ((word >> 32) as u32, word as u32));
        let operation = RowOperation::from_raw(rest & 0xFF).filter(|_| awaited == xid)?;
        let multixact = (multixact != 0).then_some(multixact);
        Some(AwaitedRow { operation, dbid, relid, block, offset: (rest >> 8) as u16, multixact })
    }
}
