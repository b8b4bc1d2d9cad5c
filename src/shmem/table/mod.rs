//! A bounded table of counters that backends find and add to without a lock.
//!
//! An entry's totals are those in the table plus those in each backend's cache. Backends count
//! grants in their caches, so a steady workload writes no line of the table. Waits and failures, and
//! grants that find no room in the cache, go to the table by atomic addition.

mod cache;
mod upkeep;

use std::ffi::CStr;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU32, AtomicU64, Ordering::*};

use pglockext_core::counters::Counters;
use zerocopy::FromZeros;

pub use cache::{Cache, CacheCell, EXECUTIONS, Increments};
pub use upkeep::Editor;

use super::cells::{Count, SharedCounters};
use super::segment::{Locked, Segment};
use super::slot::Slot;

/// `kind` is never 0, which marks a free entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Key {
    pub first: u64,
    pub second: u64,
    pub kind: u32,
}

impl Key {
    #[inline]
    fn hash(&self) -> usize {
        let mixed = (self.first ^ self.second.rotate_left(24)).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        (mixed >> 40) as usize
    }
}

/// The part of an entry that every use reads and few write.
#[derive(FromZeros)]
pub struct Head {
    first: AtomicU64,
    second: AtomicU64,
    kind: AtomicU32,
    /// Rises when the entry is evicted or reset, which voids what caches hold for it.
    generation: AtomicU32,
    peak_relations: AtomicU32,
    is_described: AtomicBool,
    /// Its database or relation was dropped.
    is_obsolete: AtomicBool,
}

impl Head {
    #[inline(always)]
    fn has<D: Description>(&self, key: Key) -> bool {
        self.first.load(Acquire) == key.first
            && (D::FIRST_IS_WHOLE_KEY
                || self.kind.load(Acquire) == key.kind && self.second.load(Relaxed) == key.second)
    }

    #[inline]
    fn key(&self) -> Key {
        let kind = self.kind.load(Acquire);
        Key { first: self.first.load(Relaxed), second: self.second.load(Relaxed), kind }
    }
}

#[derive(FromZeros)]
struct Sums {
    counters: SharedCounters,
    executions: Count,
    blocking_time: Count,
    row_waits: Count,
    row_wait_time: Count,
    since: AtomicI64,
}

/// The part of an entry that the table's lock guards.
#[derive(FromZeros)]
struct Body<D> {
    usage: u64,
    uses_at_sweep: u64,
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

/// An entry as it was found. It may be evicted at any time; what is then added to it is lost with it.
#[derive(Clone, Copy)]
pub struct Handle {
    head: &'static Head,
    position: u32,
    generation: u32,
}

impl Handle {
    #[inline]
    pub fn is_current(&self) -> bool {
        self.head.generation.load(Relaxed) == self.generation
    }

    /// Whether the entry has its name or text.
    #[inline]
    pub fn is_described(&self) -> bool {
        self.head.is_described.load(Relaxed)
    }

    /// Makes the entry one of the first to go.
    pub fn mark_obsolete(&self) {
        self.head.is_obsolete.store(true, Relaxed);
    }

    #[inline]
    pub fn raise_peak(&self, relations: u32) {
        if relations > self.head.peak_relations.load(Relaxed) {
            self.head.peak_relations.fetch_max(relations, Relaxed);
        }
    }
}

/// What describes an entry.
pub trait Description: FromZeros + 'static {
    /// Whether `Key::first` tells all entries apart, and is never 0.
    const FIRST_IS_WHOLE_KEY: bool = false;

    /// The cells of a backend's cache for this table, and how many of them are in use.
    fn cache(slot: &Slot) -> (&[CacheCell], &AtomicU32);

    /// Another entry that must stay for as long as this one does.
    fn depends_on(&self, _key: Key) -> Option<Key> {
        None
    }
}

pub struct Table<D> {
    header: Segment<Header>,
    /// Open addressing. Each item is an entry's position plus one, or 0.
    index: Segment<AtomicU32>,
    heads: Segment<Head>,
    sums: Segment<Sums>,
    bodies: Locked<Body<D>>,
}

impl<D: Description> Table<D> {
    /// The first name is also that of the lock.
    pub const fn new(names: [&'static CStr; 5]) -> Self {
        Self {
            bodies: Locked::new(names[0]),
            header: Segment::new(names[1]),
            index: Segment::new(names[2]),
            heads: Segment::new(names[3]),
            sums: Segment::new(names[4]),
        }
    }

    pub fn request(&'static self, capacity: i32) {
        let capacity = capacity as usize;
        self.header.request(|| 1);
        self.index.request(move || (capacity * 4).next_power_of_two());
        self.heads.request(move || capacity);
        self.sums.request(move || capacity);
        self.bodies.request(move || capacity);
    }

    /// Takes no lock. It can miss an entry while a sweep rebuilds the index.
    #[inline(never)]
    pub fn find(&self, key: Key) -> Option<Handle> {
        // The index is at most a quarter full, so this meets an empty place.
        let entries = (key.hash()..).map_while(|place| self.entry_at(place));
        entries.take(self.heads.items().len()).find(|entry| entry.head.has::<D>(key))
    }

    /// Finds most entries, and at far less cost than [`Self::find`].
    #[inline(always)]
    pub fn find_at_home(&self, key: Key) -> Option<Handle> {
        self.entry_at(key.hash()).filter(|entry| entry.head.has::<D>(key))
    }

    #[inline(always)]
    fn entry_at(&self, place: usize) -> Option<Handle> {
        let index = self.index.items();
        let position =
            index.get(place & index.len().wrapping_sub(1))?.load(Acquire).wrapping_sub(1);
        let head = self.heads.items().get(position as usize)?;
        Some(Handle { head, position, generation: head.generation.load(Acquire) })
    }

    /// Adds to the table itself. Takes no lock.
    pub fn add_shared(&self, entry: Handle, counters: &Counters) {
        self.sums_of(entry).inspect(|sums| sums.counters.add(counters));
    }

    pub fn add_blocking_time(&self, entry: Handle, micros: u64) {
        self.sums_of(entry).inspect(|sums| sums.blocking_time.add(micros));
    }

    pub fn add_row_wait(&self, entry: Handle, micros: u64) {
        if let Some(sums) = self.sums_of(entry) {
            sums.row_waits.add(1);
            sums.row_wait_time.add(micros);
        }
    }

    fn sums_of(&self, entry: Handle) -> Option<&'static Sums> {
        self.sums.items().get(entry.position as usize).filter(|_| entry.is_current())
    }
}
