//! One pile-up. Each sample calls `begin_sample`, `add` for each sighting, and `finish_sample`.

use pglockext_core::tag::LockTag;

use super::{GAP, PAUSE, Participant, RECURRENCES, RootSighting, Sample};
use crate::records::{Culprit, Incident};
use crate::tenure::Tenure;
use crate::{Timestamp, elapsed};

#[derive(Default)]
pub struct PileUp {
    pub incident: Incident,
    pub is_incident: bool,
    pub subject: LockTag,
    /// How many incidents on its subject came just before it.
    pub recurrences: u32,
    /// The start of the longest wait in the last sample that had any.
    pub oldest_wait: Timestamp,
    /// The first sample without it, if it was not in the last.
    pub gone_at: Option<Timestamp>,
    /// `None` before the first sighting.
    root: Option<Participant>,
    is_culprit_sure: bool,
    tenure: Tenure<(usize, i32)>,
    /// How many wait in the current sample.
    waiting: usize,
    last_long_wait: Timestamp,
    /// When a blocking timeout last stopped its root, and one of its waiters.
    root_stopped_at: Option<Timestamp>,
    waiter_stopped_at: Option<Timestamp>,
}

impl PileUp {
    pub fn new(id: u64, recurrences: u32) -> Self {
        let incident = Incident { id, started_at: Timestamp::MAX, ..Incident::default() };
        Self { incident, recurrences, ..Self::default() }
    }

    pub fn adopt(incident: Incident) -> Self {
        Self { incident, is_incident: true, ..Self::default() }
    }

    fn is_recurring(&self) -> bool {
        self.is_incident && self.recurrences >= RECURRENCES
    }

    pub fn has_root(&self, sighting: &RootSighting) -> bool {
        match self.root {
            Some(root) => root == sighting.root,
            None => self.incident.culprit.party.pid.unwrap_or(0) == sighting.root.pid,
        }
    }

    pub fn keeps_changing(&self) -> bool {
        self.incident.root_changes >= RECURRENCES.into()
    }

    pub fn is_hot(&self) -> bool {
        self.is_recurring() || self.is_incident && self.keeps_changing()
    }

    pub fn begin_sample(&mut self, sample: &Sample) {
        // Its oldest wait may have ended only just now, and then has a row that names this pile-up.
        let longest = elapsed(self.oldest_wait.max(sample.horizon), sample.at);
        if std::mem::take(&mut self.waiting) > 0 && longest >= sample.min_wait {
            self.saw_long_wait(sample);
        }
    }

    /// `note` is told of each wait, and says whether it was seen before.
    pub fn add(
        &mut self,
        sample: &Sample,
        sighting: &RootSighting,
        mut note: impl FnMut(Participant, Timestamp) -> bool,
        describe: impl FnOnce() -> Option<(Culprit, bool)>,
    ) {
        if self.waiting == 0 {
            self.follow_root(sighting, describe);
            self.oldest_wait = sample.at;
        }
        for (member, since) in &sighting.waiters {
            let unseen = elapsed(self.incident.last_seen.max(*since), sample.at);
            let is_known = note(*member, *since);
            self.incident.total_wait += if is_known { 0 } else { unseen }.max(sample.weight);
            self.oldest_wait = self.oldest_wait.min(*since);
        }
        self.waiting += sighting.waiters.len();
        self.incident.peak_waiters = self.incident.peak_waiters.max(self.waiting);
        self.incident.started_at = self.incident.started_at.min(self.oldest_wait);
        if elapsed(self.oldest_wait, sample.at) >= sample.long_wait() {
            self.saw_long_wait(sample);
        }
    }

    /// True if the pile-up is over.
    pub fn finish_sample(&mut self, sample: &Sample) -> bool {
        if self.waiting > 0 {
            (self.incident.last_seen, self.gone_at) = (sample.at, None);
            return false;
        }
        self.gone_at.get_or_insert(self.incident.last_seen.saturating_add_unsigned(sample.weight));
        let may_recur = self.is_recurring() && elapsed(self.last_long_wait, sample.at) < PAUSE;
        !may_recur && elapsed(self.incident.last_seen, sample.at) >= GAP
    }

    pub fn end(self, sample: &Sample) -> Option<Incident> {
        let ended_at = Some(self.gone_at.unwrap_or(sample.at).min(sample.at));
        // Stopping a waiter ends it only if the others were queued behind that one.
        let (started_at, last_seen) = (self.incident.started_at, self.incident.last_seen);
        let at_end = self.waiter_stopped_at.filter(|&at| elapsed(at, last_seen) < GAP);
        let is_ended_by_timeout =
            self.root_stopped_at.max(at_end).is_some_and(|at| at >= started_at);
        self.is_incident.then_some(Incident { ended_at, is_ended_by_timeout, ..self.incident })
    }

    pub fn note_stops(
        &mut self,
        stopped_at: impl Fn(Participant) -> Option<Timestamp>,
        of_waiters: Option<Timestamp>,
    ) {
        self.root_stopped_at = self.root_stopped_at.max(self.root.and_then(stopped_at));
        self.waiter_stopped_at = self.waiter_stopped_at.max(of_waiters);
    }

    fn saw_long_wait(&mut self, sample: &Sample) {
        (self.is_incident, self.last_long_wait) = (true, sample.at);
    }

    fn follow_root(
        &mut self,
        sighting: &RootSighting,
        describe: impl FnOnce() -> Option<(Culprit, bool)>,
    ) {
        let process = |member: Participant| (member.proc, member.pid);
        let earlier = self.root.replace(sighting.root);
        // The holder of a session lock stays the same root from one transaction to the next.
        if earlier.is_some_and(|earlier| process(earlier) != process(sighting.root)) {
            self.incident.root_changes += 1;
        }
        self.subject = sighting.subject;
        let is_due = self.tenure.extend(process(sighting.root), sighting.waiters.len() as u64);
        let may_be_queue = sighting.waiters.len() > self.incident.peak_waiters
            && self.incident.root_changes == 0
            && self.incident.culprit.queued.is_none();
        if (is_due || may_be_queue || !self.is_culprit_sure)
            && let Some((mut culprit, is_sure)) = describe()
            && (is_sure || self.incident.culprit.lock.is_none())
        {
            // The request may have timed out, or become the root.
            culprit.queued = culprit.queued.or(self.incident.culprit.queued.take());
            (self.incident.culprit, self.is_culprit_sure) = (culprit, is_sure);
        }
    }
}
