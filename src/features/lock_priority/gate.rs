//! When a low-priority waiter lets others pass.
//!
//! While its gate is *closed* it waits as any other, so that short transactions drain. If a holder
//! outlasts the budget, the gate *opens*. It closes again once that holder has gone.
//! All of this runs in the signal handler. Times are in microseconds.

use std::cell::RefCell;
use std::sync::atomic::Ordering::Relaxed;

use pglockext_core::tag::{LockMode, LockType};

use super::pg::{self, Hindrance, HindranceId, Sleep, TendedQueue};
use super::setting;
use crate::capture;
use crate::pg::clock::{self, Timestamp};
use crate::pg::local::Local;
use crate::pg::own_locks;
use crate::store::blocking::{self, Manners};
use crate::store::wakeups;

const TICK: u64 = 5_000;
/// An open gate stays open for at least this many budgets.
const OPEN_BUDGETS: u64 = 10;
/// Any more holders at the first opening count as having passed.
const EARLIER_HOLDERS: usize = 32;
const DEADLOCK_CHECK_INTERVAL: u64 = 20_000;
/// After `deadlock_timeout`, the server's own eviction of autovacuum gets this long to work.
const EVICTION_DELAY: u64 = 100_000;

#[derive(Clone, Copy)]
enum Phase {
    Closed { until: u64 },
    Open { at_least_until: u64, outlasted_by: Option<HindranceId> },
}

struct Gate {
    /// The start of the wait that it belongs to.
    wait: Timestamp,
    phase: Phase,
    /// Those who were in the way when it first opened; `None` before that.
    earlier: Option<[Option<HindranceId>; EARLIER_HOLDERS]>,
    next_deadlock_check: u64,
    evicted: Option<HindranceId>,
}

static GATE: Local<RefCell<Option<Gate>>> = Local::new(RefCell::new(None));

pub fn tick() -> u64 {
    TICK.min(setting::budget())
}

/// Returns when to call it again; `None` if the wait goes on as an ordinary one.
pub fn tend(sleep: &Sleep, own: &Manners) -> Option<u64> {
    let mut place = GATE.try_borrow_mut().ok()?;
    if place.as_ref().is_none_or(|gate| gate.wait != sleep.since()) {
        *place = (!holds_blocking_lock()).then(|| Gate::new(sleep.since()));
        own.is_low.store(place.is_some(), Relaxed);
    }
    Some(place.as_mut()?.tend(sleep, own))
}

/// One who passed could then wait for that lock, and so meet a deadlock that a queue would have
/// spared it.
fn holds_blocking_lock() -> bool {
    let mut holds = false;
    let is_known = own_locks::for_each(|lock| {
        let relation = lock.tag.relation_key().filter(|_| lock.tag.is(LockType::Relation));
        holds |= lock.mode.bit() & LockMode::STRONG != 0
            && relation.is_some_and(|(dbid, relid)| !capture::is_private(dbid, relid));
    });
    holds || is_known.is_none()
}

impl Gate {
    fn new(wait: Timestamp) -> Self {
        let budget_left = setting::budget().saturating_sub(clock::elapsed(wait, clock::now()));
        let phase = Phase::Closed { until: clock::monotonic_micros() + budget_left };
        Self { wait, phase, earlier: None, next_deadlock_check: 0, evicted: None }
    }

    fn tend(&mut self, sleep: &Sleep, own: &Manners) -> u64 {
        let Some(mut queue) = sleep.queue() else { return tick() };
        let now = clock::monotonic_micros();
        self.turn(&mut queue, now);
        let is_open = matches!(self.phase, Phase::Open { .. });
        own.yielding_wait.store(if is_open { self.wait } else { 0 }, Relaxed);
        let may_be_deadlocked = self.earlier.is_some() && self.watch_passers(&queue, now);
        if queue.serve(blocking::is_yielding) {
            wakeups::stamp_release(queue.hashcode());
        }
        drop(queue);
        if may_be_deadlocked {
            sleep.fail_if_deadlocked();
            // The check holds every partition, and takes longer the more there are that wait.
            let cost = clock::monotonic_micros() - now;
            self.next_deadlock_check = now + deadlock_check_interval().max(20 * cost);
        }
        match self.phase {
            Phase::Closed { until } => tick().min(until.saturating_sub(clock::monotonic_micros())),
            Phase::Open { .. } => tick(),
        }
    }

    fn turn(&mut self, queue: &mut TendedQueue<'_>, now: u64) {
        match self.phase {
            Phase::Closed { until } if now >= until => {
                self.earlier.get_or_insert_with(|| {
                    // An upgrader gives up the server's instant check, so it must make its own for all.
                    let is_upgrade = queue.hide_held_modes();
                    let mut holders = queue.hindrances().filter(|_| !is_upgrade);
                    std::array::from_fn(|_| Some(holders.next()?.id))
                });
                self.phase = Phase::Open {
                    at_least_until: now + OPEN_BUDGETS * setting::budget(),
                    // Those who pass come after it, so the first is soon the one that stays longest.
                    outlasted_by: queue.hindrances().next().map(|it| it.id),
                };
            }
            Phase::Open { at_least_until, outlasted_by }
                if now >= at_least_until
                    && !queue.hindrances().any(|it| Some(it.id) == outlasted_by) =>
            {
                self.phase = Phase::Closed { until: now + setting::budget() };
            }
            _ => {}
        }
    }

    /// The server looks for autovacuum and for a deadlock once in a wait, and so misses those who
    /// pass later. Returns whether to look for a deadlock now.
    fn watch_passers(&mut self, queue: &TendedQueue<'_>, now: u64) -> bool {
        let (wall_clock, earlier) = (clock::now(), self.earlier.as_ref());
        let age = |since| clock::elapsed(since, wall_clock);
        let is_stuck = |it: &Hindrance| {
            it.waits_since.is_some_and(|since| age(since) >= deadlock_check_interval())
                && earlier.is_some_and(|earlier| !earlier.contains(&Some(it.id)))
        };
        if age(self.wait) >= pg::deadlock_timeout() + EVICTION_DELAY {
            self.evicted = queue.evict_autovacuum(self.evicted).or(self.evicted);
        }
        now >= self.next_deadlock_check && queue.hindrances().any(|it| is_stuck(&it))
    }
}

/// Well within `deadlock_timeout`, after which the one who passed would find the deadlock, and lose.
fn deadlock_check_interval() -> u64 {
    DEADLOCK_CHECK_INTERVAL.min(pg::deadlock_timeout() / 4)
}
