//! Counting in a backend's cache, and in the table where the cache has no room.

use super::{CounterTable, EntryDescription, Increments, Sums, TableEntry};
use crate::store::slot::Slot;

impl Sums {
    #[inline(always)]
    fn add(&self, column: usize, more: u32) {
        self.counters.grants.get(column).unwrap_or(&self.executions).add(more.into());
    }

    fn add_all(&self, more: Increments) {
        more.columns().enumerate().for_each(|(column, more)| self.add(column, more));
    }
}

impl<D: EntryDescription> CounterTable<D> {
    /// Adds to the cache of `slot`, which is the caller's own. Takes no lock. False if it had to
    /// write to the table instead, which [`Self::fold`] can mend.
    #[inline(always)]
    pub fn add(&self, slot: &Slot, entry: TableEntry, more: Increments) -> bool {
        debug_assert!(slot.is_own());
        let cached = D::cache(slot).add(entry, more);
        if !cached {
            self.sums_of(entry).inspect(|sums| sums.add_all(more));
        }
        cached
    }

    /// As [`Self::add`].
    #[inline(always)]
    pub fn add_one(&self, slot: &Slot, entry: TableEntry, column: usize) -> bool {
        debug_assert!(slot.is_own());
        let cached = D::cache(slot).add_one(entry, column);
        if !cached {
            self.sums_of(entry).inspect(|sums| sums.add(column, 1));
        }
        cached
    }

    /// Empties the caller's own cache into the table, unless that would mean a wait.
    pub fn fold(&self, slot: &Slot) {
        debug_assert!(slot.is_own());
        let Some(_lock) = self.bodies.try_write() else { return };
        for (position, counts) in self.cached(slot) {
            self.sums.items().get(position).inspect(|sums| sums.add_all(counts));
        }
        D::cache(slot).clear();
    }

    /// The positions and counts in a cache. The caller holds the table's lock.
    pub(super) fn cached<'a>(
        &self,
        slot: &'a Slot,
    ) -> impl Iterator<Item = (usize, Increments)> + 'a {
        D::cache(slot).counts(self.heads.items())
    }
}
