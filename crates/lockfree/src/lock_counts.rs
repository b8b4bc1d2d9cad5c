//! A backend's counts by lock type and mode.

use pglockext_core::counters::{LockTotals, WAIT_BUCKETS, wait_bucket};
use pglockext_core::tag::{LockMode, LockType};
use zerocopy::FromZeros;

use crate::atomic::{AtomicBool, Ordering};
use crate::count::{Count, SharedCounters};

pub const MODES: usize = LockMode::ALL.len();
pub const KINDS: usize = if cfg!(feature = "loom") { 1 } else { LockType::ALL.len() * MODES };

#[derive(FromZeros)]
pub struct LockCell {
    pub counters: SharedCounters,
    total_hold: Count,
    max_hold: Count,
    wait_histogram: [Count; WAIT_BUCKETS],
}

impl LockCell {
    #[inline]
    pub fn held_for(&self, micros: u64) {
        self.total_hold.add_own(micros);
        self.max_hold.set(self.max_hold.get().max(micros));
    }

    pub fn waited_for(&self, micros: u64) {
        self.wait_histogram.get(wait_bucket(micros)).inspect(|bucket| bucket.add_own(1));
    }

    pub fn get(&self) -> Option<LockTotals> {
        let totals = LockTotals {
            counters: self.counters.get(),
            total_hold: self.total_hold.get(),
            max_hold: self.max_hold.get(),
            wait_histogram: self.wait_histogram.each_ref().map(Count::get),
        };
        (totals != LockTotals::default()).then_some(totals)
    }

    pub fn add(&self, more: &LockTotals) {
        self.counters.add(&more.counters);
        self.total_hold.add(more.total_hold);
        self.max_hold.raise_to(more.max_hold);
        self.wait_histogram
            .iter()
            .zip(more.wait_histogram)
            .for_each(|(count, more)| count.add(more));
    }

    pub fn clear(&self) {
        self.counters.clear();
        self.wait_histogram
            .iter()
            .chain([&self.total_hold, &self.max_hold])
            .for_each(|it| it.set(0));
    }
}

/// Only its owner may write the cells, so a reset just marks them. Readers take marked cells for
/// zero, and the owner clears them before it counts again.
#[derive(FromZeros)]
pub struct BackendLocks {
    was_reset: AtomicBool,
    cells: [LockCell; KINDS],
}

#[inline]
pub fn kind_of(lock_type: u8, mode: u8) -> usize {
    (usize::from(lock_type) * MODES + usize::from(mode)).wrapping_sub(1)
}

impl BackendLocks {
    /// `None` for a lock type that this release does not know.
    #[inline]
    pub fn cell(&self, lock_type: u8, mode: u8) -> Option<&LockCell> {
        self.cells.get(kind_of(lock_type, mode))
    }

    #[inline]
    pub fn is_current(&self) -> bool {
        !self.was_reset.load(Ordering::Acquire)
    }

    /// For any process.
    pub fn reset(&self) {
        self.was_reset.store(true, Ordering::Relaxed);
    }

    /// For the owner.
    pub fn restart(&self) {
        self.cells.iter().filter(|cell| cell.get().is_some()).for_each(LockCell::clear);
        self.was_reset.store(false, Ordering::Release);
    }

    /// The sum of the cells, marked or not.
    pub fn sum(&self) -> LockTotals {
        let mut sum = LockTotals::default();
        self.cells.iter().filter_map(LockCell::get).for_each(|totals| sum.add(&totals));
        sum
    }

    /// The sum since the last reset.
    pub fn current_sum(&self) -> LockTotals {
        if self.is_current() { self.sum() } else { LockTotals::default() }
    }

    /// Each kind that has counted since the last reset.
    pub fn current(&self) -> impl Iterator<Item = (usize, LockTotals)> {
        let cells = self.cells.iter().take(if self.is_current() { KINDS } else { 0 });
        cells.enumerate().filter_map(|(kind, cell)| Some((kind, cell.get()?)))
    }
}
