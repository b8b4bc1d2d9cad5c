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
use pgrx::GucSetting;

use super::pg::{ContendedRow, RowSighting, Standing, sleep, transaction};
use crate::pg::clock;
use crate::store::row_queues;

/// `pglockext.row_queue_patience`: the longest tick, in milliseconds.
pub static PATIENCE: GucSetting<i32> = GucSetting::<i32>::new(50);

/// Times are in microseconds from here on.
const SHORTEST_TICK: u64 = 1_000;
/// A stuck row is noticed within two ticks, so within a tenth of `deadlock_timeout`.
const TICKS_PER_DEADLOCK_TIMEOUT: u64 = 20;
/// A sleeper gives up on a turn that has lasted this part of its `lock_timeout`.
const PARTS_OF_LOCK_TIMEOUT: u64 = 10;

struct Sleeper {
    arrived: u64,
    tick: u64,
    lock_timeout: Option<u64>,
    sighting: RowSighting,
    /// When the row was first seen as in `sighting`.
    first_sighted: u64,
    last_sighted: u64,
}

/// Returns when this backend no longer waits in the queue. `sighting` is from just before it joined.
pub fn for_turn(key: QueueKey, row: &ContendedRow, sighting: RowSighting) {
    let mut sleeper = Sleeper::new(sighting);
    while let Some(queue) = row_queues::waits_in().and_then(row_queues::status) {
        let now = clock::monotonic_micros();
        let give_up = sleeper.time_to_give_up(queue);
        if now >= give_up {
            row_queues::leave(key);
        } else if now >= sleeper.time_to_look(queue) {
            sleeper.look(key, row, queue, now);
        } else {
            sleep::sleep(row, sleeper.time_to_wake(queue, now).min(give_up) - now);
        }
    }
}

impl Sleeper {
    fn new(sighting: RowSighting) -> Self {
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

    fn look(&mut self, key: QueueKey, row: &ContendedRow, queue: QueueStatus, now: u64) {
        let sighting = row.look_again(self.sighting);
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
            for _ in 0..=queue.waiting {
                if !row_queues::advance(key) {
                    break;
                }
            }
        }
    }

    fn may_await_commit(&self, now: u64) -> bool {
        now < self.first_sighted + sleep::deadlock_timeout()
            && matches!(self.sighting.standing, Standing::HeldBy(xid) if transaction::is_committing(xid))
    }
}
