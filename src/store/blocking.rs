//! What a backend says about its own waits and the waits behind it. Only it writes these words, and
//! each stands alone, so nothing is locked.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicI64, AtomicU32};

use zerocopy::FromZeros;

use super::slot;
use crate::pg::clock::{self, Timestamp};
use crate::pg::process;
use crate::pg::wait_queues::Process;

#[derive(FromZeros)]
pub struct Manners {
    /// Whether its latest request for a relation has low priority.
    pub is_low: AtomicBool,
    /// The start of the wait during which it lets others pass; 0 while it does not.
    pub yielding_wait: AtomicI64,
    /// Its waits set off nobody's `blocking_timeout`.
    pub is_exempt: AtomicBool,
    /// Its `blocking_timeout` in milliseconds, if that applies to it.
    pub timeout: AtomicU32,
    pub only_logs: AtomicBool,
    /// The local ID of the latest transaction that has begun to commit, while it has a timeout.
    pub committing: AtomicU32,
    /// Whom that timeout last stopped here, and when. These outlast the process.
    stopped_pid: AtomicI32,
    stopped_at: AtomicI64,
}

impl Manners {
    /// `None` for a process without the hook.
    pub fn of(process: Process) -> Option<&'static Self> {
        let slot = slot::all().get(process.proc);
        slot.filter(|it| it.pid.load(Relaxed) == process.pid).map(|it| &it.manners)
    }

    pub fn own() -> Option<&'static Self> {
        Self::of(Process { proc: process::my_number()?, pid: process::pid() })
    }

    pub fn clear(&self) {
        self.begin_request(false);
        self.is_exempt.store(false, Relaxed);
        self.timeout.store(0, Relaxed);
        self.committing.store(0, Relaxed);
    }

    /// Nothing of an earlier wait may be taken for the next.
    pub fn begin_request(&self, is_low: bool) {
        self.yielding_wait.store(0, Relaxed);
        self.is_low.store(is_low, Relaxed);
    }

    pub fn note_stop(&self) {
        self.stopped_at.store(clock::now(), Relaxed);
        self.stopped_pid.store(process::pid(), Release);
    }
}

/// Whether a wait of `process` for a relation would have low priority.
pub fn is_low(process: Process) -> bool {
    Manners::of(process).is_some_and(|it| it.is_low.load(Relaxed))
}

/// Whether the wait that `process` began at `since` lets later requests pass.
pub fn is_yielding(process: Process, since: Timestamp) -> bool {
    since != 0 && Manners::of(process).is_some_and(|it| it.yielding_wait.load(Relaxed) == since)
}

/// When its `blocking_timeout` last cancelled or ended `process`.
pub fn stopped_at(process: Process) -> Option<Timestamp> {
    let manners = &slot::all().get(process.proc)?.manners;
    (manners.stopped_pid.load(Acquire) == process.pid).then(|| manners.stopped_at.load(Relaxed))
}

/// While it lives, this backend's waits set off nobody's `blocking_timeout`.
pub struct Exempt {
    was_exempt: bool,
}

impl Exempt {
    pub fn begin() -> Self {
        Self { was_exempt: Manners::own().is_some_and(|it| it.is_exempt.swap(true, Relaxed)) }
    }
}

impl Drop for Exempt {
    fn drop(&mut self) {
        Manners::own().inspect(|it| it.is_exempt.store(self.was_exempt, Relaxed));
    }
}
