//! Predicts which locks PostgreSQL 18 would keep in fast-path slots, at each size.

use std::collections::{HashMap, HashSet};

use crate::Oid;
use crate::fastpath::{MAX_GROUPS, SLOTS_PER_GROUP, group_of, groups_for};
use crate::tag::LockMode;

/// What a backend does to a relation, in a mode that is eligible for the fast path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FitStep {
    Lock(Oid, LockMode),
    Unlock(Oid, LockMode),
}

/// The outcome at one value of `max_locks_per_transaction`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fit {
    pub max_locks_per_transaction: u32,
    pub slots: usize,
    pub relations: usize,
    /// Relations with a lock that goes to the shared table.
    pub overflowed: usize,
    /// The most relations that are locked at one time in one group.
    pub fullest_group: usize,
}

/// The values of `max_locks_per_transaction` at which the number of groups doubles.
pub fn sizes() -> impl Iterator<Item = u32> {
    (0..=MAX_GROUPS.ilog2()).map(|doublings| (SLOTS_PER_GROUP as u32) << doublings)
}

/// The steps that lock each of these relations once.
pub fn locking(relids: impl IntoIterator<Item = Oid>) -> Vec<FitStep> {
    relids.into_iter().map(|relid| FitStep::Lock(relid, LockMode::AccessShare)).collect()
}

/// The smallest size at which all these relations get a slot, if there is one.
pub fn smallest_fit(relids: impl IntoIterator<Item = Oid>) -> Option<Fit> {
    let steps = locking(relids);
    sizes().map(|size| predict(&steps, size)).find(|fit| fit.overflowed == 0)
}

/// The smallest size above `slots` at which a transaction gets all these locks by the fast path.
/// A backend runs this on thousands of locks, so it does less than [`predict`].
pub fn size_for(locks: &[(u32, LockMode)], slots: u32) -> Option<u32> {
    let mut locks = locks.to_vec();
    locks.sort_unstable();
    locks.dedup();
    let mut last = None;
    let is_first = |(relid, mode)| (mode, relid, last.replace(relid) != Some(relid));
    let mut steps: Vec<_> = locks.into_iter().map(is_first).collect();
    // Second modes come last, where a full group refuses them.
    steps.sort_by_key(|&(mode, ..)| mode);
    sizes().filter(|&size| size > slots).find(|&size| {
        let groups = groups_for(size);
        let mut used = vec![0; groups as usize];
        steps.iter().all(|&(_, relid, is_first)| {
            let used = &mut used[group_of(relid, groups) as usize];
            std::mem::replace(used, *used + usize::from(is_first)) < SLOTS_PER_GROUP
        })
    })
}

/// The modes in which a relation is held, as `LOCKMASK`s.
#[derive(Clone, Copy, Default)]
struct Held {
    in_slot: u32,
    in_table: u32,
}

/// Replays `steps` in a backend that holds nothing else and meets no strong lock.
pub fn predict(steps: &[FitStep], max_locks_per_transaction: u32) -> Fit {
    let groups = groups_for(max_locks_per_transaction);
    let (mut used, mut wanted) = (vec![0; groups as usize], vec![0; groups as usize]);
    let mut relations: HashMap<u32, Held> = HashMap::new();
    let (mut overflowed, mut fullest_group) = (HashSet::new(), 0);
    for &step in steps {
        let (FitStep::Lock(relid, mode) | FitStep::Unlock(relid, mode)) = step;
        let group = group_of(relid, groups) as usize;
        let held = relations.entry(relid).or_default();
        used[group] -= usize::from(held.in_slot != 0);
        wanted[group] -= usize::from(held.in_slot | held.in_table != 0);
        match step {
            FitStep::Unlock(..) => {
                held.in_slot &= !mode.bit();
                held.in_table &= !mode.bit();
            }
            FitStep::Lock(..) if (held.in_slot | held.in_table) & mode.bit() != 0 => {}
            // A full group refuses even a second mode on a relation that has a slot in it.
            FitStep::Lock(..) if used[group] + usize::from(held.in_slot != 0) < SLOTS_PER_GROUP => {
                held.in_slot |= mode.bit();
            }
            FitStep::Lock(..) => {
                held.in_table |= mode.bit();
                overflowed.insert(relid);
            }
        }
        used[group] += usize::from(held.in_slot != 0);
        wanted[group] += usize::from(held.in_slot | held.in_table != 0);
        fullest_group = fullest_group.max(wanted[group]);
    }
    Fit {
        max_locks_per_transaction,
        slots: groups as usize * SLOTS_PER_GROUP,
        relations: relations.len(),
        overflowed: overflowed.len(),
        fullest_group,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use LockMode::{AccessShare, RowExclusive};

    #[test]
    fn the_size_for_a_transaction_is_the_first_that_is_predicted_to_fit() {
        for (count, stride) in (0..140).flat_map(|count| [(count, 1), (count, 4), (count, 6)]) {
            let reads = (0..count).map(|n| (n * stride, AccessShare));
            let locks: Vec<_> =
                reads.chain((0..count % 3).map(|n| (n * stride, RowExclusive))).collect();
            let steps: Vec<_> =
                locks.iter().map(|&(relid, mode)| FitStep::Lock(relid, mode)).collect();
            let fits = |&size: &u32| size > 16 && predict(&steps, size).overflowed == 0;
            assert_eq!(size_for(&locks, 16), sizes().find(fits), "{count} at {stride}");
        }
    }

    #[test]
    fn sizes_run_from_one_group_to_the_most() {
        let sizes: Vec<u32> = sizes().collect();
        assert_eq!((sizes.len(), sizes[0], sizes[10]), (11, 16, 16384));
    }

    #[test]
    fn a_stride_of_four_uses_one_of_four_groups() {
        let relids = (0..24).map(|n| 16384 + 4 * n);
        let fit = predict(&locking(relids.clone()), 64);
        assert_eq!((fit.slots, fit.relations, fit.overflowed, fit.fullest_group), (64, 24, 8, 24));
        assert_eq!(smallest_fit(relids).map(|fit| fit.max_locks_per_transaction), Some(128));
    }

    #[test]
    fn some_sets_fit_no_size() {
        assert_eq!(smallest_fit((1..=17).map(|n| n * 1024)), None);
    }

    #[test]
    fn a_repeated_relation_counts_once() {
        let fit = predict(&locking((1..=16).chain(1..=16)), 16);
        assert_eq!((fit.relations, fit.overflowed), (16, 0));
    }

    #[test]
    fn a_second_mode_misses_only_once_the_group_is_full() {
        let with_second_mode_at = |position| {
            let mut steps = locking(1..=16);
            steps.insert(position, FitStep::Lock(1, RowExclusive));
            predict(&steps, 16).overflowed
        };
        assert_eq!([15, 16].map(with_second_mode_at), [0, 1]);
    }

    #[test]
    fn a_release_frees_its_slot() {
        let mut steps = locking(1..=16);
        steps.extend([FitStep::Unlock(3, AccessShare), FitStep::Lock(17, AccessShare)]);
        let fit = predict(&steps, 16);
        assert_eq!((fit.relations, fit.overflowed, fit.fullest_group), (17, 0, 16));
    }
}
