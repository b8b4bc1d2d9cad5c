//! The background worker that watches waits while they last. It is in no database and runs no
//! transaction, so nothing that it watches can hold it up.
//!
//! Each tick it *looks* at who is active and who sleeps, which takes no lock. If anybody sleeps, it
//! *samples*: it copies the wait queues and hands them to each [`Consumer`]. While all waits are young, most samples
//! are left out, since each holds the lock manager's partitions for a moment.

mod backlog;
pub mod causes;
mod consumer;
mod pages;
pub mod picture;
mod spent;
mod timekeeper;

use std::time::Duration;

use pglockext_history::pile_ups::Sample;
use rustc_hash::FxHashSet;

pub use consumer::{Consumer, Tick, add_consumer};
pub use spent::{Renamed, Spent};

use crate::pg::clock::{self, Timestamp};
use crate::pg::sleepers::{self, Sleeper};
use crate::pg::worker::{self, Database, Launch, Lifetime, Worker, worker_main};
use crate::pg::{latch, process};
use crate::store::history::{log, settings};
use crate::store::{row_queues, wakeups};
use picture::Picture;
use timekeeper::Timekeeper;

/// While all waits are young, one tick in this many is a sample.
pub const TICKS_PER_SAMPLE: u64 = 4;
/// A latch's timeout is rounded down to whole milliseconds.
const MILLISECOND: u64 = 1000;

pub fn register() {
    let (name, symbol) = ("pglockext sampler", "pglockext_sampler");
    Worker::start(&Launch { kind: name, name, symbol, argument: 0, lifetime: Lifetime::Server });
}

/// Has it patrol now, if it is running.
pub fn wake() {
    let sampler = process::running().find(|&(_, pid)| Some(pid) == log::sampler_pid());
    sampler.inspect(|&(number, _)| latch::wake(number));
}

worker_main!(pglockext_sampler, main);

fn main(_: u64) {
    worker::listen_for_reloads();
    worker::defer_termination();
    // This lists the worker in pg_stat_activity, where pg_terminate_backend() can find it.
    worker::connect(&Database::None, None, false);
    worker::at_exit(|| log::set_sampler_pid(None));
    let (mut sampler, mut scratch) = (Sampler::new(), worker::Scratch::create());
    log::set_sampler_pid(Some(process::pid()));
    while !worker::termination_requested() {
        worker::reload_if_asked();
        let pause = scratch.during(|| sampler.step());
        latch::nap(Duration::from_micros(pause));
    }
    worker::exit_to_restart();
}

struct Sampler {
    consumers: Vec<Box<dyn Consumer>>,
    timekeeper: Timekeeper,
    /// The `PGPROC` numbers of those who slept at the last look.
    asleep: FxHashSet<usize>,
    looked_at: Timestamp,
    /// The start of the oldest wait at the last look.
    horizon: Timestamp,
    /// The time for which the next sample will stand.
    unsampled: u64,
    /// How many more ticks may go without a sample.
    may_skip: u64,
    was_early: bool,
    /// When the next tick is due, by the monotonic clock, and the interval from which that follows.
    next_tick: (u64, u64),
}

impl Sampler {
    fn new() -> Self {
        let now = clock::now();
        Self {
            consumers: consumer::make_all(),
            timekeeper: Timekeeper::default(),
            asleep: FxHashSet::default(),
            looked_at: now,
            horizon: now,
            unsampled: 0,
            may_skip: 0,
            was_early: false,
            next_tick: (0, 0),
        }
    }

    /// Returns how long to sleep, in microseconds.
    fn step(&mut self) -> u64 {
        let start = clock::monotonic_micros();
        let patrol = self.consumers.iter_mut().filter_map(|consumer| consumer.patrol()).min();
        let ((due, interval), wanted) = (self.next_tick, settings::sample_interval());
        if start + MILLISECOND > due || interval != wanted {
            let pause = self.tick();
            self.next_tick = (clock::monotonic_micros() + pause, wanted);
        }
        let next = patrol.map_or(u64::MAX, |pause| start + pause + MILLISECOND);
        next.min(self.next_tick.0).saturating_sub(clock::monotonic_micros()).max(MILLISECOND)
    }

    /// Returns the time until the next tick.
    fn tick(&mut self) -> u64 {
        let (at, interval, min_wait) =
            (clock::now(), settings::sample_interval(), settings::min_wait());
        let sleepers = self.look(at);
        let queued: Vec<_> = row_queues::queued().collect();
        let starts = sleepers.iter().map(|it| it.since).chain(queued.iter().map(|it| it.since));
        let oldest = starts.map(|since| if since == 0 { at } else { since }).min();
        let age = oldest.map(|oldest| clock::elapsed(oldest, at));
        // After a stall, waits that began during it say little about the rest of it.
        let credible = age.unwrap_or(0).max(TICKS_PER_SAMPLE * interval);
        let span = clock::elapsed(self.looked_at, at).min(credible);
        let harvest = self.timekeeper.look(at, span, &queued);
        for consumer in &mut self.consumers {
            consumer.spent(&harvest.spent);
            consumer.renamed(&harvest.renamed);
        }
        self.unsampled += span;
        let sample = Sample { at, weight: self.unsampled, min_wait, horizon: self.horizon };
        (self.looked_at, self.horizon) = (at, oldest.unwrap_or(at));

        // A wait that is younger than this will meet another tick before it can enter the history.
        let young = min_wait.saturating_sub(interval) / 4;
        let all_young = age.is_some_and(|age| age < young);
        if !all_young || self.may_skip == 0 {
            self.sample(&sample, &sleepers, oldest.is_some());
        }
        self.may_skip = self.may_skip.saturating_sub(1);
        let tick = Tick { at, span, waiting: sleepers.len() + queued.len() };
        self.consumers.iter_mut().for_each(|consumer| consumer.tick(&tick));
        self.pause(&sample, interval)
    }

    fn look(&mut self, before: Timestamp) -> Vec<Sleeper> {
        let sleepers = sleepers::sleepers();
        let asleep: FxHashSet<_> = sleepers.iter().map(|it| it.process.proc).collect();
        let after = clock::now();
        asleep.iter().for_each(|&proc| wakeups::saw_asleep(proc, before));
        self.asleep.difference(&asleep).for_each(|&proc| wakeups::saw_awake(proc, after));
        self.asleep = asleep;
        sleepers
    }

    fn sample(&mut self, sample: &Sample, sleepers: &[Sleeper], anyone_waits: bool) {
        let picture = anyone_waits.then(|| {
            log::count_sample();
            Picture::take()
        });
        let picture = picture.unwrap_or_default();
        self.consumers.iter_mut().for_each(|consumer| consumer.sample(sample, &picture, sleepers));
        self.unsampled = 0;
        if !picture.waiters.is_empty() {
            self.may_skip = TICKS_PER_SAMPLE;
        }
    }

    /// Wakes early, though never twice in a row, for a consumer that asks.
    fn pause(&mut self, sample: &Sample, interval: u64) -> u64 {
        let now = clock::now();
        // However slow a sample is, a pause follows.
        let regular = interval.saturating_sub(clock::elapsed(sample.at, now)).max(interval / 2);
        let deadline = self.consumers.iter().filter_map(|consumer| consumer.deadline(sample)).min();
        let deadline = deadline.filter(|_| !self.was_early);
        let early = deadline.map(|at| clock::elapsed(now, at).saturating_add(MILLISECOND));
        let early = early.filter(|&early| early < regular);
        self.was_early = early.is_some();
        early.unwrap_or(regular).max(MILLISECOND)
    }
}
