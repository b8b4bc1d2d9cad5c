//! A backend's share of a table's counts. It alone writes them, and readers add them up.

use zerocopy::FromZeros;

use crate::atomic::{AtomicU32, AtomicU64, Ordering::*};
use crate::directory::{Handle, Head};

/// The column after the five paths.
pub const EXECUTIONS: usize = 5;

/// How many cells an entry may be in.
const WAYS: usize = 8;
/// The top bit of both counts in a word. A cell that would reach it takes no more until it is folded.
const TOO_HIGH: u64 = 1 << 31 | 1 << 63;

/// Grants by path, and executions: six counts of 32 bits, which add two at a time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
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
    pub fn has_grants(self) -> bool {
        self.0[0] | self.0[1] | u64::from(self.0[2] as u32) != 0
    }

    #[inline(always)]
    fn any_bits(self) -> u64 {
        self.0[0] | self.0[1] | self.0[2]
    }

    pub fn get(self, column: usize) -> u32 {
        self.0.get(column / 2).map_or(0, |word| (word >> (column % 2 * 32)) as u32)
    }

    pub fn columns(self) -> impl Iterator<Item = u32> {
        (0..=EXECUTIONS).map(move |column| self.get(column))
    }
}

#[derive(FromZeros)]
pub struct Cache<const N: usize> {
    cells: [CacheCell; N],
    used: AtomicU32,
}

impl<const N: usize> Cache<N> {
    #[inline(always)]
    pub fn cells(&self) -> Cells<'_> {
        const { assert!(N.is_power_of_two()) };
        Cells { cells: &self.cells, used: &self.used }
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
    fn is_for(&self, entry: Handle<'_>) -> bool {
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

    /// For the owner. False if it is full, and then nothing was added.
    #[inline(always)]
    pub fn try_add(&self, more: Increments) -> bool {
        let sum = self.counts().plus(more);
        let fits = sum.any_bits() & TOO_HIGH == 0;
        if fits {
            self.set(sum);
        }
        fits
    }

    /// As [`Self::try_add`].
    #[inline(always)]
    pub fn try_add_one(&self, column: usize) -> bool {
        let Some(word) = self.counts.get(column / 2) else { return false };
        let sum = word.load(Relaxed).wrapping_add(1 << (column % 2 * 32));
        let fits = sum & 1 << (column % 2 * 32 + 31) == 0;
        if fits {
            word.store(sum, Relaxed);
        }
        fits
    }
}

/// A [`Cache`] of any size.
#[derive(Clone, Copy)]
pub struct Cells<'a> {
    cells: &'a [CacheCell],
    used: &'a AtomicU32,
}

impl<'a> Cells<'a> {
    /// For the owner. False if there is no room, and then nothing was added.
    #[inline(always)]
    pub fn add(self, entry: Handle<'_>, more: Increments) -> bool {
        self.cell_for(entry).is_some_and(|cell| cell.try_add(more))
    }

    /// As [`Self::add`].
    #[inline(always)]
    pub fn add_one(self, entry: Handle<'_>, column: usize) -> bool {
        self.cell_for(entry).is_some_and(|cell| cell.try_add_one(column))
    }

    /// For the owner. The cell is the entry's until that is evicted or reset, or the cache cleared.
    #[inline(always)]
    pub fn cell_for(self, entry: Handle<'_>) -> Option<&'a CacheCell> {
        let home = self.cells.get(entry.position as usize % self.cells.len())?;
        if home.is_for(entry) {
            return Some(home);
        }
        std::hint::cold_path();
        // In a full cache the search would mostly fail, and make large transactions dearer.
        ((self.used.load(Relaxed) as usize) < self.cells.len())
            .then(|| claim_cell(self.cells, self.used, entry.position, entry.generation))?
    }

    /// For the owner, under the table's exclusive lock.
    pub fn clear(self) {
        self.cells.iter().for_each(|cell| cell.owner.store(0, Relaxed));
        self.used.store(0, Relaxed);
    }

    /// The positions and counts of the entries that are still current. Under the table's lock.
    pub fn counts(self, heads: &[Head]) -> impl Iterator<Item = (usize, Increments)> {
        self.cells.iter().filter_map(move |cell| {
            let position = cell.owner.load(Acquire).checked_sub(1)? as usize;
            let is_current = heads.get(position)?.generation() == cell.generation.load(Acquire);
            is_current.then(|| (position, cell.counts()))
        })
    }
}

#[inline(never)]
fn claim_cell<'a>(
    cells: &'a [CacheCell],
    used: &AtomicU32,
    position: u32,
    generation: u32,
) -> Option<&'a CacheCell> {
    // Entries that are made together have neighbouring positions, so the ways stand apart.
    let last = cells.len().wrapping_sub(1);
    let mut ways = (0..WAYS).filter_map(|way| cells.get((position as usize + way * 37) & last));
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
