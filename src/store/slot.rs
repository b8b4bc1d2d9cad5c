//! What one backend counts. Slots are numbered as `PGPROC`s are, and share no cache line.

use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU32, Ordering::Relaxed};

use pglockext_lockfree::awaited_row::PublishedRow;
use pglockext_lockfree::cache::Cache;
use pglockext_lockfree::count::Count;
use pglockext_lockfree::holdings::Holdings;
use pglockext_lockfree::lock_counts::BackendLocks;
use pglockext_lockfree::story::Story;
use zerocopy::FromZeros;

use super::blocking::Manners;
use super::doings::Doings;
use super::footprints::Footprints;
use super::milestones::Milestones;
use super::row_keys::PublishedKey;
use super::scans::Scans;
use super::segment::Segment;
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
    pub manners: Manners,
    pub doings: Doings,
    pub scans: Scans,
    pub footprints: Footprints,
    pub locks: BackendLocks,
    pub statements: Cache<CACHED_STATEMENTS>,
    pub relations: Cache<CACHED_RELATIONS>,
    pub holdings: Holdings,
    pub awaited_key: PublishedKey,
    pub story: Story,
}

impl Slot {
    /// Whether this process may write it.
    pub fn is_own(&self) -> bool {
        self.pid.load(Relaxed) == process::pid()
    }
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
