//! What a backend says about its own waits and the waits behind it. Only it writes these words, and
//! each stands alone, so nothing is locked.

use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::Relaxed};

use zerocopy::FromZeros;

use super::slot;
use crate::pg::clock::Timestamp;
use crate::pg::process;
use crate::pg::wait_queues::Process;

#[derive(FromZeros)]
pub struct Manners {
    /// The start of the wait during which it lets others pass; 0 while it does not.
    pub yielding_wait: AtomicI64,
    /// Its waits set off nobody's `blocking_timeout`.
    pub is_exempt: AtomicBool,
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
        self.yielding_wait.store(0, Relaxed);
        self.is_exempt.store(false, Relaxed);
    }
}

/// Whether the wait that `process` began at `since` lets later requests pass.
pub fn is_yielding(process: Process, since: Timestamp) -> bool {
    since != 0 && Manners::of(process).is_some_and(|it| it.yielding_wait.load(Relaxed) == since)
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
