//! A backend's share of a table's counts.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::*};

use zerocopy::FromZeros;

use super::{Description, Handle, Sums, Table};
use crate::shmem::slot::Slot;

/// Grants by path, then executions.
pub type Increments = [u32; 6];
pub const EXECUTIONS: usize = 5;

/// How many cells an entry may be in.
const WAYS: usize = 8;
/// A count this high takes no more until it is folded.
const COUNT_LIMIT: u32 = 1 << 31;

#[derive(FromZeros)]
pub struct CacheCell {
    /// The entry's generation and its position plus one, or 0.
    owner: AtomicU64,
    counts: [AtomicU32; 6],
}

impl CacheCell {
    fn counts(&self) -> Increments {
        self.counts.each_ref().map(|count| count.load(Relaxed))
    }
}

impl Handle {
    #[inline]
    fn as_owner(&self) -> u64 {
        u64::from(self.generation) << 32 | u64::from(self.position.wrapping_add(1))
    }
}

impl Sums {
    fn column(&self, column: usize) -> &crate::shmem::cells::Count {
        self.counters.grants.get(column).unwrap_or(&self.executions)
    }
}

impl<D: Description> Table<D> {
    /// Adds to one column in the cache of `slot`, which is the caller's own. Takes no lock.
    /// False if it had to write to the table instead, which [`Self::fold`] can mend.
    #[inline]
    pub fn add(&self, slot: &Slot, entry: Handle, column: usize, more: u32) -> bool {
        let cache = D::cache(slot);
        let home = cache.get(entry.position as usize & cache.len().wrapping_sub(1));
        let home = home.filter(|cell| cell.owner.load(Relaxed) == entry.as_owner());
        add_to_cell(home, column, more) || self.add_away_from_home(cache, entry, column, more)
    }

    #[inline(never)]
    fn add_away_from_home(
        &self,
        cache: &[CacheCell],
        entry: Handle,
        column: usize,
        more: u32,
    ) -> bool {
        let cached = add_to_cell(self.cell_for(cache, entry), column, more);
        if !cached {
            self.sums_of(entry).inspect(|sums| sums.column(column).add(more.into()));
        }
        cached
    }

    fn cell_for<'a>(&self, cache: &'a [CacheCell], entry: Handle) -> Option<&'a CacheCell> {
        // Entries that are made together have neighbouring positions, so the ways stand apart.
        let place = |way| (entry.position as usize + way * 37) & cache.len().wrapping_sub(1);
        for cell in (0..WAYS).filter_map(|way| cache.get(place(way))) {
            let owner = cell.owner.load(Relaxed);
            if owner == entry.as_owner() {
                return Some(cell);
            }
            if owner == 0 || owner as u32 == entry.as_owner() as u32 {
                // Free, or left from an earlier generation, which no reader counts any more.
                if !entry.is_current() {
                    return None;
                }
                cell.counts.iter().for_each(|count| count.store(0, Relaxed));
                cell.owner.store(entry.as_owner(), Release);
                return Some(cell);
            }
        }
        None
    }

    /// Empties the caller's own cache into the table, unless that would mean a wait.
    pub fn fold(&self, slot: &Slot) {
        let Some(_lock) = self.bodies.try_write() else { return };
        for (position, counts) in self.cached(slot) {
            let Some(sums) = self.sums.items().get(position) else { continue };
            (0..).zip(counts).for_each(|(column, count)| sums.column(column).add(count.into()));
        }
        D::cache(slot).iter().for_each(|cell| cell.owner.store(0, Relaxed));
    }

    /// The positions and counts in a cache. The caller holds the table's lock.
    pub(super) fn cached<'a>(
        &self,
        slot: &'a Slot,
    ) -> impl Iterator<Item = (usize, Increments)> + 'a {
        let heads = self.heads.items();
        D::cache(slot).iter().filter_map(move |cell| {
            let owner = cell.owner.load(Acquire);
            let position = (owner as u32).checked_sub(1)? as usize;
            let is_current = heads.get(position)?.generation.load(Relaxed) == (owner >> 32) as u32;
            is_current.then(|| (position, cell.counts()))
        })
    }
}

#[inline]
fn add_to_cell(cell: Option<&CacheCell>, column: usize, more: u32) -> bool {
    let Some(count) = cell.and_then(|cell| cell.counts.get(column)) else { return false };
    let sum = count.load(Relaxed).wrapping_add(more);
    let fits = (sum | more) < COUNT_LIMIT;
    if fits {
        count.store(sum, Relaxed);
    }
    fits
}
