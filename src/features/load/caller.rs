//! Waiting for a run and canceling it, in the backend that asks.

use std::sync::Once;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use pglockext_load::run::{Run, RunState};

use super::pg::server;
use super::plan::SECOND;
use super::verdict::{self, announce};
use super::workers::TICK;
use super::{registry, runner};
use crate::lookup::privileges::Viewer;
use crate::pg::clock::monotonic_nanos;
use crate::pg::latch;
use crate::pg::{process, report, roles, worker};
use crate::sql::error::{Code, Error, Result};
use crate::sql::{Args, sql_value};

const NOTICE_INTERVAL: u64 = 5 * SECOND;

/// The run that is canceled if this backend's statement ends first; 0 for none.
static OWNED_RUN: AtomicU64 = AtomicU64::new(0);

/// An error unwinds through this; a termination does not, and is met by an exit callback.
struct Ownership;

impl Ownership {
    fn take(id: u64) -> Self {
        static EXIT_CALLBACK: Once = Once::new();
        OWNED_RUN.store(id, Relaxed);
        let ownership = Self;
        EXIT_CALLBACK.call_once_force(|_| worker::at_exit(cancel_owned_run));
        ownership
    }
}

impl Drop for Ownership {
    fn drop(&mut self) {
        cancel_owned_run();
    }
}

fn cancel_owned_run() {
    if let id @ 1.. = OWNED_RUN.swap(0, Relaxed) {
        let _ = registry::write(|registry| registry.cancel(id));
    }
}

/// Waits for a run that this statement has just submitted.
pub fn see_through(id: u64) -> Result<Run> {
    let _ownership = Ownership::take(id);
    let run = await_end(id)?;
    announce(&run);
    Ok(run)
}

pub fn leave_running(id: u64) -> Result<Run> {
    runner::tend();
    find(id)
}

sql_value!(pglockext_load_wait, load_wait);

fn load_wait(args: &Args) -> Result<()> {
    let id = match args.optional::<i64>("run_id")? {
        Some(id) => id as u64,
        None => match registry::read(|registry| registry.open_runs().last())? {
            Some(last) => last.id,
            None => return Ok(()),
        },
    };
    let is_visible = Viewer::current().sees_role(find(id)?.role);
    server::commit_if_allowed(args);
    let run = await_end(id)?;
    if is_visible {
        announce(&run);
    }
    Ok(())
}

sql_value!(pglockext_load_cancel, load_cancel);

fn load_cancel(args: &Args) -> Result<bool> {
    let run = find(args.required::<i64>("run_id")? as u64)?;
    if run.role != process::user() && roles::has_privileges_of(run.role) != Some(true) {
        return Err(Error::new(
            Code::ERRCODE_INSUFFICIENT_PRIVILEGE,
            format!("permission denied to cancel load run {}", run.id),
            "Only a role with the privileges of the run's role may cancel it.",
        ));
    }
    let was_open = registry::write(|registry| registry.cancel(run.id))?;
    await_end(run.id)?;
    Ok(was_open)
}

fn find(id: u64) -> Result<Run> {
    registry::read(|registry| registry.get(id))?.ok_or_else(|| {
        let hint =
            "Name one of the latest 1,000 runs in pglockext.load_runs since the server started.";
        Error::new(
            Code::ERRCODE_UNDEFINED_OBJECT,
            format!("load run {} does not exist", id as i64),
            hint,
        )
    })
}

fn await_end(id: u64) -> Result<Run> {
    let mut next_notice = monotonic_nanos() + NOTICE_INTERVAL;
    let mut told = None;
    loop {
        let run = find(id)?;
        if std::mem::replace(&mut told, run.clean_up.obstacle) != run.clean_up.obstacle
            && !run.state.is_over()
        {
            verdict::warn_of_waiting_clean_up(&run);
        }
        if run.state.is_over() {
            return Ok(run);
        }
        if monotonic_nanos() >= next_notice {
            report::notice(&format!("load run {id}: {}", describe_progress(&run)));
            next_notice = monotonic_nanos() + NOTICE_INTERVAL;
        }
        runner::tend();
        latch::nap(TICK);
    }
}

fn describe_progress(run: &Run) -> String {
    let seconds = |nanoseconds: u64| nanoseconds as f64 / SECOND as f64;
    match run.progress {
        _ if run.clean_up.has_begun => "cleaning up".into(),
        None if run.state == RunState::Queued => "queued behind earlier runs".into(),
        None => "setting up".into(),
        Some(progress) => format!(
            "{:.1} of {:.1} s, {} transactions, {:.0} tps",
            seconds(progress.elapsed.min(run.duration)),
            seconds(run.duration),
            progress.transactions,
            progress.tps().unwrap_or_default(),
        ),
    }
}
