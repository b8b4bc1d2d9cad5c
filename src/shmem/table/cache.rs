//! A backend's share of a table's counts.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::*};

use zerocopy::FromZeros;

use super::{Description, Handle, Sums, Table};
use crate::shmem::slot::Slot;

/// The column after the five paths.
pub const EXECUTIONS: usize = 5;

/// How many cells an entry may be in.
const WAYS: usize = 8;
/// The top bit of both counts in a word. A cell that would reach it takes no more until it is folded.
const TOO_HIGH: u64 = 1 << 31 | 1 << 63;

/// Grants by path, and executions: six counts of 32 bits, which add two at a time.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Increments([u64; 3]);

impl Increments {
    pub const ZERO: Self = Self([0; 3]);

    #[inline(always)]
    pub fn one(column: usize) -> Self {
        Self(std::array::from_fn(|word| u64::from(word == column / 2) << (column % 2 * 32)))
    }

    #[inline(always)]
    #[must_use]
    pub fn plus(self, more: Self) -> Self {
        Self(std::array::from_fn(|word| self.0[word].wrapping_add(more.0[word])))
    }

    #[inline(always)]
    pub fn is_zero(self) -> bool {
        self.any_bits() == 0
    }

    #[inline(always)]
    fn any_bits(self) -> u64 {
        self.0[0] | self.0[1] | self.0[2]
    }

    pub(super) fn get(self, column: usize) -> u32 {
        self.0.get(column / 2).map_or(0, |word| (word >> (column % 2 * 32)) as u32)
    }

    pub(super) fn columns(self) -> impl Iterator<Item = u32> {
        (0..=EXECUTIONS).map(move |column| self.get(column))
    }
}

/// `N` is a power of two.
#[derive(FromZeros)]
pub struct Cache<const N: usize> {
    cells: [CacheCell; N],
    used: AtomicU32,
}

impl<const N: usize> Cache<N> {
    #[inline(always)]
    pub fn parts(&self) -> (&[CacheCell], &AtomicU32) {
        (&self.cells, &self.used)
    }
}

#[derive(FromZeros)]
pub struct CacheCell {
    /// The entry's position plus one; 0 if the cell is free.
    owner: AtomicU32,
    generation: AtomicU32,
    counts: [AtomicU64; 3],
}

impl CacheCell {
    #[inline(always)]
    fn is_for(&self, entry: Handle) -> bool {
        self.owner.load(Relaxed) == entry.position.wrapping_add(1)
            && self.generation.load(Relaxed) == entry.generation
    }

    #[inline(always)]
    fn counts(&self) -> Increments {
        let [first, second, third] = &self.counts;
        Increments([first.load(Relaxed), second.load(Relaxed), third.load(Relaxed)])
    }

    #[inline(always)]
    fn set(&self, counts: Increments) {
        for word in 0..self.counts.len() {
            self.counts[word].store(counts.0[word], Relaxed);
        }
    }

    #[inline(always)]
    fn try_add(&self, more: Increments) -> bool {
        let sum = self.counts().plus(more);
        let fits = sum.any_bits() & TOO_HIGH == 0;
        if fits {
            self.set(sum);
        }
        fits
    }

    #[inline(always)]
    fn try_add_one(&self, column: usize) -> bool {
        let Some(word) = self.counts.get(column / 2) else { return false };
        let sum = word.load(Relaxed).wrapping_add(1 << (column % 2 * 32));
        let fits = sum & 1 << (column % 2 * 32 + 31) == 0;
        if fits {
            word.store(sum, Relaxed);
        }
        fits
    }
}

impl Sums {
    #[inline(always)]
    fn add(&self, column: usize, more: u32) {
        self.counters.grants.get(column).unwrap_or(&self.executions).add(more.into());
    }

    fn add_all(&self, more: Increments) {
        more.columns().enumerate().for_each(|(column, more)| self.add(column, more));
    }
}

impl<D: Description> Table<D> {
    /// Adds to the cache of `slot`, which is the caller's own. Takes no lock. False if it had to
    /// write to the table instead, which [`Self::fold`] can mend.
    #[inline(always)]
    pub fn add(&self, slot: &Slot, entry: Handle, more: Increments) -> bool {
        let cached = Self::cell_for(slot, entry).is_some_and(|cell| cell.try_add(more));
        if !cached {
            self.sums_of(entry).inspect(|sums| sums.add_all(more));
        }
        cached
    }

    /// As [`Self::add`].
    #[inline(always)]
    pub fn add_one(&self, slot: &Slot, entry: Handle, column: usize) -> bool {
        let cached = Self::cell_for(slot, entry).is_some_and(|cell| cell.try_add_one(column));
        if !cached {
            self.sums.items().get(entry.position as usize).inspect(|sums| sums.add(column, 1));
        }
        cached
    }

    #[inline(always)]
    fn home(slot: &Slot, entry: Handle) -> Option<&CacheCell> {
        let (cells, _) = D::cache(slot);
        cells.get(entry.position as usize % cells.len()).filter(|cell| cell.is_for(entry))
    }

    #[inline(always)]
    fn cell_for(slot: &Slot, entry: Handle) -> Option<&CacheCell> {
        if let Some(home) = Self::home(slot, entry) {
            return Some(home);
        }
        let (cells, used) = D::cache(slot);
        // In a full cache the search would mostly fail, and make large transactions dearer.
        ((used.load(Relaxed) as usize) < cells.len())
            .then(|| Self::claim_cell(slot, entry.position, entry.generation))?
    }

    #[inline(never)]
    fn claim_cell(slot: &Slot, position: u32, generation: u32) -> Option<&CacheCell> {
        let (cells, used) = D::cache(slot);
        // Entries that are made together have neighbouring positions, so the ways stand apart.
        let mut ways =
            (0..WAYS).filter_map(|way| cells.get((position as usize + way * 37) % cells.len()));
        let cell = ways.find(|cell| [0, position + 1].contains(&cell.owner.load(Relaxed)))?;
        let is_free = cell.owner.load(Relaxed) == 0;
        // No reader counts what is left from an earlier generation.
        if is_free || cell.generation.load(Relaxed) != generation {
            cell.set(Increments::ZERO);
            cell.generation.store(generation, Release);
            cell.owner.store(position + 1, Release);
            used.store(used.load(Relaxed) + u32::from(is_free), Relaxed);
        }
        Some(cell)
    }

    /// Empties the caller's own cache into the table, unless that would mean a wait.
    pub fn fold(&self, slot: &Slot) {
        let Some(_lock) = self.bodies.try_write() else { return };
        for (position, counts) in self.cached(slot) {
            self.sums.items().get(position).inspect(|sums| sums.add_all(counts));
        }
        let (cells, used) = D::cache(slot);
        cells.iter().for_each(|cell| cell.owner.store(0, Relaxed));
        used.store(0, Relaxed);
    }

    /// The positions and counts in a cache. The caller holds the table's lock.
    pub(super) fn cached<'a>(
        &self,
        slot: &'a Slot,
    ) -> impl Iterator<Item = (usize, Increments)> + 'a {
        let heads = self.heads.items();
        D::cache(slot).0.iter().filter_map(move |cell| {
            let position = cell.owner.load(Acquire).checked_sub(1)? as usize;
            let is_current =
                heads.get(position)?.generation.load(Relaxed) == cell.generation.load(Acquire);
            is_current.then(|| (position, cell.counts()))
        })
    }
}
