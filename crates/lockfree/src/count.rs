//! Counters.

use pglockext_core::counters::Counters;
use zerocopy::FromZeros;

use crate::atomic::{AtomicU64, Ordering::Relaxed};

#[derive(FromZeros)]
pub struct Count(AtomicU64);

impl Count {
    #[inline]
    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }

    #[inline]
    pub fn set(&self, value: u64) {
        self.0.store(value, Relaxed);
    }

    /// For a count that only this process writes: cheaper than [`Self::add`].
    #[inline]
    pub fn add_own(&self, more: u64) {
        self.set(self.get().wrapping_add(more));
    }

    #[inline]
    pub fn add(&self, more: u64) {
        if more != 0 {
            self.0.fetch_add(more, Relaxed);
        }
    }

    /// Writes only if `value` is a new maximum.
    #[inline]
    pub fn raise_to(&self, value: u64) {
        if value > self.get() {
            self.0.fetch_max(value, Relaxed);
        }
    }
}

/// [`Counters`] that any process may add to.
#[derive(FromZeros)]
pub struct SharedCounters {
    pub grants: [Count; 5],
    failures: [Count; 4],
    waits: Count,
    total_wait: Count,
    max_wait: Count,
}

impl SharedCounters {
    pub fn get(&self) -> Counters {
        Counters {
            grants: self.grants.each_ref().map(Count::get),
            failures: self.failures.each_ref().map(Count::get),
            waits: self.waits.get(),
            total_wait: self.total_wait.get(),
            max_wait: self.max_wait.get(),
        }
    }

    pub fn add(&self, more: &Counters) {
        self.sums().zip(sums(more)).for_each(|(count, more)| count.add(more));
        self.max_wait.raise_to(more.max_wait);
    }

    pub fn clear(&self) {
        self.sums().chain([&self.max_wait]).for_each(|count| count.set(0));
    }

    fn sums(&self) -> impl Iterator<Item = &Count> {
        self.grants.iter().chain(&self.failures).chain([&self.waits, &self.total_wait])
    }
}

fn sums(counters: &Counters) -> impl Iterator<Item = u64> {
    counters
        .grants
        .into_iter()
        .chain(counters.failures)
        .chain([counters.waits, counters.total_wait])
}
