//! Who last let go of a lock that others waited for.

use pglockext_core::tag::{LockMode, LockTag};
use zerocopy::FromZeros;

use crate::Timestamp;
use crate::atomic::{AtomicI64, AtomicU64, Ordering::*};

const MODE_BITS: u32 = 0xF;

/// Any process may write it. Locks with the same hash share one.
#[derive(FromZeros)]
pub struct LastRelease {
    /// The pid, and below it the tag's hash with the mode in its lowest bits.
    what: AtomicU64,
    at: AtomicI64,
}

impl LastRelease {
    pub fn of(all: &[Self], tag: LockTag) -> Option<&Self> {
        all.get((tag.hash_with(0) as usize).checked_rem(all.len())?)
    }

    pub fn note(&self, tag: LockTag, mode: LockMode, pid: i32, now: Timestamp) {
        let lock = tag.hash_with(0) & !MODE_BITS | mode as u32;
        self.what.store(u64::from(pid.unsigned_abs()) << 32 | u64::from(lock), Relaxed);
        self.at.store(now, Release);
    }

    /// The pid that ended a wait for `wanted` which began at `start`.
    pub fn ender(&self, tag: LockTag, wanted: LockMode, start: Timestamp) -> Option<i32> {
        // The time first: a new time must not vouch for the pid of an older release.
        let (at, what) = (self.at.load(Acquire), self.what.load(Relaxed));
        let held = LockMode::from_raw((what as u32 & MODE_BITS) as i32)?;
        let is_same_lock = (what as u32 ^ tag.hash_with(0)) & !MODE_BITS == 0;
        (is_same_lock && wanted.conflicts_with(held) && at >= start).then_some((what >> 32) as i32)
    }
}
