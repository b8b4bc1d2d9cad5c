//! What the runner learns about the measured period: samples while it lasts, and reports after it.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use pglockext_core::TransactionId;
use pglockext_load::latency::Latencies;
use pglockext_load::run::{Progress, Results, WAIT_EVENTS};
use pglockext_load::tally::RunTally;

use super::pg::peer::Peer;
use super::plan::{Board, ClientSeat, Report};
use crate::pg::clock::monotonic_nanos;
use crate::pg::clock::{self, Timestamp};

pub struct RunObserver<'a> {
    board: &'a Board,
    start: u64,
    started_at: Timestamp,
    wait_events: HashMap<u32, u64>,
    rounds: u64,
    /// What the caller held back in the latest round; 0 for nothing.
    caller_horizon: TransactionId,
    /// Rounds in which the caller held back the same as in the one before.
    rounds_held: u64,
}

impl<'a> RunObserver<'a> {
    pub fn new(board: &'a Board, start: u64) -> Self {
        let (started_at, caller_horizon) = (clock::now(), caller_horizon(board));
        Self {
            board,
            start,
            started_at,
            wait_events: HashMap::new(),
            rounds: 0,
            caller_horizon,
            rounds_held: 0,
        }
    }

    pub fn sample(&mut self) {
        let horizon = caller_horizon(self.board);
        self.rounds_held += u64::from(horizon != 0 && horizon == self.caller_horizon);
        self.caller_horizon = horizon;
        self.rounds += 1;
        // A client that is still ready has not yet woken from the wait for the start.
        let working = self.board.client_seats().iter().filter(|seat| !seat.ready.load(Acquire));
        for peer in working.filter_map(ClientSeat::peer) {
            *self.wait_events.entry(peer.wait_event()).or_default() += 1;
        }
    }

    pub fn progress(&self) -> Progress {
        let transactions =
            self.board.client_seats().iter().map(|seat| seat.transactions.load(Relaxed)).sum();
        Progress {
            started_at: self.started_at,
            elapsed: monotonic_nanos() - self.start,
            transactions,
        }
    }

    /// Call it when the clients are gone. There are no results unless all of them reported.
    pub fn finish(self) -> (Progress, Option<Results>) {
        let seats = self.board.client_seats();
        let tallies: Option<Vec<RunTally>> =
            seats.iter().map(|seat| seat.report.get::<Report>()?.tally).collect();
        let tally = tallies.and_then(|tallies| tallies.into_iter().reduce(RunTally::plus));
        let stop = seats
            .first()
            .map_or(0, |seat| seat.stop.load(Acquire))
            .min(self.start + self.board.plan.duration);
        let end = stop.max(tally.as_ref().map_or(0, |tally| tally.ended_at));
        let progress = Progress { elapsed: end.saturating_sub(self.start), ..self.progress() };
        (progress, tally.and_then(|tally| self.results(tally)))
    }

    fn results(&self, tally: RunTally) -> Option<Results> {
        let latencies = Latencies::from_shared(&self.board.common().latencies).ok()?;
        let samples: u64 = self.wait_events.values().sum();
        let mut events: Vec<(u32, u64)> =
            self.wait_events.iter().map(|(&event, &count)| (event, count)).collect();
        events.sort_by_key(|&(event, count)| (Reverse(count), event));
        let share = |&(event, count): &(u32, u64)| (event, count as f32 / samples as f32);
        Some(Results {
            latency_p50: latencies.quantile(0.5).min(tally.max_latency),
            latency_p99: latencies.quantile(0.99).min(tally.max_latency),
            wait_events: events.iter().take(WAIT_EVENTS).map(share).collect(),
            horizon_held: tally.wrote && 2 * self.rounds_held > self.rounds,
            tally,
        })
    }
}

/// An XID holds back pruning in every database, a snapshot only in its own.
fn caller_horizon(board: &Board) -> TransactionId {
    let caller = &board.plan.caller;
    match Peer::at(caller.proc_number).filter(|peer| peer.pid() == caller.pid) {
        Some(peer) if peer.xid() != 0 => peer.xid(),
        Some(peer) if board.plan.scratch.is_none() => peer.xmin(),
        _ => 0,
    }
}
