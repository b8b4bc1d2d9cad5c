//! One run, as the runner sees it: set up, warm up, measure, stop, clean up.

use std::sync::atomic::Ordering::{Acquire, Release};

use pglockext_load::fault::Fault;
use pglockext_load::run::{Progress, Run, RunState};

use super::observer::RunObserver;
use super::obstacle::Lookout;
use super::pg::two_phase;
use super::plan::{Board, Job, SECOND};
use super::workers::{TICK, Workers};
use super::{registry, sweeper};
use crate::pg::clock::monotonic_nanos;
use crate::pg::latch;
use crate::pg::worker;

/// How long a transaction may go on past the deadline. It may be waiting for the caller, which is
/// waiting for the run, and no deadlock detector sees that.
const GRACE: u64 = SECOND;
/// How long it may take until one more worker has connected.
const CONNECT_PATIENCE: u64 = 60 * SECOND;
/// How long each step of the set-up may take. The largest workloads need minutes.
const SET_UP_PATIENCE: u64 = 30 * 60 * SECOND;

/// Why a run ends early.
enum Stop {
    Canceled,
    Failed(Fault),
}

impl From<Fault> for Stop {
    fn from(fault: Fault) -> Self {
        Self::Failed(fault)
    }
}

pub fn supervise(run: &Run) {
    let Some(board) = Board::attach(run.area) else {
        let fault = Fault::new("XX000", "the plan of the run is gone", "See the server log.");
        let _ = registry::write(|registry| registry.update(run.id, |run| run.fail(fault)));
        return;
    };
    let mut conductor = Supervisor {
        run_id: run.id,
        board: &board,
        helpers: Workers::new(&board, run.id),
        clients: Workers::new(&board, run.id),
        observer: None,
        lookout: Lookout::default(),
    };
    // One that came between runs was not meant for this one.
    worker::take_cancel();
    let outcome = conductor.perform();
    conductor.clients.dismiss();
    conductor.helpers.dismiss();
    let summary = conductor.observer.take().map(RunObserver::finish);
    clean_up(run.id);
    let is_incomplete = sweeper::has_work();
    let got_nowhere = match &summary {
        Some((progress, _)) => progress.transactions == 0,
        None => conductor.lookout.is_stuck,
    };
    let conclude = |run: &mut Run| {
        run.clean_up.is_incomplete = is_incomplete;
        run.obstacle = conductor.lookout.latest.filter(|_| got_nowhere);
        (run.progress, run.results) =
            summary.map_or((None, None), |(progress, results)| (Some(progress), results));
        match outcome {
            Ok(()) => run.state = RunState::Done,
            Err(Stop::Canceled) => run.state = RunState::Canceled,
            Err(Stop::Failed(fault)) => run.fail(fault),
        }
    };
    let _ = registry::write(|registry| registry.update(run.id, conclude));
}

fn clean_up(run_id: u64) {
    let update = |change: &dyn Fn(&mut Run)| {
        let _ = registry::write(|registry| registry.update(run_id, change));
    };
    let prepared = two_phase::abandoned().len() as u32;
    update(&|run| (run.clean_up.has_begun, run.clean_up.prepared) = (true, prepared));
    sweeper::sweep(|obstacle| update(&|run| run.clean_up.obstacle = Some(obstacle)));
}

struct Supervisor<'a> {
    run_id: u64,
    board: &'a Board,
    /// Those that are not measured.
    helpers: Workers<'a>,
    clients: Workers<'a>,
    observer: Option<RunObserver<'a>>,
    lookout: Lookout,
}

impl<'a> Supervisor<'a> {
    fn perform(&mut self) -> Result<(), Stop> {
        let plan = &self.board.plan;
        if plan.scratch.is_some() {
            for job in [Job::CreateDatabase, Job::SetUp] {
                self.helpers.hire(job)?;
                self.await_helpers(Workers::has_exited)?;
                self.helpers.members.clear();
            }
        }
        if plan.program.holder.is_some() {
            self.helpers.hire(Job::Holder)?;
            self.await_helpers(Workers::is_ready)?;
        }
        (0..plan.clients).try_for_each(|id| self.clients.hire(Job::Client(id)))?;
        self.warm_up()?;
        self.measure()
    }

