//! Counts by key in a fixed room, to which any process may add. An old key makes room for a new one.
//!
//! Two processes that bring the same key at once can give it two places, which readers add up.

use zerocopy::FromZeros;

use crate::Timestamp;
use crate::atomic::{AtomicI64, AtomicU64, Ordering::*, fence};

pub type TallyKey = [u64; 4];

const WAYS: usize = 8;
const FREE: u64 = 0;
const CHANGING: u64 = 1;
/// A key that has recurred for some time outlasts newer ones by as long, up to this many microseconds.
const MOST_GRACE: i64 = 60_000_000;

#[derive(FromZeros)]
pub struct KeyTally {
    /// [`FREE`], [`CHANGING`], or the key's hash.
    stamp: AtomicU64,
    key: [AtomicU64; 4],
    count: AtomicU64,
    first_at: AtomicI64,
    last_at: AtomicI64,
    /// The caller's own. They are 0 for a new key.
    pub notes: [AtomicU64; 2],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TallyCopy {
    pub key: TallyKey,
    pub count: u64,
    pub first_at: Timestamp,
    pub last_at: Timestamp,
    pub notes: [u64; 2],
}

/// The places that one key can have.
#[derive(FromZeros)]
pub struct TallySet([KeyTally; WAYS]);

fn hash(key: TallyKey) -> u64 {
    let mix = |sum: u64, word: &u64| (sum ^ word).wrapping_mul(0x9E37_79B9_7F4A_7C15).swap_bytes();
    key.iter().fold(0, mix).max(CHANGING + 1)
}

fn set_of(sets: &[TallySet], stamp: u64) -> Option<&[KeyTally; WAYS]> {
    Some(&sets.get((stamp as usize).checked_rem(sets.len())?)?.0)
}

/// Counts one, and says whether another key lost its place. `None` if others kept taking the place.
pub fn add(sets: &[TallySet], key: TallyKey, now: Timestamp) -> Option<(&KeyTally, bool)> {
    let stamp = hash(key);
    let set = set_of(sets, stamp)?;
    (0..WAYS).find_map(|_| {
        if let Some(tally) = set.iter().find(|it| it.stamp.load(Acquire) == stamp) {
            tally.count.fetch_add(1, Relaxed);
            tally.last_at.store(now, Relaxed);
            return Some((tally, false));
        }
        let stamped = set.iter().map(|it| (it, it.stamp.load(Relaxed)));
        let (tally, old) = stamped
            .filter(|&(_, old)| old != CHANGING && old != stamp)
            .min_by_key(|&(it, old)| (old != FREE, it.worth()))?;
        tally.stamp.compare_exchange(old, CHANGING, Acquire, Relaxed).ok()?;
        fence(Release);
        tally.key.iter().zip(key).for_each(|(place, word)| place.store(word, Relaxed));
        tally.notes.iter().for_each(|note| note.store(0, Relaxed));
        tally.count.store(1, Relaxed);
        tally.first_at.store(now, Relaxed);
        tally.last_at.store(now, Relaxed);
        tally.stamp.store(stamp, Release);
        Some((tally, old != FREE))
    })
}

pub fn all(sets: &[TallySet]) -> impl Iterator<Item = TallyCopy> {
    by_place(sets).flatten()
}

pub fn by_place(sets: &[TallySet]) -> impl Iterator<Item = Option<TallyCopy>> {
    sets.iter().flat_map(|set| &set.0).map(KeyTally::copy)
}

/// For a tally that [`add`] has returned.
pub fn place_of(sets: &[TallySet], tally: &KeyTally) -> usize {
    std::ptr::from_ref(tally).addr().wrapping_sub(sets.as_ptr().addr()) / size_of::<KeyTally>()
}

pub fn clear(sets: &[TallySet]) {
    for tally in sets.iter().flat_map(|set| &set.0) {
        let stamp = tally.stamp.load(Relaxed);
        if stamp > CHANGING {
            _ = tally.stamp.compare_exchange(stamp, FREE, Relaxed, Relaxed);
        }
    }
}

impl KeyTally {
    fn worth(&self) -> Timestamp {
        let last_at = self.last_at.load(Relaxed);
        last_at.wrapping_add(last_at.wrapping_sub(self.first_at.load(Relaxed)).min(MOST_GRACE))
    }

    fn copy(&self) -> Option<TallyCopy> {
        let stamp = Some(self.stamp.load(Acquire)).filter(|&stamp| stamp > CHANGING)?;
        let copy = TallyCopy {
            key: self.key.each_ref().map(|word| word.load(Relaxed)),
            count: self.count.load(Relaxed),
            first_at: self.first_at.load(Relaxed),
            last_at: self.last_at.load(Relaxed),
            notes: self.notes.each_ref().map(|word| word.load(Relaxed)),
        };
        fence(Acquire);
        (self.stamp.load(Relaxed) == stamp && hash(copy.key) == stamp).then_some(copy)
    }
}

#[cfg(all(test, not(feature = "loom")))]
mod tests {
    use super::*;

    #[test]
    fn a_recurring_key_outlasts_a_flood_of_others() {
        let sets = [TallySet::new_zeroed()];
        add(&sets, [7; 4], 0);
        add(&sets, [7; 4], 1000);
        let evictions = (0..100).filter(|&n| add(&sets, [n, 0, 0, 0], 1001 + n as i64).unwrap().1);
        assert_eq!(evictions.count(), 100 - (WAYS - 1));
        assert_eq!(all(&sets).find(|it| it.key == [7; 4]).unwrap().count, 2);
        clear(&sets);
        assert_eq!(all(&sets).count(), 0);
    }

    #[test]
    fn racing_writers_lose_no_count() {
        let sets = [TallySet::new_zeroed()];
        std::thread::scope(|scope| {
            for _ in 0..3 {
                scope.spawn(|| (0..200).for_each(|n| _ = add(&sets, [n % 2; 4], 0)));
            }
        });
        assert_eq!(all(&sets).map(|it| it.count).sum::<u64>(), 600);
    }
}
