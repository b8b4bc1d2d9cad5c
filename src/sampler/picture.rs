//! One sample: the wait queues, with each waiter assigned to one root.

use std::cell::RefCell;

use pglockext_core::RelationKey;
use pglockext_core::saved::StatementKey;
use pglockext_core::tag::{LockMode, LockTag, LockType};
use pglockext_graph::PartyId;
use pglockext_history::pile_ups::{Participant, RootSighting};
use pglockext_history::records::{
    Blame, Culprit, LockRecord, Party, QueuedRequest, RootStory, StatementRecord,
};
use rustc_hash::FxHashMap;

use crate::graph::{Actors, Reason, Snapshot, Wait, party, story};
use crate::pg::clock::{self, Timestamp};
use crate::pg::sleepers::Sleeper;
use crate::pg::wait_queues::Process;
use crate::pg::{activity, sleepers};
use crate::store::published;

/// A low-priority request that holds others back for fewer microseconds has made no queue.
const BRIEF_HOLD_UP: u64 = 100_000;

#[derive(Clone, Copy)]
pub struct SampledWaiter {
    pub party: PartyId,
    pub since: Timestamp,
    pub blocker: PartyId,
    pub root: PartyId,
    /// The position of its root among [`Picture::roots`].
    pub group: usize,
    /// The one among itself and its blockers that waits for the root directly.
    pub gate: PartyId,
}

#[derive(Clone, Copy)]
pub struct Charge {
    pub blocker: Option<StatementKey>,
    pub root: Option<StatementKey>,
}

/// A blocker, and what decides which of its statements is to blame.
type Conflict = (PartyId, LockTag, LockMode, Option<RelationKey>);

#[derive(Default)]
pub struct Picture {
    pub snapshot: Snapshot,
    pub actors: Actors,
    pub waiters: Vec<SampledWaiter>,
    /// By party.
    waits: Vec<Option<Wait>>,
    /// Largest first.
    pub roots: Vec<PartyId>,
    /// Hundreds can wait for one blocker, which is read once.
    described: RefCell<FxHashMap<Conflict, Party>>,
    charged: RefCell<FxHashMap<Conflict, Option<StatementKey>>>,
}

impl Picture {
    pub fn take() -> Self {
        let snapshot = Snapshot::take();
        let (graph, chief) = (&snapshot.graph, snapshot.graph.chief_roots());
        let mut top_down: Vec<_> = graph.members().collect();
        top_down.sort_by_key(|(_, node)| node.depth);
        let mut gates = vec![None; chief.len()];
        let mut waiters: Vec<_> = (top_down.into_iter())
            .filter_map(|(party, node)| {
                let (blocker, root, since) =
                    (node.parent?, chief[party]?, graph.waits_since(party)?);
                let inherited = gates[blocker].filter(|_| blocker != root && party != root);
                let gate = *gates[party].insert(inherited.unwrap_or(party));
                Some(SampledWaiter { party, since, blocker, root, group: 0, gate })
            })
            .collect();
        // A root that is never the chief one, such as the second of two readers, is no pile-up.
        let mut groups: FxHashMap<_, _> = waiters.iter().map(|it| (it.root, 0)).collect();
        let roots = graph.roots().iter().map(|root| root.party);
        let roots: Vec<_> = roots.filter(|root| groups.contains_key(root)).collect();
        groups.extend(roots.iter().copied().zip(0..));
        waiters.iter_mut().for_each(|it| it.group = groups[&it.root]);
        let waits = (0..chief.len()).map(|party| snapshot.wait_of(party)).collect();
        Self { snapshot, waiters, waits, roots, ..Self::default() }
    }

    /// One for each root, in order.
    pub fn sightings(&self) -> Vec<RootSighting> {
        let sighting = |&root: &PartyId| {
            let wait = self.chief_wait(root).map(|(wait, _)| wait);
            let relation = wait.and_then(|wait| wait.relation_key());
            let subject = relation.map(|(dbid, relid)| LockTag::relation(dbid, relid));
            let subject = subject.or(wait.map(|wait| wait.tag)).unwrap_or_default();
            RootSighting { root: self.member(root), subject, waiters: Vec::new() }
        };
        let mut sightings: Vec<_> = self.roots.iter().map(sighting).collect();
        for waiter in &self.waiters {
            sightings[waiter.group].waiters.push((self.member(waiter.party), waiter.since));
        }
        sightings
    }

