//! The samples of one session whose statement has no query id yet, as during parse analysis.

use std::collections::VecDeque;

use pglockext_core::Oid;

use super::spent::{Harvest, Renamed, Spent};
use crate::pg::clock::{self, Timestamp};
use crate::pg::wait_queues::Process;
use crate::store::slot;

/// How long a sample is held back, in microseconds. A wait must show while it lasts.
const PATIENCE: u64 = 1_000_000;
/// How many relations and events of one statement get their id after all.
const MOST_SUMS: usize = 32;

pub struct Backlog {
    pub message: Timestamp,
    held: VecDeque<Spent>,
    /// The sums of those that could be held no longer, each with its number of samples.
    gone: Vec<(Spent, u64)>,
}

impl Backlog {
    pub fn new(message: Timestamp) -> Self {
        Self { message, held: VecDeque::new(), gone: Vec::new() }
    }

    pub fn add(&mut self, spent: Spent, harvest: &mut Harvest) {
        self.held.push_back(spent);
        while let Some(old) =
            self.held.pop_front_if(|it| clock::elapsed(it.at, spent.at) >= PATIENCE)
        {
            harvest.spent.push(old);
            let is_alike = |it: &Spent| (it.relation, it.event) == (old.relation, old.event);
            if let Some((sum, samples)) = self.gone.iter_mut().find(|(it, _)| is_alike(it)) {
                (sum.at, sum.micros, *samples) = (old.at, sum.micros + old.micros, *samples + 1);
            } else if old.queryid == 0 && self.gone.len() < MOST_SUMS {
                self.gone.push((old, 1));
            }
        }
    }

    /// True if the backend has answered, and nothing is left.
    pub fn take_answer(&mut self, process: Process, harvest: &mut Harvest) -> bool {
        let answer = self.answer(process);
        answer.inspect(|_| self.hand_over(answer, harvest)).is_some()
    }

    /// Without a name or a late answer, the samples keep the id that was published at their time.
    pub fn close(mut self, process: Process, name: Option<(Oid, i64)>, harvest: &mut Harvest) {
        self.hand_over(self.answer(process).or(name), harvest);
    }

    /// It outlasts the backend, which may leave right after its statement.
    fn answer(&self, process: Process) -> Option<(Oid, i64)> {
        slot::all().get(process.proc)?.doings.answer_in(self.message)
    }

    fn hand_over(&mut self, name: Option<(Oid, i64)>, harvest: &mut Harvest) {
        let named =
            |it: Spent| name.map_or(it, |(userid, queryid)| Spent { userid, queryid, ..it });
        harvest.spent.extend(self.held.drain(..).map(named));
        if let Some((userid, queryid)) = name {
            let renamed = |(spent, samples)| Renamed { spent, samples, userid, queryid };
            harvest.renamed.extend(self.gone.drain(..).map(renamed));
        }
    }
}
