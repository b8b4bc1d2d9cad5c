//! The latest runs, which are also the queue. One lock guards it all, and is held only to copy.
//!
//! A run's board is pinned from `submit` until the run is over. Whoever makes it so unpins it: the
//! runner, or for a run that is still queued, whoever cancels it.

use pglockext_load::fault::Fault;
use pglockext_load::run::{RECORD_SIZE, Run, RunState};
use zerocopy::FromZeros;

use super::pg::area;
use super::plan::Board;
use crate::sql::error::{Code, Error, Result};
use crate::store::segment::Locked;

pub const KEPT_RUNS: u64 = 1000;
const MAX_OPEN_RUNS: usize = 64;

#[derive(FromZeros)]
pub struct Registry {
    /// Ids count from 1.
    last_id: u64,
    /// Every run up to this one is over.
    passed_id: u64,
    /// 0 without a runner.
    pub runner_pid: i32,
    /// When a runner was last asked for, on the monotonic clock; 0 once it has started.
    pub runner_launched_at: u64,
    /// Whether anybody has looked for leftovers since the server or a runner last died.
    pub swept: bool,
    /// For each record, whether it is over and not on disk yet.
    is_unsaved: [bool; KEPT_RUNS as usize],
    records: [[u8; RECORD_SIZE]; KEPT_RUNS as usize],
}

static REGISTRY: Locked<Registry> = Locked::new(c"pglockext load runs");

pub fn request() {
    REGISTRY.request(|| 1);
}

pub fn read<T>(look: impl FnOnce(&Registry) -> T) -> Result<T> {
    REGISTRY.read()?.first().map(look).ok_or_else(Error::not_preloaded)
}

pub fn write<T>(change: impl FnOnce(&mut Registry) -> T) -> Result<T> {
    REGISTRY.write()?.first_mut().map(change).ok_or_else(Error::not_preloaded)
}

impl Registry {
    pub fn last_id(&self) -> u64 {
        self.last_id
    }

    /// Makes ids go on from those before a restart.
    pub fn start_after(&mut self, id: u64) {
        (self.last_id, self.passed_id) = (id, id);
    }

    pub fn unsaved(&self) -> Vec<Run> {
        let records =
            self.records.iter().zip(self.is_unsaved).filter(|&(_, is_unsaved)| is_unsaved);
        records.filter_map(|(record, _)| Run::decode(record)).collect()
    }

    pub fn mark_saved(&mut self, ids: &[u64]) {
        for &id in ids {
            self.is_unsaved[(id % KEPT_RUNS) as usize] &= self.get(id).is_none();
        }
    }

    pub fn get(&self, id: u64) -> Option<Run> {
        Run::decode(self.records.get((id % KEPT_RUNS) as usize)?)
            .filter(|run| run.id == id && id != 0)
    }

    pub fn newest_first(&self) -> Vec<Run> {
        (1..=self.last_id).rev().take(KEPT_RUNS as usize).filter_map(|id| self.get(id)).collect()
    }

    /// Queued or running, oldest first.
    pub fn open_runs(&self) -> impl Iterator<Item = Run> {
        (self.passed_id + 1..=self.last_id)
            .filter_map(|id| self.get(id))
            .filter(|run| !run.state.is_over())
    }

    /// Gives the run its id.
    pub fn submit(&mut self, run: Run, board: &Board) -> Result<u64> {
        let open: Vec<u64> = self.open_runs().map(|run| run.id).collect();
        let id = self.last_id + 1;
        if open.len() >= MAX_OPEN_RUNS
            || open.first().is_some_and(|oldest| id - oldest >= KEPT_RUNS)
        {
            return Err(Error::new(
                Code::ERRCODE_CONFIGURATION_LIMIT_EXCEEDED,
                format!("the queue of load runs is full, with {} unfinished", open.len()),
                "Wait for them with load_wait(), or stop some with load_cancel().",
            ));
        }
        board.area.pin();
        self.last_id = id;
        self.put(&Run { id, area: board.area.handle(), ..run });
        Ok(id)
    }

    pub fn update(&mut self, id: u64, change: impl FnOnce(&mut Run)) -> Option<Run> {
        let mut run = self.get(id).filter(|run| !run.state.is_over())?;
        change(&mut run);
        self.put(&run);
        if run.state.is_over() {
            area::unpin(run.area);
        }
        Some(run)
    }

    /// Whether the run was still open.
    pub fn cancel(&mut self, id: u64) -> bool {
        let request = |run: &mut Run| match run.state {
            RunState::Queued => run.state = RunState::Canceled,
            _ => run.cancel_requested = true,
        };
        self.update(id, request).is_some()
    }

    /// For the runner, which has no run in hand.
    pub fn start_next(&mut self, server_settings: &str) -> Option<Run> {
        let next = self.open_runs().next().map(|run| run.id);
        self.passed_id = next.map_or(self.last_id, |id| id - 1);
        self.update(next?, |run| {
            (run.state, run.server_settings) = (RunState::Running, server_settings.into())
        })
    }

    /// For a runner that dies with a run in hand.
    pub fn fail_running(&mut self, fault: Fault) {
        let running = self.open_runs().find(|run| run.state == RunState::Running);
        if let Some(run) = running {
            self.update(run.id, |run| run.fail(fault));
            self.swept = false;
        }
    }

    fn put(&mut self, run: &Run) {
        if let Some((place, record)) =
            self.records.get_mut((run.id % KEPT_RUNS) as usize).zip(run.encode())
        {
            *place = record;
            self.is_unsaved[(run.id % KEPT_RUNS) as usize] = run.state.is_over();
        }
    }
}
