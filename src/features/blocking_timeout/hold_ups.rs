//! Who is in whose way, among the sessions that have a timeout.

use std::sync::atomic::Ordering::Relaxed;

use pglockext_core::tag::{LockMode, LockTag, LockType};

use crate::pg::wait_queues::{ProcHolder, ProcWaiter, Process, WaitQueues};
use crate::store::blocking::{self, Manners};

/// A blocker on one lock, with the one that has waited longest behind it there.
#[derive(Clone, Copy)]
pub struct HoldUp {
    pub blocker: Process,
    /// Its timeout, in microseconds.
    pub timeout: u64,
    pub tag: LockTag,
    /// See `Proof::hold`.
    pub hold: usize,
    pub waiter: ProcWaiter,
}

/// For each mode, the two longest waiters: the first may be the blocker's own.
#[derive(Default)]
struct LongestWaits([[Option<ProcWaiter>; 2]; LockMode::AccessExclusive as usize + 1]);

impl LongestWaits {
    fn add(&mut self, waiter: ProcWaiter) {
        let mut moving = waiter;
        for place in &mut self.0[waiter.mode as usize] {
            match place {
                Some(kept) if kept.since <= moving.since => {}
                Some(kept) => std::mem::swap(kept, &mut moving),
                None => return *place = Some(moving),
            }
        }
    }

    fn behind(&self, blocker: Process, modes: u32) -> Option<ProcWaiter> {
        let waiters = self.0.iter().flatten().flatten();
        let blocked = waiters.filter(|it| it.leader != blocker && it.mode.conflicts() & modes != 0);
        blocked.min_by_key(|it| it.since).copied()
    }
}

pub fn find(queues: &WaitQueues) -> Vec<HoldUp> {
    let mut found = Vec::new();
    // A tuple lock only marks the first in line for a row that somebody else has locked.
    for lock in queues.locks.iter().filter(|lock| !lock.tag.is(LockType::Tuple)) {
        let mut longest = LongestWaits::default();
        let mut consider = |longest: &LongestWaits, it: ProcHolder| {
            let timeout = Manners::of(it.leader).map_or(0, |manners| manners.timeout.load(Relaxed));
            let waiter = (timeout > 0).then(|| longest.behind(it.leader, it.modes)).flatten();
            found.extend(waiter.map(|waiter| HoldUp {
                blocker: it.leader,
                timeout: u64::from(timeout) * 1000,
                tag: lock.tag,
                hold: it.address,
                waiter,
            }));
        };
        for &waiter in queues.waiters[lock.waiters.clone()].iter().rev() {
            if !blocking::is_yielding(waiter.process, waiter.since) {
                let (leader, modes) = (waiter.leader, waiter.mode.bit());
                consider(&longest, ProcHolder { leader, modes, address: 0 });
            }
            let is_exempt = Manners::of(waiter.leader).is_some_and(|it| it.is_exempt.load(Relaxed));
            if waiter.since != 0 && !is_exempt {
                longest.add(waiter);
            }
        }
        queues.holders[lock.holders.clone()].iter().for_each(|&it| consider(&longest, it));
    }
    found
}
