//! Follows pile-ups from one sample to the next.
//!
//! A pile-up is all who wait behind one root. It goes on under a new root when its waiters do, as
//! when a row passes from one transaction to the next. It counts as an incident once one of its
//! waits is long enough for the history. Before that it only has an id, so that a wait which ends
//! between two samples can name it.

mod pile_up;

use std::collections::HashMap;

use pglockext_core::tag::LockTag;

use crate::records::{Culprit, Incident};
use crate::{Timestamp, elapsed};
use pile_up::PileUp;

/// After this many incidents on one subject in quick succession, the next takes in those that follow.
pub const RECURRENCES: u32 = 3;
/// The longest pause within such a succession.
pub const PAUSE: u64 = 2_000_000;
/// A root that stays this long, where roots had been changing, starts an incident of its own.
pub const STUCK: u64 = 5_000_000;

/// A process in one transaction.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Member {
    pub proc: usize,
    pub pid: i32,
    pub began: Timestamp,
}

/// One root with its waiters, in one sample.
#[derive(Clone, Debug)]
pub struct Sighting {
    pub root: Member,
    /// What they contend for: a relation, or else the lock itself. A row has no lasting address.
    pub subject: LockTag,
    /// Each with the start of its wait.
    pub waiters: Vec<(Member, Timestamp)>,
}

#[derive(Clone, Copy, Debug)]
pub struct Sample {
    pub at: Timestamp,
    /// The time that the sample stands for.
    pub weight: u64,
    /// The shortest wait that the history keeps.
    pub min_wait: u64,
    /// Waits that began before this had ended by the last look, sampled or not.
    pub horizon: Timestamp,
}

impl Sample {
    /// A wait that is seen at this age counts as long, since it may end just past `min_wait`.
    fn long_wait(&self) -> u64 {
        self.min_wait - self.min_wait / 10
    }
}

#[derive(Debug, Default)]
pub struct Update {
    /// For each sighting, the id of its pile-up and whether that is an incident yet.
    pub ids: Vec<(u64, bool)>,
    pub ended: Vec<Incident>,
}

#[derive(Default)]
pub struct PileUps {
    open: Vec<PileUp>,
    /// The waiters of the last sample, each with the start of its wait and its pile-up's id.
    waiters: HashMap<Member, (Timestamp, u64)>,
    /// For each subject, when its last incident ended and how many came in succession.
    recent: HashMap<LockTag, (Timestamp, u32)>,
    last_id: u64,
}

impl PileUps {
    /// Takes over from an earlier sampler, which left `open` incidents.
    pub fn resume(open: impl IntoIterator<Item = Incident>, last_id: u64) -> Self {
        Self { open: open.into_iter().map(PileUp::adopt).collect(), last_id, ..Self::default() }
    }

    pub fn last_id(&self) -> u64 {
        self.last_id
    }

    /// The incidents that still last.
    pub fn incidents(&self) -> impl Iterator<Item = &Incident> {
        self.open.iter().filter(|it| it.is_incident).map(|it| &it.incident)
    }

    /// When the next pile-up would become an incident.
    pub fn next_deadline(&self, sample: &Sample) -> Option<Timestamp> {
        let oldest =
            self.open.iter().filter(|it| !it.is_incident).map(|it| it.oldest_wait).min()?;
        Some(oldest.saturating_add_unsigned(sample.long_wait()))
    }

    /// Forgets which subjects recur. Returns the incidents that only this had kept open.
    pub fn forget_past(&mut self, sample: &Sample) -> Vec<Incident> {
        self.recent.clear();
        self.open.iter_mut().for_each(|it| it.recurrences = 0);
        let paused = self.open.extract_if(.., |it| it.gone_at.is_some());
        paused.filter_map(|it| it.end(sample)).collect()
    }

    /// Takes in a sample, whose largest sightings come first. `describe` gets a sighting's position,
    /// and says too whether its answer is sure. One that is not replaces no other.
    pub fn observe(
        &mut self,
        sample: &Sample,
        sightings: &[Sighting],
        mut describe: impl FnMut(usize) -> Option<(Culprit, bool)>,
    ) -> Update {
        let mut update = Update::default();
        self.recent.retain(|_, &mut (ended_at, _)| elapsed(ended_at, sample.at) < PAUSE);
        self.open.iter_mut().for_each(|it| it.begin_sample(sample));
        let stuck =
            |it: &mut PileUp| it.is_stuck(sample) && sightings.iter().any(|s| it.has_root(s));
        update.ended.extend(self.open.extract_if(.., stuck).filter_map(|it| it.end(sample)));

        let mut waiters = HashMap::new();
        let places = self.place(sightings);
        for (position, (sighting, place)) in sightings.iter().zip(places).enumerate() {
            let place = place.unwrap_or_else(|| self.start(sighting));
            let is_known =
                |member: &Member, since| self.waiters.get(member).is_some_and(|it| it.0 == since);
            let pile_up = &mut self.open[place];
            pile_up.add(sample, sighting, is_known, || describe(position));
            let id = pile_up.incident.id;
            waiters.extend(sighting.waiters.iter().map(|&(member, since)| (member, (since, id))));
            update.ids.push((id, pile_up.is_incident));
        }
        self.waiters = waiters;

        for over in self.open.extract_if(.., |it| it.finish_sample(sample)) {
            if over.is_incident {
                self.recent.insert(over.subject, (sample.at, over.recurrences.saturating_add(1)));
            }
            update.ended.extend(over.end(sample));
        }
        update
    }

    /// For each sighting, the pile-up that it continues.
    fn place(&self, sightings: &[Sighting]) -> Vec<Option<usize>> {
        let mut free: HashMap<_, _> =
            self.open.iter().enumerate().map(|(place, it)| (it.incident.id, place)).collect();
        let mut claim = |id| free.remove(&id);
        let with_root = |sighting| self.open.iter().find(|it| it.has_root(sighting));
        let mut places: Vec<_> =
            sightings.iter().map(|sighting| claim(with_root(sighting)?.incident.id)).collect();
        for (sighting, place) in sightings.iter().zip(&mut places).filter(|it| it.1.is_none()) {
            let on_subject = || {
                let open = self.open.iter().enumerate();
                open.filter(|(_, it)| it.subject == sighting.subject)
            };
            let waits_on = sighting.waiters.iter().filter_map(|(member, since)| {
                self.waiters.get(member).filter(|it| it.0 == *since).map(|it| it.1)
            });
            let members = sighting.waiters.iter().map(|it| &it.0).chain([&sighting.root]);
            let handed_over = members
                .filter_map(|member| Some(self.waiters.get(member)?.1))
                .filter(|&id| on_subject().any(|(_, it)| it.incident.id == id));
            *place = (waits_on.chain(handed_over).find_map(&mut claim))
                .or_else(|| Some(on_subject().find(|(_, it)| it.is_recurring())?.0));
        }
        places
    }

    fn start(&mut self, sighting: &Sighting) -> usize {
        self.last_id += 1;
        let recurrences = self.recent.get(&sighting.subject).map_or(0, |it| it.1);
        self.open.push(PileUp::new(self.last_id, recurrences));
        self.open.len() - 1
    }
}
