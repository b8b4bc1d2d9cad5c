//! The evidence of when a sleeping backend woke.

use zerocopy::FromZeros;

use crate::Timestamp;
use crate::atomic::{AtomicI64, AtomicU32, Ordering::Relaxed};

/// When a lock with waiters was last released. Any process may write it, so the time can be that
/// of another lock; [`SleepSighting::granted_at`] bounds the error.
#[derive(FromZeros)]
pub struct Stamp {
    hashcode: AtomicU32,
    released_at: AtomicI64,
}

impl Stamp {
    pub fn set(&self, hashcode: u32, now: Timestamp) {
        self.hashcode.store(hashcode, Relaxed);
        self.released_at.store(now, Relaxed);
    }

    pub fn get(&self, hashcode: u32) -> Option<Timestamp> {
        (self.hashcode.load(Relaxed) == hashcode).then(|| self.released_at.load(Relaxed))
    }
}

/// When the sampler last saw a backend asleep, and first saw it awake.
#[derive(FromZeros)]
pub struct SleepSighting {
    asleep_at: AtomicI64,
    awake_at: AtomicI64,
}

impl SleepSighting {
    pub fn saw_asleep(&self, at: Timestamp) {
        self.asleep_at.store(at, Relaxed);
    }

    pub fn saw_awake(&self, at: Timestamp) {
        self.awake_at.store(at, Relaxed);
    }

    /// When the backend, asleep since `start`, was granted its lock: at `released` if that agrees
    /// with what the sampler saw, and otherwise as late as it can have been.
    pub fn granted_at(
        &self,
        released: Option<Timestamp>,
        start: Timestamp,
        now: Timestamp,
    ) -> Timestamp {
        let (asleep, awake) = (self.asleep_at.load(Relaxed), self.awake_at.load(Relaxed));
        let latest = if start <= asleep && asleep <= awake { awake.min(now) } else { now };
        released.filter(|at| (start.max(asleep)..=latest).contains(at)).unwrap_or(latest)
    }
}
