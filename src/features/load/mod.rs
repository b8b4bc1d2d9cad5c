//! Load generators. They are only clients of the server, on background workers.
//!
//! A caller checks its arguments, writes a `plan` to dynamic shared memory, and queues it in the
//! `registry`. One `runner` takes the runs in turn, and exits when there are none. For each, the
//! `supervisor` has
//! a `scratch` database built, starts its `workers` as `client`s, observes them, and has the
//! `sweeper` clean up. The caller then gives its `verdict`.

mod caller;
mod checks;
mod client;
mod generators;
mod markers;
mod observer;
mod obstacle;
mod pg;
mod plan;
mod player;
mod registry;
mod runner;
mod scratch;
mod stored;
mod supervisor;
mod sweeper;
mod verdict;
mod view;
mod workers;

use crate::lookup::report_lists::{self, List};
use crate::sampler::{self, Consumer, Tick};

pub fn init() {
    registry::request();
    stored::init();
    sampler::add_consumer(|| Box::new(RunnerStarter));
    report_lists::add(List {
        view: "load_runs",
        order: "ORDER BY run_id DESC",
        limit: 200,
        is_history: false,
        query: Some("/params/script"),
    });
}

/// Starts a runner that found no free slot before, or has leftovers to sweep after a restart.
struct RunnerStarter;

impl Consumer for RunnerStarter {
    fn tick(&mut self, _: &Tick) {
        runner::tend();
    }
}
