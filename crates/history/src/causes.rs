//! Gives each moment of waiting to one cause: the root of its chain.
//!
//! A root that stays in the way for [`LONG`] is a *stall*, and a cause by itself. Shorter ones take
//! *turns*, and all who do so at one table or advisory key are one cause. Which it is shows only
//! later, so a root's waiting is held back until it has stayed that long, or gone.

use std::collections::{BTreeMap, HashMap};

use pglockext_core::RelationKey;
use pglockext_core::tag::LockTag;
use serde::{Deserialize, Serialize};

use crate::pile_ups::{Participant, Sample};
use crate::records::{Culprit, StatementRecord};
use crate::shelf::Shelved;
use crate::{Timestamp, elapsed};

/// Somewhat less than a wait that advice calls long, which may end between two samples.
pub const LONG: u64 = 350_000;
/// The most bytes of an encoded [`Cause`].
pub const MAX_CAUSE: usize = 5568;
/// Turns end after this pause. They also start anew at this age, so that old waiting can expire.
const PAUSE: u64 = 10_000_000;
const MAX_AGE: u64 = 300_000_000;
/// Turns are described again this often.
const DESCRIPTION_AGE: u64 = 1_000_000;
/// Less waiting than this is not worth a place.
const NEGLIGIBLE: u64 = 100_000;
const MAX_TURNS: usize = 1024;
const MAX_RELATIONS: usize = 8;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum RootKind {
    #[default]
    Working,
    IdleInTransaction,
    /// In no transaction, so it holds a session's lock.
    Idle,
    Autovacuum,
    WraparoundAutovacuum,
    /// A prepared transaction, or recovery.
    NoSession,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CauseDescription {
    pub culprit: Culprit,
    pub root_kind: RootKind,
    /// The role and statement of one who waited for the root directly.
    pub waiter: (u32, StatementRecord),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Cause {
    pub id: u64,
    pub incident_id: Option<u64>,
    pub is_stall: bool,
    pub has_ended: bool,
    /// When a stall's root got in the way, or the turns began.
    pub started_at: Timestamp,
    pub last_seen: Timestamp,
    /// The longest that one waiter has spent behind a stall's root.
    pub longest_wait: u64,
    pub waiting: Waiting,
    pub description: CauseDescription,
}

impl Shelved for Cause {
    fn id(&self) -> u64 {
        self.id
    }

    fn total_wait(&self) -> u64 {
        self.waiting.total
    }

    fn has_ended(&self) -> bool {
        self.has_ended
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Waiting {
    pub total: u64,
    pub peak_waiters: usize,
    /// What was spent waiting for rows, by their table, which need not be the one that the root held.
    pub for_rows: BTreeMap<RelationKey, u64>,
}

impl Waiting {
    fn add(&mut self, more: &Self) {
        self.total += more.total;
        self.peak_waiters = self.peak_waiters.max(more.peak_waiters);
        for (&relation, time) in &more.for_rows {
            if self.for_rows.len() < MAX_RELATIONS || self.for_rows.contains_key(&relation) {
                *self.for_rows.entry(relation).or_default() += time;
            }
        }
    }
}

/// One root with its waiters, in one sample.
#[derive(Clone, Debug)]
pub struct Chain {
    pub root: Participant,
    pub incident_id: Option<u64>,
    pub links: Vec<Link>,
}

/// One waiter.
#[derive(Clone, Copy, Debug)]
pub struct Link {
    pub since: Timestamp,
    pub is_direct: bool,
    /// What the root holds that it is stuck behind. All rows of a table are one subject.
    pub subject: LockTag,
    /// The table whose row it wants itself.
    pub row_of: Option<RelationKey>,
}

impl Chain {
    /// Each waiter counts for the time that `weight` gives it.
    fn by_subject(&self, weight: impl Fn(&Link) -> u64) -> BTreeMap<LockTag, Waiting> {
        let mut shares = BTreeMap::<_, Waiting>::new();
        for link in &self.links {
            let share = shares.entry(link.subject).or_default();
            share.total += weight(link);
            share.peak_waiters += 1;
            link.row_of.inspect(|&it| *share.for_rows.entry(it).or_default() += weight(link));
        }
        shares
    }

    fn oldest_direct_wait(&self) -> Option<Timestamp> {
        self.links.iter().filter(|link| link.is_direct).map(|link| link.since).min()
    }

    /// The earliest that the root can have got in the way.
    fn start(&self, now: Timestamp) -> Timestamp {
        self.oldest_direct_wait().unwrap_or(now).max(self.root.began)
    }

    /// The cause as one look shows it, for a root that was not in the way before `not_before`.
    pub fn at_a_glance(
        &self,
        now: Timestamp,
        not_before: Timestamp,
        describe: impl FnOnce(LockTag) -> Option<CauseDescription>,
    ) -> Option<Cause> {
        let started_at = self.start(now).max(not_before);
        let shares = self.by_subject(|link| elapsed(link.since.max(started_at), now));
        let mut cause = Cause { started_at, is_stall: true, ..Cause::default() };
        cause.description = describe(chief_subject(&shares)?)?;
        cause.extend_stall(now, self, &shares);
        Some(cause)
    }
}

fn chief_subject(shares: &BTreeMap<LockTag, Waiting>) -> Option<LockTag> {
    shares.iter().max_by_key(|(_, share)| share.total).map(|(&subject, _)| subject)
}

impl Cause {
    fn extend_stall(&mut self, now: Timestamp, chain: &Chain, shares: &BTreeMap<LockTag, Waiting>) {
        let waits = chain.links.iter().map(|link| elapsed(link.since.max(self.started_at), now));
        self.longest_wait = waits.fold(self.longest_wait, u64::max);
        self.waiting = Waiting { peak_waiters: self.waiting.peak_waiters, ..Waiting::default() };
        shares.values().for_each(|share| self.waiting.add(share));
        self.waiting.peak_waiters = self.waiting.peak_waiters.max(chain.links.len());
        (self.last_seen, self.incident_id) = (now, chain.incident_id.or(self.incident_id));
    }

    /// Its waits may have lasted until just now, and advice may have shown them so.
    fn ended_by(mut self, now: Timestamp) -> Self {
        let unseen = elapsed(self.last_seen, now).min(LONG / 2);
        self.longest_wait += unseen;
        self.description.culprit.queued.iter_mut().for_each(|queued| queued.waited += unseen);
        Self { has_ended: true, ..self }
    }

    /// Adds what a later look at the same stall shows.
    #[must_use]
    pub fn brought_up_to(mut self, seen: Self) -> Self {
        self.describe_again(seen.description);
        self.longest_wait = self.longest_wait.max(seen.longest_wait);
        self.waiting.total = self.waiting.total.max(seen.waiting.total);
        self.waiting.peak_waiters = self.waiting.peak_waiters.max(seen.waiting.peak_waiters);
        Self { last_seen: seen.last_seen, ..self }
    }

    /// Takes a later description of a stall, but keeps the longest that a request was queued.
    fn describe_again(&mut self, mut later: CauseDescription) {
        let queued = [self.description.culprit.queued.take(), later.culprit.queued.take()];
        later.culprit.queued = queued.into_iter().flatten().max_by_key(|it| it.waited);
        self.description = later;
    }
}

/// A root, for as long as consecutive samples find it in the way.
#[derive(Default)]
struct Stay {
    began: Timestamp,
    shares: BTreeMap<LockTag, Waiting>,
    /// Its `id` is 0 until it is a stall.
    cause: Cause,
    /// How many more samples found the root as it is described than otherwise.
    lead: u32,
}

struct Turns {
    cause: Cause,
    described_at: Timestamp,
}

#[derive(Default)]
pub struct Causes {
    /// By `PGPROC` number and pid.
    stays: HashMap<(usize, i32), Stay>,
    turns: HashMap<LockTag, Turns>,
    /// The last sample in which anybody waited, if that was the previous one.
    previous: Option<Timestamp>,
    pub last_id: u64,
}

impl Causes {
    pub fn after(last_id: u64) -> Self {
        Self { last_id, ..Self::default() }
    }

    /// Takes in a sample, and returns the causes that changed. `describe` gets a chain's position
    /// and a subject; it gives `None` if the root has let go meanwhile.
    pub fn observe(
        &mut self,
        sample: &Sample,
        chains: &[Chain],
        mut describe: impl FnMut(usize, LockTag) -> Option<CauseDescription>,
    ) -> Vec<Cause> {
        let (mut earlier, mut changed) = (std::mem::take(&mut self.stays), Vec::new());
        for (position, chain) in chains.iter().enumerate() {
            let key = (chain.root.proc, chain.root.pid);
            // The holder of a session's lock stays in the way from one transaction to the next.
            let has_held_on = chain.oldest_direct_wait().is_some_and(|it| Some(it) < self.previous);
            let is_same =
                earlier.get(&key).is_some_and(|it| it.began == chain.root.began || has_held_on);
            let mut stay = is_same.then(|| earlier.remove(&key)).flatten().unwrap_or_else(|| {
                let started_at = chain.start(sample.at).max(self.previous.unwrap_or(0));
                Stay { cause: Cause { started_at, ..Cause::default() }, ..Stay::default() }
            });
            stay.began = chain.root.began;
            for (subject, share) in chain.by_subject(|_| sample.weight) {
                stay.shares.entry(subject).or_default().add(&share);
            }
            stay.cause.extend_stall(sample.at, chain, &stay.shares);
            if elapsed(stay.cause.started_at, sample.at) < LONG {
                for &subject in stay.shares.keys() {
                    self.see_turn(sample, subject, || describe(position, subject));
                }
            } else if let Some(now) =
                chief_subject(&stay.shares).and_then(|it| describe(position, it))
            {
                changed.push(self.see_stall(&mut stay, now));
            }
            self.stays.insert(key, stay);
        }
        self.previous = (!chains.is_empty()).then_some(sample.at);
        let mut taken = Vec::new();
        for stay in earlier.into_values() {
            if stay.cause.is_stall {
                changed.push(stay.cause.ended_by(sample.at));
            } else {
                self.add_turn(&stay, &mut taken);
            }
        }
        changed.extend(self.changed_turns(sample, taken));
        changed
    }

    fn see_stall(&mut self, stay: &mut Stay, mut now: CauseDescription) -> Cause {
        if !std::mem::replace(&mut stay.cause.is_stall, true) {
            self.last_id += 1;
            stay.cause.id = self.last_id;
        }
        // A root that sat idle for a minute is not a working one because it was last seen committing.
        if stay.lead == 0 || now.root_kind == stay.cause.description.root_kind {
            stay.lead += 1;
        } else {
            (stay.lead, now.root_kind) = (stay.lead - 1, stay.cause.description.root_kind);
        }
        stay.cause.describe_again(now);
        stay.cause.clone()
    }

    fn see_turn(
        &mut self,
        sample: &Sample,
        subject: LockTag,
        describe: impl FnOnce() -> Option<CauseDescription>,
    ) {
        let is_due = match self.turns.get(&subject) {
            Some(turns) => elapsed(turns.described_at, sample.at) >= DESCRIPTION_AGE,
            None => self.turns.len() < MAX_TURNS,
        };
        if let Some(description) = is_due.then(describe).flatten() {
            let turns = self.turns.entry(subject).or_insert_with(|| {
                self.last_id += 1;
                let (id, at) = (self.last_id, sample.at);
                let cause = Cause { id, started_at: at, last_seen: at, ..Cause::default() };
                Turns { cause, described_at: at }
            });
            (turns.cause.description, turns.described_at) = (description, sample.at);
        }
    }

    fn add_turn(&mut self, stay: &Stay, taken: &mut Vec<LockTag>) {
        for (subject, share) in &stay.shares {
            if let Some(Turns { cause, .. }) = self.turns.get_mut(subject) {
                cause.waiting.add(share);
                cause.last_seen = stay.cause.last_seen;
                cause.incident_id = stay.cause.incident_id.or(cause.incident_id);
                taken.push(*subject);
            }
        }
    }

    fn changed_turns(&mut self, sample: &Sample, mut taken: Vec<LockTag>) -> Vec<Cause> {
        let is_over = |_: &LockTag, turns: &mut Turns| {
            elapsed(turns.cause.last_seen.max(turns.described_at), sample.at) >= PAUSE
                || elapsed(turns.cause.started_at, sample.at) >= MAX_AGE
        };
        let ended = self.turns.extract_if(is_over);
        let mut changed: Vec<_> =
            ended.map(|(_, it)| Cause { has_ended: true, ..it.cause }).collect();
        taken.sort_unstable();
        taken.dedup();
        changed.extend(taken.iter().filter_map(|it| Some(self.turns.get(it)?.cause.clone())));
        changed.retain(|cause| cause.waiting.total >= NEGLIGIBLE);
        changed
    }
}
