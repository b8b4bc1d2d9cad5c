//! Follows pile-ups from one sample to the next.
//!
//! A pile-up is all who wait behind one root. It goes on under a new root when its waiters do, as
//! when a row passes from one transaction to the next. It counts as an incident once one of its
//! waits is long enough for the history. Before that it only has an id, so that a wait which ends
//! between two samples can name it.

mod pile_up;

use pglockext_core::tag::LockTag;
use rustc_hash::FxHashMap;

use crate::records::{Culprit, Incident};
use crate::{Timestamp, elapsed};
use pile_up::PileUp;

/// A commit wakes all who wait for a row, and for a moment nobody waits. A pile-up outlasts this.
pub const GAP: u64 = 150_000;
/// After this many incidents in quick succession, or changes of root, a subject is hot: one incident
/// takes in all pile-ups on it.
pub const RECURRENCES: u32 = 3;
/// The longest pause within such a succession.
pub const PAUSE: u64 = 2_000_000;
/// A root that stays this long, among roots that keep changing, starts an incident of its own.
pub const STUCK: u64 = 5_000_000;

/// A process in one transaction.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Participant {
    pub proc: usize,
    pub pid: i32,
    pub began: Timestamp,
}

/// One root with its waiters, in one sample.
#[derive(Clone, Debug)]
pub struct RootSighting {
    pub root: Participant,
    /// What they contend for: a relation, or else the lock itself. A row has no lasting address.
    pub subject: LockTag,
    /// Each with the start of its wait.
    pub waiters: Vec<(Participant, Timestamp)>,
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

#[derive(Clone, Copy)]
struct Seen {
    at: Timestamp,
    /// The start of its wait.
    since: Timestamp,
    pile_up: u64,
}

#[derive(Default)]
pub struct PileUps {
    open: Vec<PileUp>,
    /// The waiters of the last sample, and of those within a [`GAP`] before it.
    waiters: FxHashMap<Participant, Seen>,
    /// The roots of the last sample, and since when each has been one.
    roots: FxHashMap<Participant, Timestamp>,
    /// For each subject, when its last incident ended and how many came in succession.
    recent: FxHashMap<LockTag, (Timestamp, u32)>,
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
        let oldest = self
            .open
            .iter()
            .filter(|it| !it.is_incident && it.gone_at.is_none())
            .map(|it| it.oldest_wait)
            .min()?;
        Some(oldest.saturating_add_unsigned(sample.long_wait()))
    }

    /// Forgets which subjects recur. Returns the incidents that were open with nobody waiting.
    pub fn forget_past(&mut self, sample: &Sample) -> Vec<Incident> {
        self.recent.clear();
        self.open.iter_mut().for_each(|it| it.recurrences = 0);
        let paused = self.open.extract_if(.., |it| it.gone_at.is_some());
        paused.filter_map(|it| it.end(sample)).collect()
    }

    /// Learns whom a blocking timeout has stopped. Call it before the sample that misses them.
    pub fn note_stops(&mut self, stopped_at: impl Fn(Participant) -> Option<Timestamp>) {
        let waiters = self.waiters.iter();
        let waiters: Vec<_> = waiters
            .filter_map(|(&member, seen)| Some((seen.pile_up, stopped_at(member)?)))
            .collect();
        for pile_up in &mut self.open {
            let own = waiters.iter().filter(|(id, _)| *id == pile_up.incident.id);
            pile_up.note_stops(&stopped_at, own.map(|&(_, at)| at).max());
        }
    }

    /// Takes in a sample, whose largest sightings come first. `describe` gets a sighting's position,
    /// and says too whether its answer is sure. One that is not replaces no other.
    pub fn observe(
        &mut self,
        sample: &Sample,
        sightings: &[RootSighting],
        mut describe: impl FnMut(usize) -> Option<(Culprit, bool)>,
    ) -> Update {
        let mut update = Update::default();
        self.recent.retain(|_, &mut (ended_at, _)| elapsed(ended_at, sample.at) < PAUSE);
        self.open.iter_mut().for_each(|it| it.begin_sample(sample));
        let since = |it: &RootSighting| (it.root, *self.roots.get(&it.root).unwrap_or(&sample.at));
        self.roots = sightings.iter().map(since).collect();

        let places = self.place(sample, sightings);
        for (position, (sighting, place)) in sightings.iter().zip(places).enumerate() {
            let place = place.unwrap_or_else(|| self.start(sample, sighting));
            let pile_up = &mut self.open[place];
            let id = pile_up.incident.id;
            let note = |member, since| {
                let earlier =
                    self.waiters.insert(member, Seen { at: sample.at, since, pile_up: id });
                earlier.is_some_and(|earlier| earlier.since == since)
            };
            pile_up.add(sample, sighting, note, || describe(position));
            update.ids.push((id, pile_up.is_incident));
        }
        self.waiters.retain(|_, seen| elapsed(seen.at, sample.at) < GAP);

        for over in self.open.extract_if(.., |it| it.finish_sample(sample)) {
            if over.is_incident {
                let (ended_at, count) = self.recent.entry(over.subject).or_default();
                (*ended_at, *count) = (sample.at, over.recurrences.max(*count).saturating_add(1));
            }
            update.ended.extend(over.end(sample));
        }
        update
    }

    /// For each sighting, the pile-up that it continues.
    fn place(&self, sample: &Sample, sightings: &[RootSighting]) -> Vec<Option<usize>> {
        let by_id: FxHashMap<_, _> = self.open.iter().map(|it| it.incident.id).zip(0..).collect();
        let place = |sighting: &RootSighting| {
            let is_stuck = self.is_stuck(sample, sighting);
            let may_join = |&place: &usize| !(is_stuck && self.open[place].keeps_changing());
            let on_subject = |&place: &usize| self.open[place].subject == sighting.subject;
            let all = || (0..self.open.len()).filter(may_join);
            let same_root = all().filter(|&place| self.open[place].has_root(sighting));
            let hot = all().filter(on_subject).filter(|&it| !is_stuck && self.open[it].is_hot());
            let same_wait = sighting.waiters.iter().filter_map(|(member, since)| {
                let seen = self.waiters.get(member).filter(|seen| seen.since == *since)?;
                by_id.get(&seen.pile_up).copied()
            });
            let members = sighting.waiters.iter().map(|it| &it.0).chain([&sighting.root]);
            let handed_over = members
                .filter_map(|member| by_id.get(&self.waiters.get(member)?.pile_up).copied())
                .filter(on_subject);
            same_root.chain(hot).chain(same_wait.chain(handed_over).filter(may_join)).next()
        };
        sightings.iter().map(place).collect()
    }

    fn is_stuck(&self, sample: &Sample, sighting: &RootSighting) -> bool {
        self.roots.get(&sighting.root).is_some_and(|&since| elapsed(since, sample.at) >= STUCK)
    }

    fn start(&mut self, sample: &Sample, sighting: &RootSighting) -> usize {
        self.last_id += 1;
        let recent =
            self.recent.get(&sighting.subject).filter(|_| !self.is_stuck(sample, sighting));
        self.open.push(PileUp::new(self.last_id, recent.map_or(0, |it| it.1)));
        self.open.len() - 1
    }
}
