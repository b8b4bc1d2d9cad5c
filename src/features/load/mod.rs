//! Load generators. They are only clients of the server, on background workers.
//!
//! A caller checks its arguments, writes a `plan` to dynamic shared memory, and queues it in the
//! `registry`. One `runner` takes the runs in turn, and exits when there are none. For each it has
//! a `scratch` database built, starts a `crew` of `client`s, observes them, and has the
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
mod supervisor;
mod sweeper;
mod verdict;
mod view;
mod workers;

pub use runner::tend;

pub fn init() {
    registry::request();
    crate::features::malloc::pg::define();
}
