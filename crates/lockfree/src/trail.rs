//! One writer's latest entries, which others search. Entries are numbered from 0.

use zerocopy::FromZeros;

use crate::atomic::{AtomicU64, Ordering::*, fence};

#[derive(FromZeros)]
pub struct Trail<const WORDS: usize, const ROOM: usize> {
    end: AtomicU64,
    entries: [[AtomicU64; WORDS]; ROOM],
}

impl<const WORDS: usize, const ROOM: usize> Trail<WORDS, ROOM> {
    /// The number that the next entry will have.
    pub fn end(&self) -> u64 {
        self.end.load(Acquire)
    }

    #[inline(always)]
    pub fn push(&self, words: [u64; WORDS]) {
        let end = self.end.load(Relaxed);
        fence(Release);
        let entry = &self.entries[end as usize % ROOM];
        entry.iter().zip(words).for_each(|(place, word)| place.store(word, Relaxed));
        self.end.store(end.wrapping_add(1), Release);
    }

    /// The entries whose first word is wanted, with their numbers, oldest first.
    pub fn find(&self, is_wanted: impl Fn(u64) -> bool) -> Vec<(u64, [u64; WORDS])> {
        let (end, mut found) = (self.end(), Vec::new());
        for number in end.saturating_sub(ROOM as u64)..end {
            let entry = &self.entries[number as usize % ROOM];
            if is_wanted(entry[0].load(Relaxed)) {
                found.push((number, entry.each_ref().map(|word| word.load(Relaxed))));
            }
        }
        fence(Acquire);
        // The writer may be overwriting the oldest.
        let end = self.end.load(Relaxed);
        found.retain(|&(number, _)| number + ROOM as u64 > end);
        found
    }
}

#[cfg(all(test, not(feature = "loom")))]
mod tests {
    use super::*;

    #[test]
    fn a_reader_gets_whole_entries_under_their_own_numbers() {
        let trail = Trail::<3, 4>::new_zeroed();
        let last = if cfg!(miri) { 50 } else { 200_000 };
        std::thread::scope(|scope| {
            scope.spawn(|| (0..=last).for_each(|number| trail.push([number; 3])));
            while trail.end() <= last {
                assert!(trail.find(|_| true).iter().all(|&(number, words)| words == [number; 3]));
            }
        });
        assert_eq!(trail.find(|word| word % 2 == 0).len(), 2);
    }
}
