//! Which entries leave a full table.

use crate::counters::Counters;

/// A sweep frees one part in this many, so that its cost is spread over many newcomers.
const SWEEP_FRACTION: usize = 16;

/// How much an entry deserves its place. Entries that met a conflict outrank those that missed the
/// fast path, which outrank the rest; recent use decides within each rank.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Worth {
    rank: u8,
    usage: u64,
}

impl Worth {
    pub fn new(counters: &Counters, blocked_others: bool, usage: u64) -> Self {
        let rank = if counters.met_conflict() || blocked_others {
            2
        } else {
            u8::from(counters.missed() > 0)
        };
        Self { rank, usage }
    }
}

/// An entry's usage after a sweep. Old use fades, so that what is no longer run makes room.
pub fn aged_usage(usage: u64, uses_since_last_sweep: u64) -> u64 {
    const WEIGHT: u64 = 64;
    (usage - usage / 8).saturating_add(uses_since_last_sweep.saturating_mul(WEIGHT))
}

/// Reorders `entries` and returns the least worthy of them.
pub fn victims(entries: &mut [(Worth, u32)]) -> &[(Worth, u32)] {
    let count = entries.len().div_ceil(SWEEP_FRACTION);
    if count < entries.len() {
        entries.select_nth_unstable(count);
    }
    &entries[..count]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn busy_but_harmless_entries_go_before_rare_troubled_ones() {
        let waited = Counters { waits: 1, ..Counters::ZERO };
        let missed = Counters { grants: [0, 1, 0, 0, 0], ..Counters::ZERO };
        let worth = |i: u32| match i {
            0 | 1 => Worth::new(&Counters::ZERO, false, 1000),
            2 => Worth::new(&missed, false, 0),
            3 => Worth::new(&missed, false, 1),
            4 => Worth::new(&Counters::ZERO, true, 0),
            _ => Worth::new(&waited, false, 0),
        };
        let mut entries: Vec<_> = (0..48).rev().map(|i| (worth(i), i)).collect();
        let mut gone: Vec<u32> = victims(&mut entries).iter().map(|entry| entry.1).collect();
        gone.sort_unstable();
        assert_eq!(gone, [0, 1, 2]);
    }

    #[test]
    fn an_unused_entry_falls_below_a_newcomer() {
        let faded = (0..200).fold(aged_usage(0, 1_000_000), |usage, _| aged_usage(usage, 0));
        assert!(faded < aged_usage(0, 1));
    }
}
