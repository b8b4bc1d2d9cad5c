//! Counters and text in shared memory.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering, Ordering::Relaxed, fence};

use pglockext_core::counters::Counters;
use pglockext_core::saved::Text;
use zerocopy::FromZeros;

use crate::pg::text::{self, Encoding};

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

/// Lets readers of a single writer's data notice that it changed under them.
#[derive(FromZeros)]
pub struct ChangeCount(AtomicU32);

impl ChangeCount {
    /// A writer holds no lock and runs no server code, so it is soon done unless it is descheduled.
    const READ_ATTEMPTS: usize = 1000;

    #[inline]
    pub fn write(&self, change: impl FnOnce()) {
        let changing = self.0.load(Relaxed) | 1;
        self.0.store(changing, Relaxed);
        fence(Ordering::Release);
        change();
        self.0.store(changing.wrapping_add(1), Ordering::Release);
    }

    /// `read` may see torn data, in which case its result is thrown away.
    pub fn read<T>(&self, mut read: impl FnMut() -> T) -> Option<T> {
        (0..Self::READ_ATTEMPTS).find_map(|_| {
            let before = self.0.load(Ordering::Acquire);
            if before % 2 == 1 {
                std::thread::yield_now();
                return None;
            }
            let value = read();
            fence(Ordering::Acquire);
            (self.0.load(Relaxed) == before).then_some(value)
        })
    }
}

/// Up to `N` bytes of some database's text, for memory that a lock guards.
#[derive(Clone, Copy, FromZeros)]
pub struct FixedText<const N: usize> {
    length: u16,
    encoding: Encoding,
    bytes: [u8; N],
}

/// An identifier.
pub type FixedName = FixedText<63>;

impl<const N: usize> FixedText<N> {
    /// Keeps as many whole characters of this database's `bytes` as fit.
    pub fn set(&mut self, bytes: &[u8]) {
        self.store(text::clip(bytes, N), text::server_encoding());
    }

    pub fn restore(&mut self, saved: &Text) {
        self.store(&saved.bytes, saved.encoding);
    }

    fn store(&mut self, bytes: &[u8], encoding: Encoding) {
        let length = bytes.len().min(N);
        self.bytes[..length].copy_from_slice(&bytes[..length]);
        (self.length, self.encoding) = (length as u16, encoding);
    }

    pub fn bytes(&self) -> &[u8] {
        self.bytes.get(..usize::from(self.length)).unwrap_or_default()
    }

    /// A copy; `None` if it is empty.
    pub fn get(&self) -> Option<Text> {
        (self.length != 0).then(|| Text { bytes: self.bytes().to_vec(), encoding: self.encoding })
    }
}

pub fn decode(text: &Text) -> String {
    text::decode(&text.bytes, text.encoding).into_owned()
}
