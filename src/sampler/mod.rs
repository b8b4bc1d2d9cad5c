//! The background worker that watches waits while they last. It is in no database and runs no
//! transaction, so nothing that it watches can hold it up.
//!
//! Each tick it *looks* at who sleeps, which takes no lock. If anybody does, it *samples*: it copies
//! the wait queues and hands them to `waits` and `incidents`. While all waits are young, most samples
//! are left out, since each holds the lock manager's partitions for a moment.

pub mod causes;
pub mod picture;

use std::collections::HashSet;
use std::time::Duration;

use pglockext_history::pile_ups::Sample;

use crate::features::history::incidents::Incidents;
use crate::features::history::waits::Waits;
use crate::features::{load, row_queue};
use crate::pg::clock::{self, Timestamp};
use crate::pg::process;
use crate::pg::sleepers::{self as server, Sleeper};
use crate::pg::worker::{self, Database, worker_main};
use crate::store::history::{log, settings};
use crate::store::{self, lock_table, statements, wakeups};
use causes::CauseKeeper;
use picture::{Charge, Picture};

/// While all waits are young, one tick in this many is a sample.
const TICKS_PER_SAMPLE: u64 = 4;
/// A latch's timeout is rounded down to whole milliseconds.
const MILLISECOND: u64 = 1000;

pub fn register() {
    server::register("pglockext sampler", "pglockext_sampler");
}

worker_main!(pglockext_sampler, main);

fn main(_: u64) {
    server::listen_for_reloads();
    worker::defer_termination();
    // This lists the worker in pg_stat_activity, where pg_terminate_backend() can find it.
    worker::connect(&Database::None, None, false);
    worker::at_exit(|| log::set_sampler_pid(None));
    let (mut sampler, mut scratch) = (Sampler::new(), server::Scratch::create());
    log::set_sampler_pid(Some(process::pid()));
    while !worker::termination_requested() {
        server::reload_if_asked();
        let pause = scratch.during(|| {
            load::tend();
            sampler.tick()
        });
        worker::nap(Duration::from_micros(pause));
    }
    server::exit_to_restart();
}

struct Sampler {
    waits: Waits,
    incidents: Incidents,
    causes: CauseKeeper,
    counts_aged_at: Timestamp,
    /// The `PGPROC` numbers of those who slept at the last look.
    asleep: HashSet<usize>,
    looked_at: Timestamp,
    /// The start of the oldest wait at the last look.
    horizon: Timestamp,
    /// The time for which the next sample will stand.
    unsampled: u64,
    /// How many more ticks may go without a sample.
    may_skip: u64,
    /// For each waiter of the last sample, the statements that held it up.
    blamed: Vec<Charge>,
    was_early: bool,
}

impl Sampler {
    fn new() -> Self {
        let now = clock::now();
        Self {
            waits: Waits::default(),
            incidents: Incidents::resume(),
            causes: CauseKeeper::resume(),
            counts_aged_at: now,
            asleep: HashSet::new(),
            looked_at: now,
            horizon: now,
            unsampled: 0,
            may_skip: 0,
            blamed: Vec::new(),
            was_early: false,
        }
    }

    /// Returns how long to sleep, in microseconds.
    fn tick(&mut self) -> u64 {
        let (at, interval, min_wait) =
            (clock::now(), settings::sample_interval(), settings::min_wait());
        lock_table::note_peak();
        if clock::elapsed(self.counts_aged_at, at) >= crate::store::settings::advice_window() / 2 {
            self.counts_aged_at = at;
            store::age_counts();
        }
        let sleepers = self.look(at);
        let queued: Vec<_> = row_queue::queued().collect();
        let starts = sleepers.iter().map(|it| it.since).chain(queued.iter().map(|it| it.since));
        let oldest = starts.map(|since| if since == 0 { at } else { since }).min();
        let age = oldest.map(|oldest| clock::elapsed(oldest, at));
        // After a stall, waits that began during it say little about the rest of it.
        let credible = age.unwrap_or(0).max(TICKS_PER_SAMPLE * interval);
        let span = clock::elapsed(self.looked_at, at).min(credible);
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
        self.charge(span, sleepers.len() + queued.len());
        self.pause(&sample, interval)
    }

    fn look(&mut self, before: Timestamp) -> Vec<Sleeper> {
        let sleepers = server::sleepers();
        let asleep: HashSet<_> = sleepers.iter().map(|it| it.process.proc).collect();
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
        let pile_ups = self.incidents.observe(sample, &picture);
        let blamed = self.waits.observe(sample, &picture, &pile_ups, sleepers);
        self.incidents.publish();
        self.causes.observe(sample, &picture, &pile_ups);
        self.unsampled = 0;
        if !blamed.is_empty() {
            (self.blamed, self.may_skip) = (blamed, TICKS_PER_SAMPLE);
        }
    }

    /// Shares out the time of those who wait now as the last sample did, which is usually this tick's.
    fn charge(&self, span: u64, waiting: usize) {
        let share = (span * waiting as u64).checked_div(self.blamed.len() as u64);
        if let Some(share @ 1..) = share.filter(|_| self.may_skip > 0 || self.unsampled > 0) {
            for Charge { blocker, root } in &self.blamed {
                blocker.inspect(|&key| statements::add_blocking_time(key, share));
                root.inspect(|&key| statements::add_root_blocking_time(key, share));
            }
        }
    }

    /// Wakes early, though never twice in a row, to see whether a pile-up becomes an incident.
    fn pause(&mut self, sample: &Sample, interval: u64) -> u64 {
        let now = clock::now();
        // However slow a sample is, a pause follows.
        let regular = interval.saturating_sub(clock::elapsed(sample.at, now)).max(interval / 2);
        let deadline = self.incidents.next_deadline(sample).filter(|_| !self.was_early);
        let early = deadline.map(|at| clock::elapsed(now, at).saturating_add(MILLISECOND));
        let early = early.filter(|&early| early < regular);
        self.was_early = early.is_some();
        early.unwrap_or(regular).max(MILLISECOND)
    }
}
