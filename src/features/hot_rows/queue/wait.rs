//! Sleeping until the turn comes, or until the queue is of no use.
//!
//! The lock manager does not see a sleeper, so it could neither time it out nor find a deadlock
//! through it. Both need a row that is stuck. So when a turn has lasted a *tick*, a sleeper looks
//! at the row:
//!
//! - If it has the same holder as a tick ago, the queue is dissolved and all wait as usual.
//!   A holder that is committing is part of no deadlock, and gets a whole `deadlock_timeout`:
//!   a slow disk is the worst moment to set a crowd loose.
//! - If it is changing hands outside the queue, the turn moves on by one. Dissolving the queue
//!   would add to that crowd, and the crowd would then keep the next queue from moving.
//!
//! In a long queue only a few keep this watch, so that it costs no more wake-ups per transaction
//! than a short one.

use pglockext_turns::{QueueKey, QueueStatus};

use super::super::settings::{self, PATIENCE};
use super::pg::{MaySleep, sleep, transaction};
use super::wanted::Wanted;
use crate::pg::clock;
use crate::store::row_queues;

/// Times are in microseconds.
const SHORTEST_TICK: u64 = 1_000;
/// A stuck row is noticed within two ticks, so within a tenth of `deadlock_timeout`.
const TICKS_PER_DEADLOCK_TIMEOUT: u64 = 20;
/// A sleeper gives up on a turn that has lasted this part of its `lock_timeout`.
const PARTS_OF_LOCK_TIMEOUT: u64 = 10;
/// By default, a sleeper is late if it runs more than 250 µs after it got the turn.
const PROMPT_WAKES_PER_TICK: u64 = 200;
/// It gets that long for each this many who wait. A crowd makes wake-ups late by itself, and those who
/// were let go for that would make the next one later still.
const CROWD: u32 = 40;
/// About what it costs to wake a waiter that finds the row taken.
const VAIN_WAKE: u64 = 16;
const MOST_RELEASED: u32 = 64;

struct Sleeper<R: Wanted> {
    arrived: u64,
    tick: u64,
    lock_timeout: Option<u64>,
    sighting: R::Sighting,
    /// When the row was first seen as in `sighting`.
    first_sighted: u64,
    last_sighted: u64,
}

/// Returns when this backend no longer waits in the queue. `sighting` is from just before it joined.
pub fn for_turn<R: Wanted>(frame: MaySleep, key: QueueKey, row: &R, sighting: R::Sighting) {
    let mut sleeper = Sleeper::<R>::new(sighting);
    while let Some(queue) = row_queues::waits_in().and_then(row_queues::status) {
        let now = clock::monotonic_micros();
        let give_up = sleeper.time_to_give_up(queue);
        if now >= give_up {
            row_queues::leave(key);
        } else if now >= sleeper.time_to_look(queue) {
            sleeper.look(key, row, queue, now);
        } else {
            sleep::sleep(frame, sleeper.time_to_wake(queue, now).min(give_up) - now);
        }
    }
    if let Some(queue) = row_queues::status(key).filter(|it| it.owner == row_queues::me()) {
        sleeper.make_up_for_lateness(key, row, queue);
    }
}

fn flushes_under_lock() -> bool {
    transaction::commits_synchronously() && !settings::releases_early()
}

/// Sends that many sleepers on, to wait as usual.
fn release(key: QueueKey, count: u32) {
    for _ in 0..count {
        if !row_queues::advance(key) {
            break;
        }
    }
}

impl<R: Wanted> Sleeper<R> {
    fn new(sighting: R::Sighting) -> Self {
        let now = clock::monotonic_micros();
        let tick = (sleep::deadlock_timeout() / TICKS_PER_DEADLOCK_TIMEOUT)
            .min(PATIENCE.get() as u64 * 1_000)
            .max(SHORTEST_TICK);
        let lock_timeout = sleep::lock_timeout();
        Self { arrived: now, tick, lock_timeout, sighting, first_sighted: now, last_sighted: now }
    }

    /// Leaving starts the real `lock_timeout`, so that it comes a little late and never early.
    fn time_to_give_up(&self, queue: QueueStatus) -> u64 {
        self.lock_timeout.map_or(u64::MAX, |timeout| {
            (queue.since.max(self.arrived) + timeout / PARTS_OF_LOCK_TIMEOUT)
                .min(self.arrived + timeout)
        })
    }

    fn time_to_look(&self, queue: QueueStatus) -> u64 {
        queue.since.max(self.last_sighted) + self.tick
    }

    fn time_to_wake(&self, queue: QueueStatus, now: u64) -> u64 {
        if row_queues::keeps_watch() {
            self.time_to_look(queue)
        } else {
            // In case the watchers have been stopped, or have longer ticks.
            now + self.tick * TICKS_PER_DEADLOCK_TIMEOUT
        }
    }

    fn look(&mut self, key: QueueKey, row: &R, queue: QueueStatus, now: u64) {
        let sighting = row.look_again(self.sighting, queue);
        let was_in_this_turn = self.last_sighted >= queue.since;
        self.last_sighted = now;
        if sighting != self.sighting {
            (self.sighting, self.first_sighted) = (sighting, now);
            // An older sighting says nothing about this turn, and each watcher would restart it.
            if was_in_this_turn {
                row_queues::advance(key);
                self.last_sighted = clock::monotonic_micros();
            }
        } else if !self.may_await_commit(now) {
            release(key, queue.waiting + 1);
        }
    }

    /// Where other work has the cores, one sleeper can wait long for one, while of a crowd somebody
    /// soon runs. So who wakes late to an idle row lets others go, as many as could have tried by then.
    /// A row that is not held through a flush has no need: running newcomers keep it busy.
    fn make_up_for_lateness(&self, key: QueueKey, row: &R, queue: QueueStatus) {
        let late = clock::monotonic_micros().saturating_sub(queue.since);
        let prompt = self.tick / PROMPT_WAKES_PER_TICK * u64::from(queue.waiting / CROWD).max(1);
        let is_idle =
            || R::holder(row.look_again(self.sighting, queue)).is_none_or(transaction::is_own);
        if late > prompt && flushes_under_lock() && is_idle() {
            release(key, (late / VAIN_WAKE).min(MOST_RELEASED.min(queue.waiting).into()) as u32);
        }
    }

    fn may_await_commit(&self, now: u64) -> bool {
        now < self.first_sighted + sleep::deadlock_timeout()
            && R::holder(self.sighting).is_some_and(transaction::is_committing)
    }
}
