//! Workers that the runner starts, watches and stops together.

use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::Duration;

use pglockext_load::fault::Fault;

use super::plan::{Board, ClientSeat, Job, Report, SECOND};
use super::runner::WORKER_PREFIX;
use crate::pg::clock::monotonic_nanos;
use crate::pg::latch;
use crate::pg::worker::{self, Launch, Worker, WorkerStatus};

/// How often the runner looks at its workers, and samples their wait events.
pub const TICK: Duration = Duration::from_millis(10);
/// How long a worker may ignore cancels before it is terminated.
const CANCEL_PATIENCE: u64 = 5 * SECOND;
/// How long to wait for a slot, which a worker that has just exited may still have.
const SLOT_PATIENCE: u64 = 5 * SECOND;

pub fn start_when_slot_is_free(launch: &Launch<'_>) -> Result<Worker, Fault> {
    let limit = monotonic_nanos() + SLOT_PATIENCE;
    loop {
        if let Some(worker) = Worker::start(launch) {
            return Ok(worker);
        }
        if monotonic_nanos() > limit || worker::termination_requested() {
            let message = "no background worker slot became free for the run";
            return Err(Fault::new(
                "53400",
                message,
                "Raise max_worker_processes, or use fewer clients.",
            ));
        }
        latch::nap(TICK);
    }
}

pub struct RunWorker<'a> {
    pub seat: &'a ClientSeat,
    worker: Worker,
}

impl RunWorker<'_> {
    pub fn has_exited(&self) -> bool {
        self.worker.status() == WorkerStatus::Stopped
    }

    pub fn pid(&self) -> Option<i32> {
        if let WorkerStatus::Running(pid) = self.worker.status() { Some(pid) } else { None }
    }

    /// Cancels its statement if `limit` has passed, and terminates it if that has not helped.
    pub fn enforce(&self, limit: u64, now: u64) {
        if now > limit + CANCEL_PATIENCE {
            self.worker.terminate();
        } else if now >= limit {
            self.worker.cancel();
        }
    }

    /// Why it gave up, if it did.
    fn failure(&self) -> Option<Fault> {
        if !self.has_exited() {
            return None;
        }
        let vanished = || {
            let message = "a worker of the run ended without saying why";
            Some(Fault::new("57P01", message, "See the server log."))
        };
        self.seat.report.get::<Report>().map_or_else(vanished, |report| report.failure)
    }
}

pub struct Workers<'a> {
    board: &'a Board,
    run_id: u64,
    pub members: Vec<RunWorker<'a>>,
}

impl<'a> Workers<'a> {
    pub fn new(board: &'a Board, run_id: u64) -> Self {
        Self { board, run_id, members: Vec::new() }
    }

    pub fn hire(&mut self, job: Job) -> Result<(), Fault> {
        let kind = match job {
            Job::CreateDatabase | Job::SetUp => format!("{WORKER_PREFIX} set-up"),
            Job::Holder => format!("{WORKER_PREFIX} holder"),
            Job::Client(_) => format!("{WORKER_PREFIX} client"),
        };
        let worker = start_when_slot_is_free(&Launch {
            kind: &kind,
            name: &format!("{kind} of run {}", self.run_id),
            symbol: "pglockext_load_worker",
            argument: u64::from(self.board.area.handle()) << 32 | job.seat_number() as u64,
            lifetime: worker::Lifetime::Once { notify: true },
        })?;
        self.members.push(RunWorker { seat: self.board.seat(job), worker });
        Ok(())
    }

    pub fn pids(&self) -> impl Iterator<Item = i32> {
        self.members.iter().filter_map(|member| member.pid())
    }

    pub fn is_ready(&self) -> bool {
        self.members.iter().all(|member| member.seat.ready.load(Acquire))
    }

    pub fn has_exited(&self) -> bool {
        self.members.iter().all(RunWorker::has_exited)
    }

    pub fn check(&self) -> Result<(), Fault> {
        self.members.iter().find_map(RunWorker::failure).map_or(Ok(()), Err)
    }

    pub fn stop_at(&self, time: u64) {
        self.members.iter().for_each(|member| member.seat.stop.store(time, Release));
    }

    pub fn wake(&self) {
        self.members.iter().filter_map(|member| member.seat.peer()).for_each(|peer| peer.wake());
    }

    /// Stops every member at once, and waits until they are gone.
    pub fn dismiss(&self) {
        let limit = monotonic_nanos();
        self.stop_at(limit);
        self.wake();
        while !self.has_exited() {
            latch::nap(TICK);
            let now = monotonic_nanos();
            self.members.iter().for_each(|member| member.enforce(limit, now));
        }
    }
}

impl Drop for Workers<'_> {
    /// Nobody is left unless the runner has raised an error.
    fn drop(&mut self) {
        self.members
            .iter()
            .filter(|member| !member.has_exited())
            .for_each(|member| member.worker.terminate());
    }
}
