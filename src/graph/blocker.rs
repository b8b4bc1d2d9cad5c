//! A root: what kind of holder it is, what it holds, and what would free its waiters.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};

use pglockext_core::tag::{LockMode, LockType};
use pglockext_graph::remedy::{self, Release, RemedyChoice as Choice, Request};
use pglockext_graph::{PartyId, Root, WaitId};

use super::aftermath::Aftermath;
use super::kind::{self, BlockerKind, LockScope};
use super::remedy::{Aim, Guard, Remedy, RemedyStep};
use super::{Actor, Actors, LockQuery, Reason, Snapshot, Wait, hooked};
use crate::lookup::describe::Described;
use crate::lookup::names::Names;

/// The lock by which a root holds up the most waiters.
#[derive(Clone, Copy, Debug)]
pub struct HeldByRoot {
    /// As the root holds it.
    pub mode: LockMode,
    /// The first wait for it.
    pub wait: Wait,
}

/// A row of `blockers`.
pub struct Blocker<'a> {
    pub root: &'a Root,
    pub actor: Actor,
    pub kind: BlockerKind,
    /// `None` for a member of a cycle that only stands ahead of the others in a queue.
    pub held: Option<HeldByRoot>,
    /// Those that share a lock on the awaited row with the root, and will be waited for next.
    pub(super) sharers: Vec<Actor>,
    /// A wait for a lock that the root may keep beyond its transaction.
    session_lock: Option<Wait>,
    pub(super) release: Release,
    pub remedy: Option<Remedy>,
}

impl<'a> Blocker<'a> {
    /// Those with the most waiters come first.
    pub fn all(snapshot: &'a Snapshot, actors: &Actors) -> Vec<Self> {
        let roots = snapshot.graph.roots().iter();
        let mut all: Vec<_> = roots.map(|root| Self::assess(snapshot, actors, root)).collect();
        let releases: Vec<_> = all.iter().map(|blocker| blocker.release).collect();
        // One request can wait for hundreds of roots.
        let requests = RefCell::new(HashMap::new());
        let choices = remedy::choose(&snapshot.graph, &releases, |wait| {
            let classify = || request(snapshot, actors, wait);
            *requests.borrow_mut().entry((wait.queue, wait.position)).or_insert_with(classify)
        });
        for (blocker, choice) in all.iter_mut().zip(choices) {
            blocker.remedy = blocker.plan(choice, snapshot, actors);
        }
        all
    }

    pub fn describe(&self, names: &Names) -> Option<Described> {
        self.held
            .map(|HeldByRoot { mode, wait }| Described::new(&wait.tag, mode, wait.about, names))
    }

    pub fn lock_query(&self) -> Option<LockQuery> {
        self.held.and_then(|held| hooked::lock_query(self.actor.process, held.mode, &held.wait))
    }

    fn assess(snapshot: &Snapshot, actors: &Actors, root: &'a Root) -> Self {
        let actor = actors.read(snapshot.process(root.party));
        let held = snapshot.graph.chief_hold(root.party).and_then(|hold| {
            let mode = LockMode::in_mask(hold.modes).next_back()?;
            Some(HeldByRoot { mode, wait: snapshot.wait(hold.wait) })
        });
        let kind = match BlockerKind::of(&actor) {
            _ if !root.cycle.is_empty() => BlockerKind::Cycle,
            // That lock is taken at commit, after the last chance to cancel.
            BlockerKind::Active if held.is_some_and(|it| it.wait.reason == Reason::Notify) => {
                BlockerKind::Committing
            }
            kind => kind,
        };
        let session_lock = session_lock(snapshot, root.party);
        let scope = match kind {
            _ if session_lock.is_some() => LockScope::Session,
            BlockerKind::Active | BlockerKind::WaitingForClient
                if held.is_some_and(|it| rotates(&it.wait)) =>
            {
                LockScope::Moment
            }
            _ => LockScope::Transaction,
        };
        let release = kind::release(&actor, kind, scope, snapshot);
        // It was not idle in the snapshot, but ending its transaction.
        let kind = if (kind, release) == (BlockerKind::Idle, Release::ByItself) {
            BlockerKind::Active
        } else {
            kind
        };
        let sharers =
            held.filter(|_| kind != BlockerKind::Cycle).and_then(|it| it.wait.next_blockers());
        let sharers = sharers.into_iter().flatten().map(|it| actors.read(it)).collect();
        Self { root, actor, kind, held, sharers, session_lock, release, remedy: None }
    }