    /// The root of a group, and whether it was still in the way after it had been read.
    pub fn culprit(&self, group: usize) -> Option<(Culprit, bool)> {
        let root = *self.roots.get(group)?;
        let (wait, mode) = self.chief_wait(root)?;
        let child = self.chief_waiter(root)?;
        let lock = Some(LockRecord { mode, ..party::awaited(&wait) });
        let party = self.describe(root, child)?;
        let is_sure = self.still_waits(child) && self.still_holds(root, &party);
        Some((Culprit { lock, party, queued: self.queued(root) }, is_sure))
    }

    /// What the transaction of a group's root has done, if it is still in the way.
    pub fn story(&self, group: usize, incident_id: u64) -> Option<RootStory> {
        let root = *self.roots.get(group)?;
        let (actor, child) =
            (self.actors.read(self.snapshot.process(root)), self.chief_waiter(root)?);
        let lock_query = self.snapshot.lock_query(root, child);
        let statements = story::statements(actor.activity.as_ref()?, lock_query.as_ref());
        let (pid, role, xact_start) = (actor.pid()?, actor.role(), actor.xact_start());
        (!statements.is_empty() && self.still_waits(child)).then(|| RootStory {
            incident_id,
            seen_at: clock::now(),
            pid,
            role,
            xact_start,
            statements,
        })
    }

    fn chief_waiter(&self, root: PartyId) -> Option<PartyId> {
        let graph = &self.snapshot.graph;
        let child = graph.chief_hold(root).map(|hold| graph.waiter(hold.wait).party);
        child.or_else(|| self.child_of(root))
    }

    /// The request for a strong table lock that has waited longest for `root` with others behind it.
    pub fn queued(&self, root: PartyId) -> Option<QueuedRequest> {
        let in_queue = self.waiters.iter().filter(|it| it.root == root && it.party != it.gate);
        let waits =
            in_queue.filter_map(|it| Some((self.wait_of(it.party)?, self.wait_of(it.gate)?)));
        let strong = waits.filter(|(behind, gate)| {
            let is_brief = gate.is_low() && self.snapshot.age(behind.since) < BRIEF_HOLD_UP;
            behind.tag == gate.tag && gate.tag.is_strong(gate.mode) && !is_brief
        });
        let (_, wait) = strong.min_by_key(|(_, gate)| gate.since)?;
        let Party { pid, role, application_name, query, .. } =
            party::waiter(&self.actors.read(wait.process));
        let waited = self.snapshot.age(wait.since);
        Some(QueuedRequest { pid: pid?, role, application_name, query, mode: wait.mode, waited })
    }

    /// Who holds the waiter up, and whether they still did after they had been read.
    pub fn blame(&self, waiter: &SampledWaiter) -> Option<(Blame, bool)> {
        let gate = if waiter.party == waiter.root { self.child_of(waiter.root) } else { None };
        let blocker = self.describe(waiter.blocker, waiter.party)?;
        let root = (waiter.root != waiter.blocker)
            .then(|| self.describe(waiter.root, gate.unwrap_or(waiter.gate)))
            .flatten();
        let is_sure = self.still_waits(waiter.party)
            && self.still_holds(waiter.root, root.as_ref().unwrap_or(&blocker));
        let awaited = party::awaited(&self.wait_of(waiter.party)?);
        Some((Blame { awaited, blocker, root }, is_sure))
    }

    /// The statements that are charged with the waiter's time.
    pub fn charge(&self, waiter: &SampledWaiter) -> Charge {
        let root = self.statement_in_way(waiter.root, waiter.gate);
        Charge { blocker: self.blamed_statement(waiter), root }
    }

