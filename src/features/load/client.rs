//! The workers of a run. Each connects with the caller's role, does one job, and leaves a report.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Duration;

use pglockext_load::fault::{Consequence, Fault};
use pglockext_load::latency::Latencies;
use pglockext_load::tally::{Locks, RunTally};

use super::pg::last_words;
use super::pg::server;
use super::pg::session::Session;
use super::plan::{Board, ClientSeat, Job, Report, SECOND};
use super::player::Player;
use super::scratch;
use crate::capture::own_counters;
use crate::pg::clock::monotonic_nanos;
use crate::pg::latch;
use crate::pg::process;
use crate::pg::worker::{self, Database, worker_main};

/// Enough to fill the caches, and for a prepared statement to settle on its generic plan.
const WARM_UP_TRANSACTIONS: usize = 10;
const WARM_UP_TIME: u64 = SECOND;

worker_main!(pglockext_load_worker, main);

fn main(argument: u64) {
    worker::die_on_termination();
    let Some(board) = Board::attach((argument >> 32) as u32) else { return };
    // The listener may be called until the process exits.
    let board: &'static Board = Box::leak(Box::new(board));
    let (plan, job) = (&board.plan, Job::at_seat(argument as u32 as usize));
    let seat = board.seat(job);
    last_words::listen(|fault| seat.report.put(&Report { tally: None, failure: Some(fault) }));
    match plan.scratch.as_deref().filter(|_| job != Job::CreateDatabase) {
        Some(_) => worker::connect(
            &Database::Oid(board.common().database.load(Acquire)),
            Some(plan.caller.role),
            true,
        ),
        None => {
            worker::connect(&Database::Oid(plan.caller.database), Some(plan.caller.role), false)
        }
    }
    seat.proc_number.store(process::my_number().map_or(0, |number| number + 1), Release);
    let mut hand = Hand { board, seat, session: Session::new(), tally: RunTally::default() };
    let outcome = match job {
        Job::CreateDatabase => scratch::create(&mut hand.session, board),
        Job::SetUp => scratch::set_up(&mut hand.session, plan),
        Job::Holder => hand.hold(),
        Job::Client(id) => hand.work(id),
    };
    last_words::stop_listening();
    seat.report.put(&Report { tally: Some(hand.tally), failure: outcome.err() });
}

/// A worker that plays a script.
struct Hand<'a> {
    board: &'a Board,
    seat: &'a ClientSeat,
    session: Session,
    tally: RunTally,
}

impl Hand<'_> {
    /// The holder is ready once it sleeps, since by then it has its lock.
    fn hold(&mut self) -> Result<(), Fault> {
        let (plan, seat) = (&self.board.plan, self.seat);
        self.configure(&[])?;
        let script = plan.compile(plan.program.holder.as_deref().unwrap_or_default())?;
        let mut player = Player::new(&script, plan, 0);
        while !seat.must_stop(monotonic_nanos()) {
            player.transaction(&mut self.session, || seat.ready.store(true, Release))?;
        }
        Ok(())
    }

    fn work(&mut self, id: usize) -> Result<(), Fault> {
        let plan = &self.board.plan;
        process::act_as_client();
        self.configure(&plan.settings)?;
        let script = plan.compile(&plan.program.client)?;
        let mut player = Player::new(&script, plan, id);
        let mut latencies = Latencies::new()
            .map_err(|error| Fault::new("XX000", &error.to_string(), "Report this as a bug."))?;
        match &plan.program.warm_up {
            Some(text) => self.warm_up(&mut Player::new(&plan.compile(text)?, plan, id))?,
            None => self.warm_up(&mut player)?,
        }
        player.rewind();
        self.await_start();
        let outcome = self.measure(&mut player, &mut latencies);
        latencies.add_to_shared(&self.board.common().latencies);
        outcome
    }

    fn configure(&mut self, overrides: &[(String, String)]) -> Result<(), Fault> {
        let defaults = self.board.plan.program.settings.iter();
        self.session.attempt(|session| {
            session.set("application_name", "pglockext load");
            for (name, value) in defaults.chain(overrides.iter().map(|(name, value)| (name, value)))
            {
                session.set(name, value);
            }
            Ok(())
        })
    }

    fn warm_up(&mut self, player: &mut Player<'_>) -> Result<(), Fault> {
        let start = monotonic_nanos();
        self.seat.warm_up_start.store(start, Release);
        for _ in 0..WARM_UP_TRANSACTIONS {
            let now = monotonic_nanos();
            if now >= start + WARM_UP_TIME || self.seat.must_stop(now) {
                break;
            }
            match player.transaction(&mut self.session, || {}) {
                Err(fault) if fault.consequence() == Consequence::EndsRun => return Err(fault),
                _ => {}
            }
        }
        Ok(())
    }

    fn await_start(&mut self) {
        self.seat.ready.store(true, Release);
        while self.board.common().start.load(Acquire) == 0
            && !self.seat.must_stop(monotonic_nanos())
        {
            latch::nap_idle(Duration::from_secs(1));
        }
        self.seat.ready.store(false, Release);
        self.session.forget_cancel();
    }

    fn measure(&mut self, player: &mut Player<'_>, latencies: &mut Latencies) -> Result<(), Fault> {
        (self.session.plan_time, self.session.wrote) = (0, false);
        let (locks_before, faults_before) = (own_counters(), server::page_faults());
        let outcome = self.repeat(player, latencies);
        self.tally.page_faults = server::page_faults() - faults_before;
        self.tally.locks = own_counters().zip(locks_before).map(|(after, before)| Locks {
            counters: after.counters.since(&before.counters),
            hold_micros: after.total_hold.saturating_sub(before.total_hold),
        });
        (self.tally.plan_time, self.tally.wrote) = (self.session.plan_time, self.session.wrote);
        outcome
    }

    fn repeat(&mut self, player: &mut Player<'_>, latencies: &mut Latencies) -> Result<(), Fault> {
        let mut now = monotonic_nanos();
        while !self.seat.must_stop(now) {
            let outcome = player.transaction(&mut self.session, || {});
            let start = std::mem::replace(&mut now, monotonic_nanos());
            match outcome {
                Ok(()) => {
                    self.tally.count_transaction(now - start);
                    latencies.record(now - start);
                    self.seat.transactions.store(self.tally.transactions, Relaxed);
                }
                // The runner's way to end a transaction that outlasts the run.
                Err(fault) if fault.is_cancel() && self.seat.must_stop(now) => break,
                Err(fault) if fault.consequence() == Consequence::EndsRun => {
                    self.tally.errors += 1;
                    return Err(fault);
                }
                Err(fault) => self.tally.count_failure(fault, now),
            }
            self.tally.ended_at = now;
        }
        Ok(())
    }
}
