//! What this backend's held locks tell without the hook.

use pglockext_core::Oid;
use pglockext_core::counters::Path;
use pglockext_core::fastpath::{SLOTS_PER_GROUP, group_of};
use pglockext_core::tag::{LockMode, LockTag};

use crate::pg::own_locks::OwnLock;
use crate::pg::{fastpath_state, process};

/// Finds a lock in a list from [`crate::pg::own_locks::all`].
pub fn find(locks: &[OwnLock], tag: LockTag, mode: LockMode) -> Option<&OwnLock> {
    locks.get(locks.binary_search_by_key(&(tag, mode), |lock| (lock.tag, lock.mode)).ok()?)
}

/// How many more times `lock` is held than it was in `before`.
pub fn times_taken_since(before: &[OwnLock], lock: &OwnLock) -> i64 {
    lock.count - find(before, lock.tag, lock.mode).map_or(0, |earlier| earlier.count)
}

/// The fast-path group of a lock of this backend, if it is eligible.
pub fn group(tag: &LockTag, mode: LockMode) -> Option<u32> {
    let is_eligible = tag.is_fastpath_eligible(mode, process::database());
    is_eligible.then(|| group_of(tag.field2, process::fastpath_groups()))
}

/// The slots that this backend has taken in each group.
pub struct Slots(Vec<usize>);

impl Slots {
    pub fn new(locks: &[OwnLock]) -> Self {
        let mut relids: Vec<Oid> =
            locks.iter().filter(|lock| lock.fastpath).map(|lock| lock.tag.field2).collect();
        relids.dedup();
        let mut used = vec![0; process::fastpath_groups() as usize];
        for relid in relids {
            used[group_of(relid, process::fastpath_groups()) as usize] += 1;
        }
        Self(used)
    }

    pub fn by_group(&self) -> &[usize] {
        &self.0
    }

    /// Whether a lock missed is known exactly. Why it did is judged from how things stand now.
    pub fn path(&self, lock: &OwnLock) -> Path {
        let Some(group) = group(&lock.tag, lock.mode) else { return Path::Ineligible };
        let is_raised =
            || fastpath_state::strong_count(fastpath_state::counter_of(&lock.tag)) != Some(0);
        if lock.fastpath {
            Path::Fastpath
        } else if self.0[group as usize] >= SLOTS_PER_GROUP {
            Path::GroupFull
        } else if !lock.meets_strong_lock && is_raised() {
            Path::Collision
        } else {
            Path::StrongLock
        }
    }
}