    fn blamed_statement(&self, waiter: &SampledWaiter) -> Option<StatementKey> {
        let (mut blocker, mut blocked) = (waiter.blocker, waiter.party);
        // A tuple lock only marks the first in line for a row that somebody else has locked.
        if self.wait_of(blocked)?.tag.is(LockType::Tuple)
            && self.wait_of(blocker).is_some_and(|wait| wait.reason == Reason::Row)
        {
            (blocker, blocked) = (self.snapshot.graph.node(blocker).parent?, blocker);
        }
        self.statement_in_way(blocker, blocked)
    }

    fn statement_in_way(&self, blocker: PartyId, blocked: PartyId) -> Option<StatementKey> {
        let find = || Some(self.snapshot.lock_query(blocker, blocked)?.key);
        *self.charged.borrow_mut().entry(self.conflict(blocker, blocked)?).or_insert_with(find)
    }

    /// Each process that sleeps, with its waiter and since when. The graph has one waiter for a
    /// whole parallel group.
    pub fn sleeps(&self, sleepers: &[Sleeper]) -> Vec<(&SampledWaiter, Process, Timestamp)> {
        let in_groups: Vec<_> = sleepers.iter().filter(|it| it.leader.is_some()).collect();
        let mut sleeps = Vec::with_capacity(self.waiters.len());
        for waiter in &self.waiters {
            let Some(Wait { process, .. }) = self.wait_of(waiter.party) else { continue };
            let leader = Some(self.snapshot.process(waiter.party).proc);
            let others = in_groups.iter().filter(|it| it.leader == leader && it.process != process);
            sleeps.extend(others.map(|it| (waiter, it.process, it.since)));
            sleeps.push((waiter, process, waiter.since));
        }
        sleeps
    }

    pub fn still_waits(&self, waiter: PartyId) -> bool {
        self.wait_of(waiter).is_some_and(|wait| {
            wait.reason == Reason::RowQueue
                || sleepers::sleeper(wait.process.proc).is_some_and(|it| it.since <= wait.since)
        })
    }

    /// A hooked backend names the statement of each lock for as long as it holds it.
    fn still_holds(&self, blocker: PartyId, described: &Party) -> bool {
        let Process { proc, pid } = self.snapshot.process(blocker);
        described.lock_query != StatementRecord::default() || !published::is_hooked(proc, pid)
    }

    pub fn wait_of(&self, party: PartyId) -> Option<Wait> {
        *self.waits.get(party)?
    }

    pub fn member(&self, party: PartyId) -> Participant {
        let Process { proc, pid } = self.snapshot.process(party);
        Participant { proc, pid, began: activity::busy_since(proc, pid).unwrap_or(0) }
    }

    fn child_of(&self, party: PartyId) -> Option<PartyId> {
        Some(self.waiters.iter().find(|it| it.blocker == party)?.party)
    }

    /// The first wait for the lock by which the root holds up the most, and the mode that it holds.
    fn chief_wait(&self, root: PartyId) -> Option<(Wait, LockMode)> {
        match self.snapshot.graph.chief_hold(root) {
            Some(hold) => {
                let first = self.snapshot.wait(hold.wait);
                // One that has woken since the snapshot no longer says which row it wanted.
                let on_lock = self.waits.iter().flatten().filter(|wait| wait.tag == first.tag);
                let is_vague = first.tag.is(LockType::Transaction) && first.about.is_none();
                let clearer = is_vague.then(|| on_lock.copied().find(|wait| wait.about.is_some()));
                Some((
                    clearer.flatten().unwrap_or(first),
                    LockMode::in_mask(hold.modes).next_back()?,
                ))
            }
            // In a cycle, it may only stand ahead of the others.
            None => self.wait_of(root).map(|wait| (wait, wait.mode)),
        }
    }

    fn conflict(&self, blocker: PartyId, blocked: PartyId) -> Option<Conflict> {
        let wait = self.wait_of(blocked)?;
        Some((blocker, wait.tag, wait.mode, wait.relation_key()))
    }

    pub fn describe(&self, blocker: PartyId, blocked: PartyId) -> Option<Party> {
        let read = || {
            let lock_query = self.snapshot.lock_query(blocker, blocked);
            party::blocker(&self.actors.read(self.snapshot.process(blocker)), lock_query)
        };
        let mut described = self.described.borrow_mut();
        Some(described.entry(self.conflict(blocker, blocked)?).or_insert_with(read).clone())
    }
}
