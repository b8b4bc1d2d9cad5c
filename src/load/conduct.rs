//! One run, as the runner sees it: set up, warm up, measure, stop, clean up.

use std::sync::atomic::Ordering::{Acquire, Release};

use pglockext_load::fault::Fault;
use pglockext_load::run::{Progress, Run, State};

use super::crew::{Crew, TICK};
use super::observer::Observer;
use super::plan::{Board, Job, SECOND};
use super::{registry, scratch};
use crate::pg::load::server::monotonic_now;
use crate::pg::worker;

/// How long a transaction may go on past the deadline. It may be waiting for the caller, which is
/// waiting for the run, and no deadlock detector sees that.
const GRACE: u64 = SECOND;
/// How long it may take until one more worker has connected.
const CONNECT_PATIENCE: u64 = 60 * SECOND;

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

pub fn conduct(run: &Run) {
    let Some(board) = Board::attach(run.area) else {
        let fault = Fault::new("XX000", "the plan of the run is gone", "See the server log.");
        let _ = registry::write(|registry| registry.update(run.id, |run| run.fail(fault)));
        return;
    };
    let mut conductor = Conductor {
        run_id: run.id,
        board: &board,
        helpers: Crew::new(&board, run.id),
        clients: Crew::new(&board, run.id),
        observer: None,
    };
    let outcome = conductor.perform();
    conductor.clients.dismiss();
    conductor.helpers.dismiss();
    let summary = conductor.observer.take().map(Observer::finish);
    scratch::sweep();
    let conclude = |run: &mut Run| {
        (run.progress, run.results) =
            summary.map_or((None, None), |(progress, results)| (Some(progress), results));
        match outcome {
            Ok(()) => run.state = State::Done,
            Err(Stop::Canceled) => run.state = State::Canceled,
            Err(Stop::Failed(fault)) => run.fail(fault),
        }
    };
    let _ = registry::write(|registry| registry.update(run.id, conclude));
}

struct Conductor<'a> {
    run_id: u64,
    board: &'a Board,
    /// Those that are not measured.
    helpers: Crew<'a>,
    clients: Crew<'a>,
    observer: Option<Observer<'a>>,
}

impl Conductor<'_> {
    fn perform(&mut self) -> Result<(), Stop> {
        let plan = &self.board.plan;
        if plan.scratch.is_some() {
            for job in [Job::CreateDatabase, Job::SetUp] {
                self.helpers.hire(job)?;
                self.watch_until(|this| this.helpers.has_exited())?;
                self.helpers.members.clear();
            }
        }
        if plan.program.holder.is_some() {
            self.helpers.hire(Job::Holder)?;
            self.watch_until(|this| this.helpers.is_ready())?;
        }
        (0..plan.clients).try_for_each(|id| self.clients.hire(Job::Client(id)))?;
        self.warm_up()?;
        self.measure()
    }

    fn warm_up(&mut self) -> Result<(), Stop> {
        let allowed = self.board.plan.duration.max(SECOND);
        let mut last_arrival = monotonic_now();
        self.watch_until(|this| {
            let now = monotonic_now();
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
            this.clients.is_ready()
        })
    }

    fn measure(&mut self) -> Result<(), Stop> {
        let start = monotonic_now();
        let deadline = start + self.board.plan.duration;
        self.observer = Some(Observer::new(self.board, start));
        self.clients.stop_at(deadline);
        self.helpers.stop_at(deadline);
        self.board.common().start.store(start, Release);
        self.clients.wake();
        self.watch_until(|this| {
            let now = monotonic_now();
            if let Some(observer) = this.observer.as_mut().filter(|_| now < deadline) {
                observer.sample();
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
            worker::nap(TICK);
        }
    }

    /// Publishes the progress, and looks for a reason to stop.
    fn check(&self) -> Result<(), Stop> {
        let progress: Option<Progress> = self.observer.as_ref().map(Observer::progress);
        let run =
            registry::write(|registry| registry.update(self.run_id, |run| run.progress = progress));
        if run.ok().flatten().is_none_or(|run| run.cancel_requested) {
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
