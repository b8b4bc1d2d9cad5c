//! The worker that takes queued runs in turn. It exists only while there is something to do, and
//! connects to no database, so it holds no lock or snapshot.

use std::ffi::CStr;

use pglockext_load::fault::Fault;
use pglockext_load::run::{Run, SETTINGS_LIMIT};
use serde_json::Value;

use super::pg::server;
use super::plan::SECOND;
use super::registry::{self, Registry};
use super::{supervisor, sweeper};
use crate::pg::clock::monotonic_nanos;
use crate::pg::process;
use crate::pg::worker::{self, Database, Launch, Worker, worker_main};

/// How the `backend_type` of every worker here begins.
pub const WORKER_PREFIX: &str = "pglockext load";
/// A runner may find no free slot, or fail to start.
const RELAUNCH_AFTER: u64 = SECOND;

/// What a run is recorded with, so that it can be compared with one after a change.
const LOCK_SETTINGS: [&CStr; 10] = [
    c"max_locks_per_transaction",
    c"max_pred_locks_per_transaction",
    c"max_pred_locks_per_relation",
    c"max_pred_locks_per_page",
    c"max_connections",
    c"max_prepared_transactions",
    c"deadlock_timeout",
    c"lock_timeout",
    c"pglockext.row_queue",
    c"pglockext.early_lock_release",
];

/// Starts a runner if there is work and none is on its way. It is cheap, and needs no transaction.
pub fn tend() {
    let now = monotonic_nanos();
    let is_needed = |registry: &Registry| {
        let launched = registry.runner_launched_at;
        registry.runner_pid == 0
            && (launched == 0 || now > launched + RELAUNCH_AFTER)
            && (!registry.swept || registry.open_runs().next().is_some())
    };
    if !registry::read(is_needed).unwrap_or(false) || process::is_in_recovery() {
        return;
    }
    let has_leftovers = sweeper::has_work();
    let claim = |registry: &mut Registry| {
        registry.swept |= !has_leftovers;
        is_needed(registry).then(|| registry.runner_launched_at = now)
    };
    if let Ok(Some(())) = registry::write(claim) {
        let kind = "pglockext load runner";
        Worker::start(&Launch {
            kind,
            name: kind,
            symbol: "pglockext_load_runner",
            argument: 0,
            lifetime: worker::Lifetime::Once { notify: false },
        });
    }
}

worker_main!(pglockext_load_runner, main);

fn main(_argument: u64) {
    // A terminated runner still stops its run and drops the database.
    worker::defer_termination();
    worker::defer_cancel();
    worker::connect(&Database::None, None, false);
    worker::at_exit(resign);
    if !registry::write(become_runner).unwrap_or(false) {
        return;
    }
    sweeper::sweep(|_| {});
    let settings = server_settings();
    while let Ok(Some(run)) = registry::write(|registry| next_run(registry, &settings)) {
        supervisor::supervise(&run);
    }
    // If it was terminated, runs may still be queued.
    tend();
}

/// The runner is in no database, so its values are the server's own.
fn server_settings() -> String {
    let entry = |name: &CStr| {
        let value = server::setting(name)?;
        Some((
            name.to_string_lossy().into_owned(),
            value.parse::<i64>().map_or(value.into(), Value::from),
        ))
    };
    let json = LOCK_SETTINGS.into_iter().filter_map(entry).collect::<Value>().to_string();
    if json.len() <= SETTINGS_LIMIT { json } else { String::new() }
}

fn become_runner(registry: &mut Registry) -> bool {
    if registry.runner_pid != 0 {
        return false;
    }
    registry.runner_pid = process::pid();
    registry.runner_launched_at = 0;
    registry.swept = true;
    true
}

/// The runner leaves under the same lock that showed it an empty queue, so no run is missed.
fn next_run(registry: &mut Registry, settings: &str) -> Option<Run> {
    let run = if worker::termination_requested() { None } else { registry.start_next(settings) };
    if run.is_none() {
        registry.runner_pid = 0;
    }
    run
}

fn resign() {
    let _ = registry::write(|registry| {
        if registry.runner_pid == process::pid() {
            registry.runner_pid = 0;
            registry.fail_running(Fault::new(
                "XX000",
                "the load runner exited",
                "See the server log.",
            ));
        }
    });
}