    fn plan(&self, choice: Choice, snapshot: &Snapshot, actors: &Actors) -> Option<Remedy> {
        match choice {
            Choice::CancelQueued(parties) => {
                let cancel = |party| {
                    let guard = Guard::Statement(snapshot.wait_of(party)?);
                    RemedyStep::new(&actors.read(snapshot.process(party)), Release::ByCancel, guard)
                };
                Remedy::new(Aim::Queue, parties.into_iter().map(cancel))
            }
            Choice::CancelRoot | Choice::TerminateRoot if self.kind == BlockerKind::Cycle => {
                Remedy::new(Aim::Root, std::iter::once(self.break_cycle(snapshot, actors)))
            }
            Choice::CancelRoot | Choice::TerminateRoot => {
                let guard = self.session_lock.map_or(Guard::Transaction, Guard::Session);
                let sharers = self.sharers.iter().map(|sharer| {
                    let release = kind::release(
                        sharer,
                        BlockerKind::of(sharer),
                        LockScope::Transaction,
                        snapshot,
                    );
                    RemedyStep::new(sharer, release, Guard::Transaction)
                });
                let root = RemedyStep::new(&self.actor, self.release, guard);
                Remedy::new(Aim::Root, std::iter::once(root).chain(sharers))
            }
            Choice::Futile | Choice::None => None,
        }
    }

    /// The step for the first member of the ring that leaves nothing to repair, or else the first.
    fn break_cycle(&self, snapshot: &Snapshot, actors: &Actors) -> Option<RemedyStep> {
        let step = |party| {
            let actor = actors.read(snapshot.process(party));
            let is_session = session_lock(snapshot, party).is_some();
            let scope = if is_session { LockScope::Session } else { LockScope::Transaction };
            let release = kind::release(&actor, BlockerKind::of(&actor), scope, snapshot);
            RemedyStep::new(&actor, release, Guard::Statement(snapshot.wait_of(party)?))
        };
        let first = self.root.party;
        let next = |&party: &PartyId| snapshot.graph.node(party).parent.filter(|&it| it != first);
        let ring = std::iter::successors(Some(first), next).take(self.root.cycle.len());
        let is_clean =
            |step: &RemedyStep| !step.aftermath.is_some_and(Aftermath::is_worth_avoiding);
        ring.filter_map(step).find(is_clean).or_else(|| step(first))
    }
}

/// A wait for a lock that the party may keep beyond its transaction.
fn session_lock(snapshot: &Snapshot, party: PartyId) -> Option<Wait> {
    let advisory = snapshot.graph.blocked_by(party).filter_map(|wait| {
        let (tag, _) = snapshot.request(wait);
        matches!(tag.lock_type(), Some(LockType::Advisory | LockType::UserLock))
            .then(|| ((tag, snapshot.graph.modes_against(party, wait)), wait))
    });
    advisory.collect::<BTreeMap<_, _>>().into_iter().find_map(|((tag, modes), wait)| {
        let is_session_lock = |mode| hooked::is_session_lock(snapshot.process(party), &tag, mode);
        let may_be = LockMode::in_mask(modes).any(|mode| is_session_lock(mode).unwrap_or(true));
        may_be.then(|| snapshot.wait(wait))
    })
}

fn rotates(wait: &Wait) -> bool {
    use LockType::{Extend, FrozenId, Page, SpecToken, Tuple};
    matches!(wait.tag.lock_type(), Some(Extend | FrozenId | Page | SpecToken | Tuple))
}

fn request(snapshot: &Snapshot, actors: &Actors, wait: WaitId) -> Request {
    let (tag, mode) = snapshot.request(wait);
    let is_strong = mode >= LockMode::ShareUpdateExclusive
        && matches!(
            Reason::of(&tag, None),
            Reason::Lock(Some(LockType::Relation | LockType::Object))
        );
    let actor = is_strong.then(|| actors.read(snapshot.process(snapshot.graph.waiter(wait).party)));
    match actor.filter(|actor| !actor.is_restarted()) {
        Some(actor) if Aftermath::of(&actor).is_some_and(Aftermath::is_worth_avoiding) => {
            Request::HalfDoneDdl
        }
        Some(_) => Request::Ddl,
        None => Request::Other,
    }
}
