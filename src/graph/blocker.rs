//! A root: what kind of holder it is, what it holds, and what would free its waiters.

use std::collections::BTreeSet;

use pglockext_core::tag::{LockMode, LockType};
use pglockext_graph::remedy::{self, Release, Remedy};
use pglockext_graph::{PartyId, Root, WaitId};

use super::hooked;
use super::kind::{self, Kind, Scope};
use super::signal::{Guard, Signal};
use super::{Actor, Actors, LockQuery, Reason, Snapshot, Wait};
use crate::describe::Described;
use crate::names::Names;

/// The lock by which a root holds up the most waiters.
#[derive(Clone, Copy, Debug)]
pub struct Held {
    /// As the root holds it.
    pub mode: LockMode,
    /// The first wait for it.
    pub wait: Wait,
}

/// A row of `blockers`.
pub struct Blocker<'a> {
    pub root: &'a Root,
    pub actor: Actor,
    pub kind: Kind,
    /// `None` for a member of a cycle that only stands ahead of the others in a queue.
    pub held: Option<Held>,
    /// Those that share a lock on the awaited row with the root, and will be waited for next.
    pub(super) sharers: Vec<Actor>,
    scope: Scope,
    pub(super) release: Release,
    pub(super) remedy: Remedy,
    /// The remedy, step by step; empty if there is none.
    pub(super) signals: Vec<Signal>,
}

impl<'a> Blocker<'a> {
    /// Those with the most waiters come first.
    pub fn all(snapshot: &'a Snapshot, actors: &Actors) -> Vec<Self> {
        let roots = snapshot.graph.roots().iter();
        let mut all: Vec<_> = roots.map(|root| Self::assess(snapshot, actors, root)).collect();
        let releases: Vec<_> = all.iter().map(|blocker| blocker.release).collect();
        let remedies = remedy::choose(&snapshot.graph, &releases, |wait| is_ddl(snapshot, wait));
        for (blocker, remedy) in all.iter_mut().zip(remedies) {
            blocker.remedy = remedy;
            blocker.signals = blocker.plan_signals(snapshot, actors).unwrap_or_default();
        }
        all
    }

    pub fn describe(&self, names: &Names) -> Option<Described> {
        self.held.map(|Held { mode, wait }| Described::new(&wait.tag, mode, wait.about, names))
    }

    pub fn lock_query(&self) -> Option<LockQuery> {
        self.held.and_then(|held| hooked::lock_query(self.actor.process, held.mode, &held.wait))
    }

    pub fn remedy_sql(&self) -> Option<String> {
        Signal::sql(&self.signals)
    }

    pub fn remedy_pids(&self) -> Option<Vec<i32>> {
        (!self.signals.is_empty()).then(|| self.signals.iter().map(|signal| signal.pid).collect())
    }

    fn assess(snapshot: &Snapshot, actors: &Actors, root: &'a Root) -> Self {
        let actor = actors.read(snapshot.process(root.party));
        let held = snapshot.graph.chief_hold(root.party).and_then(|hold| {
            let mode = LockMode::in_mask(hold.modes).next_back()?;
            Some(Held { mode, wait: snapshot.wait(hold.wait) })
        });
        let kind = match Kind::of(&actor) {
            _ if !root.cycle.is_empty() => Kind::Cycle,
            // That lock is taken at commit, after the last chance to cancel.
            Kind::Active if held.is_some_and(|it| it.wait.reason == Reason::Notify) => {
                Kind::Committing
            }
            kind => kind,
        };
        let scope = match kind {
            _ if holds_session_lock(snapshot, root.party) => Scope::Session,
            Kind::Active if held.is_some_and(|it| rotates(&it.wait)) => Scope::Moment,
            _ => Scope::Transaction,
        };
        let release = kind::release(&actor, kind, scope, snapshot);
        // It was not idle in the snapshot, but ending its transaction.
        let kind =
            if (kind, release) == (Kind::Idle, Release::ByItself) { Kind::Active } else { kind };
        let sharers = held.filter(|_| kind != Kind::Cycle).and_then(|it| it.wait.next_blockers());
        let sharers = sharers.into_iter().flatten().map(|it| actors.read(it)).collect();
        let (remedy, signals) = (Remedy::None, Vec::new());
        Self { root, actor, kind, held, sharers, scope, release, remedy, signals }
    }

    /// `None` unless every step can be taken.
    fn plan_signals(&self, snapshot: &Snapshot, actors: &Actors) -> Option<Vec<Signal>> {
        let waiting =
            |party| Some(Guard::Statement { begun_by: snapshot.graph.waits_since(party)? });
        match &self.remedy {
            Remedy::CancelQueued(parties) => (parties.iter())
                .map(|&party| {
                    Signal::cancel(&actors.read(snapshot.process(party)), waiting(party)?)
                })
                .collect(),
            Remedy::CancelRoot | Remedy::TerminateRoot => {
                let guard = match (self.kind, self.scope) {
                    (Kind::Cycle, _) => waiting(self.root.party)?,
                    (_, Scope::Session) => Guard::Session,
                    _ => Guard::Transaction,
                };
                let sharers = self.sharers.iter().map(|sharer| {
                    let release =
                        kind::release(sharer, Kind::of(sharer), Scope::Transaction, snapshot);
                    signal(sharer, release, Guard::Transaction)
                });
                std::iter::once(signal(&self.actor, self.release, guard)).chain(sharers).collect()
            }
            Remedy::Futile | Remedy::None => None,
        }
    }
}

fn signal(actor: &Actor, release: Release, guard: Guard) -> Option<Signal> {
    match release {
        Release::ByHarmlessCancel | Release::ByCancel => Signal::cancel(actor, guard),
        Release::ByTermination => Signal::terminate(actor, guard),
        Release::ByItself | Release::NotByUs => None,
    }
}

/// Whether somebody waits for a lock that the party may keep beyond its transaction.
fn holds_session_lock(snapshot: &Snapshot, party: PartyId) -> bool {
    let advisory = snapshot.graph.blocked_by(party).filter_map(|wait| {
        let (tag, _) = snapshot.request(wait);
        matches!(tag.lock_type(), Some(LockType::Advisory | LockType::UserLock))
            .then(|| (tag, snapshot.graph.modes_against(party, wait)))
    });
    advisory.collect::<BTreeSet<_>>().into_iter().any(|(tag, modes)| {
        let is_session_lock = |mode| hooked::is_session_lock(snapshot.process(party), &tag, mode);
        LockMode::in_mask(modes).any(|mode| is_session_lock(mode).unwrap_or(true))
    })
}

fn rotates(wait: &Wait) -> bool {
    use LockType::{Extend, FrozenId, Page, SpecToken, Tuple};
    matches!(wait.tag.lock_type(), Some(Extend | FrozenId | Page | SpecToken | Tuple))
}

fn is_ddl(snapshot: &Snapshot, wait: WaitId) -> bool {
    let (tag, mode) = snapshot.request(wait);
    matches!(Reason::of(&tag, None), Reason::Lock(Some(LockType::Relation | LockType::Object)))
        && mode >= LockMode::ShareUpdateExclusive
}
