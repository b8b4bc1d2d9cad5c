//! Which entries leave a full table.

use std::cmp::Reverse;

use crate::saved::Totals;

/// A sweep frees one part in this many, so that its cost is spread over many newcomers.
const SWEEP_FRACTION: usize = 16;

/// How much an entry deserves its place; the least goes first. Most carry their recent usage.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Worth {
    /// Its database or relation was dropped. The oldest go first.
    Obsolete(i64),
    Harmless(u64),
    /// DDL misses the fast path on its own new relations, so a flood of unique statements can have
    /// this rank. The newest go first.
    MissedInOnlyRun(Reverse<i64>),
    Missed(u64),
    MetConflict(u64),
}

impl Worth {
    pub fn new(totals: &Totals, usage: u64) -> Self {
        match (totals.counters.missed(), totals.executions) {
            _ if totals.counters.met_conflict() || totals.blocking_time != 0 => {
                Self::MetConflict(usage)
            }
            _ if totals.is_obsolete => Self::Obsolete(totals.since),
            (0, _) => Self::Harmless(usage),
            (_, 1) => Self::MissedInOnlyRun(Reverse(totals.since)),
            _ => Self::Missed(usage),
        }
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
    use crate::counters::Counters;

    fn totals(waits: u64, missed: u64, executions: u64, since: i64) -> Totals {
        let counters = Counters { waits, grants: [9, missed, 0, 0, 0], ..Counters::ZERO };
        Totals { counters, executions, since, ..Totals::default() }
    }

    #[test]
    fn trouble_outranks_use() {
        let obsolete = |totals| Totals { is_obsolete: true, ..totals };
        let ascending = [
            Worth::new(&obsolete(totals(0, 9, 5, 100)), 1000),
            Worth::new(&obsolete(totals(0, 0, 5, 200)), 1),
            Worth::new(&totals(0, 0, 5, 0), 1),
            Worth::new(&totals(0, 0, 5, 0), 1000),
            Worth::new(&totals(0, 9, 1, 200), 1000),
            Worth::new(&totals(0, 1, 1, 100), 0),
            Worth::new(&totals(0, 1, 2, 300), 0),
            Worth::new(&Totals { blocking_time: 1, ..Totals::default() }, 0),
            Worth::new(&totals(1, 0, 1, 0), 1),
            Worth::new(&obsolete(totals(1, 0, 1, 0)), 2),
        ];
        assert!(ascending.is_sorted_by(|a, b| a < b));
    }

    #[test]
    fn a_sixteenth_goes() {
        let mut entries: Vec<_> = (0..48).rev().map(|i| (Worth::Harmless(i.into()), i)).collect();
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