    fn await_helpers(&mut self, is_done: fn(&Workers<'a>) -> bool) -> Result<(), Stop> {
        let deadline = monotonic_nanos() + SET_UP_PATIENCE;
        self.watch_until(|this| {
            this.lookout.look(this.helpers.pids());
            is_done(&this.helpers) || this.lookout.is_stuck || monotonic_nanos() > deadline
        })?;
        self.check_not_stuck()?;
        if is_done(&self.helpers) {
            return Ok(());
        }
        let message = "the set-up of the run took longer than 30 minutes";
        Err(Fault::new("57014", message, "Make the workload smaller.").into())
    }

    fn check_not_stuck(&self) -> Result<(), Fault> {
        if self.lookout.is_stuck {
            return Err(Fault::new(
                "55P03",
                "the set-up of the run waited too long for a lock",
                "",
            ));
        }
        Ok(())
    }

    fn warm_up(&mut self) -> Result<(), Stop> {
        let allowed = self.board.plan.duration.max(SECOND);
        let mut last_arrival = monotonic_nanos();
        self.watch_until(|this| {
            let now = monotonic_nanos();
            for member in
                this.clients.members.iter().filter(|member| !member.seat.ready.load(Acquire))
            {
                let limit = match member.seat.warm_up_start.load(Acquire) {
                    0 => last_arrival + CONNECT_PATIENCE,
                    start => {
                        last_arrival = last_arrival.max(start);
                        start + allowed
                    }
                };
                member.enforce(limit, now);
            }
            let connecting = || {
                let members = this.clients.members.iter();
                members.filter(|member| member.seat.warm_up_start.load(Acquire) == 0)
            };
            if connecting().next().is_some() {
                this.lookout.look(connecting().filter_map(|member| member.pid()));
            }
            this.clients.is_ready() || this.lookout.is_stuck
        })?;
        Ok(self.check_not_stuck()?)
    }

    fn measure(&mut self) -> Result<(), Stop> {
        let start = monotonic_nanos();
        let deadline = start + self.board.plan.duration;
        self.observer = Some(RunObserver::new(self.board, start));
        self.lookout = Lookout::default();
        self.clients.stop_at(deadline);
        self.helpers.stop_at(deadline);
        self.board.common().start.store(start, Release);
        self.clients.wake();
        self.watch_until(|this| {
            let now = monotonic_nanos();
            if let Some(observer) = this.observer.as_mut().filter(|_| now < deadline) {
                observer.sample();
            }
            // Not at once, so that a healthy run is never disturbed.
            let is_idle = |observer: &RunObserver<'_>| observer.progress().transactions == 0;
            if now >= start + (this.board.plan.duration / 2).min(SECOND)
                && this.observer.as_ref().is_some_and(is_idle)
            {
                this.lookout.look(this.clients.pids());
            }
            this.clients.members.iter().for_each(|member| member.enforce(deadline + GRACE, now));
            this.clients.has_exited()
        })
    }

    fn watch_until(&mut self, mut is_done: impl FnMut(&mut Self) -> bool) -> Result<(), Stop> {
        loop {
            // A worker that exits between these two lines is checked in the next round.
            let done = is_done(self);
            self.check()?;
            if done {
                return Ok(());
            }
            latch::nap(TICK);
        }
    }

    /// Publishes the progress, and looks for a reason to stop.
    fn check(&self) -> Result<(), Stop> {
        let progress: Option<Progress> = self.observer.as_ref().map(RunObserver::progress);
        let run =
            registry::write(|registry| registry.update(self.run_id, |run| run.progress = progress));
        if run.ok().flatten().is_none_or(|run| run.cancel_requested) || worker::take_cancel() {
            return Err(Stop::Canceled);
        }
        if worker::termination_requested() {
            return Err(Fault::new(
                "57P01",
                "the load runner was terminated",
                "Start the run again.",
            )
            .into());
        }
        self.helpers.check()?;
        Ok(self.clients.check()?)
    }
}
