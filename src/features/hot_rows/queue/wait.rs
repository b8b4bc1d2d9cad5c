//! Sleeping until the turn comes, or until the queue is of no use.
//!
//! The lock manager does not see a sleeper, so it could neither time it out nor find a deadlock
//! through it. Both need a row that is stuck. So when a turn has lasted a *tick*, a sleeper looks
//! at the row:
//!
//! - If it has the same holder as a tick ago, the queue is dissolved and all wait as usual.
//!   A holder that is committing is part of no deadlock, and gets a whole `deadlock_timeout`:
//!   a slow disk is the worst moment to set a crowd loose. So does one that is getting ahead in
//!   another row's queue.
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
/// If the one with the turn waits in a crowd, the next joins it only after the row has changed hands this
/// often. Otherwise the queue would feed the crowd as fast as that drains, and it would never go.
const CHANGES_IN_CROWD: u32 = 8;
/// A newcomer *stirs*: it wakes this often, for so many turns and at most so long. On busy cores the
/// kernel lets a flush go on only at its next tick, unless some wake-up makes it choose sooner.
const STIR_INTERVAL: u64 = 1_000;
const STIRRED_TURNS: u32 = 4;
const LONGEST_STIRRING: u64 = 16_000;

struct Sleeper<R: Wanted> {
    arrived: u64,
    /// The count of turns at its arrival.
    first_turn: u32,
    tick: u64,
    lock_timeout: Option<u64>,
    sighting: R::Sighting,
    /// When the row was first seen as in `sighting`.
    first_sighted: u64,
    last_sighted: u64,
    /// How often the row was seen to change hands during this turn.
    changes: u32,
}

/// Returns when this backend no longer waits in the queue. `sighting` is from just before it joined.
pub fn for_turn<R: Wanted>(frame: MaySleep, key: QueueKey, row: &R, sighting: R::Sighting) {
    let mut sleeper = Sleeper::<R>::new(sighting, row_queues::status(key).map_or(0, |it| it.turns));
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
}

fn flushes_under_lock() -> bool {
    transaction::commits_synchronously() && !settings::releases_early()
}

/// Sends the sleepers on, to wait as usual.
fn dissolve(key: QueueKey, queue: QueueStatus) {
    for _ in 0..=queue.waiting {
        if !row_queues::advance(key) {
            break;
        }
    }
}

impl<R: Wanted> Sleeper<R> {
    fn new(sighting: R::Sighting, first_turn: u32) -> Self {
        let now = clock::monotonic_micros();
        let tick = (sleep::deadlock_timeout() / TICKS_PER_DEADLOCK_TIMEOUT)
            .min(PATIENCE.get() as u64 * 1_000)
            .max(SHORTEST_TICK);
        let lock_timeout = sleep::lock_timeout();
        Self {
            arrived: now,
            first_turn,
            tick,
            lock_timeout,
            sighting,
            first_sighted: now,
            last_sighted: now,
            changes: 0,
        }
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
        let is_new = queue.turns.wrapping_sub(self.first_turn) < STIRRED_TURNS
            && now < self.arrived + LONGEST_STIRRING;
        if is_new && flushes_under_lock() {
            now + STIR_INTERVAL
        } else if row_queues::keeps_watch() {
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
            self.changes = if was_in_this_turn { self.changes + 1 } else { 0 };
            let is_in_crowd = transaction::waits_for_row(queue.owner as usize);
            if self.changes >= if is_in_crowd { CHANGES_IN_CROWD } else { 1 } {
                row_queues::advance(key);
                self.changes = 0;
                self.last_sighted = clock::monotonic_micros();
            }
        } else if !self.may_await_holder(now) {
            dissolve(key, queue);
        }
    }

    fn may_await_holder(&self, now: u64) -> bool {
        let gets_ahead = |xid| {
            let progress = transaction::unblocked_member(xid).and_then(row_queues::last_progress);
            progress.is_some_and(|at| now < at + self.tick)
        };
        now < self.first_sighted + sleep::deadlock_timeout()
            && R::holder(self.sighting)
                .is_some_and(|it| transaction::is_committing(it) || gets_ahead(it))
    }
}
