//! The background worker that runs the writer's rounds.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use pglockext_archive::SECOND;

use super::writer::Writer;
use super::{pg, status};
use crate::pg::worker::{self, Database, Launch, Lifetime, Worker, worker_main};
use crate::pg::{clock, latch, process, report};
use crate::store::history::{self, log};

/// With the two seconds for which a sample can be held back, a crash loses less than ten.
const PERIOD: u64 = 5 * SECOND as u64;

pub fn register() {
    let (name, symbol) = ("pglockext history writer", "pglockext_history_writer");
    let before = pg::latest_worker();
    Worker::start(&Launch { kind: name, name, symbol, argument: 0, lifetime: Lifetime::Server });
    if pg::latest_worker() == before && pg::is_postmaster() {
        report::log(
            "pglockext has no worker slot for its history writer, so the history reaches the disk only at a clean shutdown",
            Some("Raise max_worker_processes and restart the server."),
        );
    }
}

worker_main!(pglockext_history_writer, main);

fn main(_: u64) {
    fn set_pid(pid: i32) {
        _ = status::get().inspect(|status| status.writer_pid.store(pid, Relaxed));
    }
    worker::listen_for_reloads();
    worker::defer_termination();
    worker::connect(&Database::None, None, false);
    worker::at_exit(|| set_pid(0));
    set_pid(process::pid());
    let (mut writer, mut scratch, mut due) = (Writer::default(), worker::Scratch::create(), 0);
    while !worker::termination_requested() {
        let is_crowded =
            || log::WAITS.look(|ring| ring.is_crowded(history::settings::size())).unwrap_or(false);
        let now = clock::monotonic_micros();
        if worker::reload_if_asked() || now >= due || !writer.is_failing && is_crowded() {
            due = now + PERIOD;
            scratch.during(|| writer.round(false));
        }
        latch::nap(Duration::from_secs(1));
    }
    worker::exit_to_restart();
}
