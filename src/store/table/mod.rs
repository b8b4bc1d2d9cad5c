//! A bounded table of counters that backends find and add to without a lock.
//!
//! An entry's totals are those in the table plus those in each backend's cache. Backends count
//! grants in their caches, so a steady workload writes no line of the table. Waits and failures, and
//! grants that find no room in the cache, go to the table by atomic addition.

mod cache;
mod recent;
mod upkeep;

use std::ffi::CStr;
use std::sync::atomic::{AtomicI64, AtomicU32};

use pglockext_core::counters::Counters;
pub use pglockext_lockfree::cache::{Cells, EXECUTIONS, Increments};
use pglockext_lockfree::count::{Count, SharedCounters};
pub use pglockext_lockfree::directory::EntryKey;
use pglockext_lockfree::directory::{self, Directory, Head};
use zerocopy::FromZeros;

pub use recent::Counts;
pub use upkeep::Editor;

use super::segment::{Locked, Segment, SharedCell};
use super::slot::Slot;

#[derive(FromZeros)]
struct Sums {
    counters: SharedCounters,
    executions: Count,
    blocking_time: Count,
    root_blocking_time: Count,
    row_waits: Count,
    row_wait_time: Count,
    since: AtomicI64,
}

/// The part of an entry that the table's lock guards.
#[derive(FromZeros)]
struct Body<D> {
    usage: u64,
    uses_at_sweep: u64,
    /// The totals at the last two calls of [`CounterTable::age_counts`], the earlier one first.
    marks: [Counts; 2],
    description: D,
}

#[derive(FromZeros)]
struct Header {
    used: AtomicU32,
    /// No entry before this one is free.
    next_free: AtomicU32,
    swept_at: AtomicI64,
    /// When a sweep last evicted an entry that may be wanted again.
    crowded_at: AtomicI64,
}

pub type TableEntry = directory::Handle<'static>;

/// What describes an entry.
pub trait EntryDescription: FromZeros + Sync + 'static {
    /// Whether `Key::first` tells all entries apart, and is never 0.
    const FIRST_IS_WHOLE_KEY: bool = false;

    /// A backend's cache for this table.
    fn cache(slot: &Slot) -> Cells<'_>;

    /// Another entry that must stay for as long as this one does, and then inherits its counts.
    fn depends_on(&self, _key: EntryKey) -> Option<EntryKey> {
        None
    }
}

pub struct CounterTable<D> {
    header: SharedCell<Header>,
    index: Segment<AtomicU32>,
    heads: Segment<Head>,
    sums: Segment<Sums>,
    bodies: Locked<Body<D>>,
}

impl<D: EntryDescription> CounterTable<D> {
    /// The first name is also that of the lock.
    pub const fn new(names: [&'static CStr; 5]) -> Self {
        Self {
            bodies: Locked::new(names[0]),
            header: SharedCell::new(names[1]),
            index: Segment::new(names[2]),
            heads: Segment::new(names[3]),
            sums: Segment::new(names[4]),
        }
    }

    pub fn request(&'static self, capacity: i32) {
        let capacity = capacity as usize;
        self.header.request();
        self.index.request(move || (capacity * 4).next_power_of_two());
        self.heads.request(move || capacity);
        self.sums.request(move || capacity);
        self.bodies.request(move || capacity);
    }

    /// Takes no lock. It can miss an entry while a sweep rebuilds the index.
    #[inline(never)]
    pub fn find(&self, key: EntryKey) -> Option<TableEntry> {
        self.directory().find(key)
    }

    /// Finds most entries, and at far less cost than [`Self::find`].
    #[inline(always)]
    pub fn find_at_home(&self, key: EntryKey) -> Option<TableEntry> {
        self.directory().find_at_home(key)
    }

    #[inline(always)]
    fn directory(&self) -> Directory<'static> {
        let (index, heads) = (self.index.items(), self.heads.items());
        Directory { index, heads, first_is_whole_key: D::FIRST_IS_WHOLE_KEY }
    }

    /// Adds to the table itself. Takes no lock.
    pub fn add_shared(&self, entry: TableEntry, counters: &Counters) {
        self.sums_of(entry).inspect(|sums| sums.counters.add(counters));
    }

    pub fn add_blocking_time(&self, entry: TableEntry, micros: u64) {
        self.sums_of(entry).inspect(|sums| sums.blocking_time.add(micros));
    }

    pub fn add_root_blocking_time(&self, entry: TableEntry, micros: u64) {
        self.sums_of(entry).inspect(|sums| sums.root_blocking_time.add(micros));
    }

    pub fn max_wait(&self, entry: TableEntry) -> u64 {
        self.sums_of(entry).map_or(0, |sums| sums.counters.get().max_wait)
    }

    pub fn add_row_wait(&self, entry: TableEntry, micros: u64) {
        if let Some(sums) = self.sums_of(entry) {
            sums.row_waits.add(1);
            sums.row_wait_time.add(micros);
        }
    }

    fn sums_of(&self, entry: TableEntry) -> Option<&'static Sums> {
        self.sums.items().get(entry.position as usize).filter(|_| entry.is_current())
    }
}
