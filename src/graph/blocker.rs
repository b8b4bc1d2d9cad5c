//! A root: what kind of holder it is, what it holds, and what would free its waiters.

use pglockext_core::tag::{LockMode, LockType};
use pglockext_graph::remedy::{self, Release, Remedy};
use pglockext_graph::{PartyId, Root, WaitId};

use super::hooked;
use super::signal::{Guard, Signal};
use super::{Actor, Actors, LockQuery, Reason, Snapshot, Wait};
use crate::describe::Described;
use crate::names::Names;
use crate::pg::activity::{Activity, ProcessKind, State};
use crate::pg::process;

/// The column `blockers.kind`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Active,
    IdleInTransaction,
    Idle,
    Committing,
    PreparedTransaction,
    Autovacuum,
    WraparoundAutovacuum,
    Recovery,
    Cycle,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Active => "active",
            Self::IdleInTransaction => "idle_in_transaction",
            Self::Idle => "idle",
            Self::Committing => "committing",
            Self::PreparedTransaction => "prepared_transaction",
            Self::Autovacuum => "autovacuum",
            Self::WraparoundAutovacuum => "wraparound_autovacuum",
            Self::Recovery => "recovery",
            Self::Cycle => "cycle",
        }
    }

    fn of(actor: &Actor) -> Self {
        let Some(activity) = &actor.activity else {
            return match &actor.prepared {
                Some(prepared) if !prepared.busy => Self::PreparedTransaction,
                _ if actor.pid().is_none() => Self::Committing,
                _ => Self::Active,
            };
        };
        match activity.kind {
            ProcessKind::Startup => Self::Recovery,
            ProcessKind::Autovacuum => Self::Autovacuum,
            ProcessKind::WraparoundAutovacuum => Self::WraparoundAutovacuum,
            ProcessKind::Other if activity.committing => Self::Committing,
            ProcessKind::Other => Self::of_session(activity),
        }
    }

    fn of_session(activity: &Activity) -> Self {
        let is_idle = match activity.state {
            Some(State::Idle) => return Self::Idle,
            Some(State::IdleInTransaction | State::IdleInAbortedTransaction) => {
                return Self::IdleInTransaction;
            }
            Some(State::Disabled) => activity.wait_event() == Some("ClientRead"),
            _ => false,
        };
        match (is_idle, activity.in_transaction) {
            (true, true) => Self::IdleInTransaction,
            (true, false) => Self::Idle,
            (false, _) => Self::Active,
        }
    }
}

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
        let sharers = held.filter(|_| kind != Kind::Cycle).and_then(|it| it.wait.next_blockers());
        let sharers: Vec<_> = sharers.into_iter().flatten().map(|it| actors.read(it)).collect();
        let release = if matches!(kind, Kind::Active) && held.is_some_and(|it| rotates(&it.wait)) {
            Release::ByItself
        } else {
            release(&actor, kind, || holds_session_lock(snapshot, root.party))
        };
        Self {
            root,
            actor,
            kind,
            held,
            sharers,
            release,
            remedy: Remedy::None,
            signals: Vec::new(),
        }
    }

    /// `None` unless every step can be taken.
    fn plan_signals(&self, snapshot: &Snapshot, actors: &Actors) -> Option<Vec<Signal>> {
        match &self.remedy {
            Remedy::CancelQueued(parties) => {
                let queued = parties.iter().map(|&party| actors.read(snapshot.process(party)));
                queued.map(|actor| Signal::cancel(&actor, Guard::Statement)).collect()
            }
            Remedy::CancelRoot | Remedy::TerminateRoot => {
                let guard = match self.kind {
                    Kind::Cycle => Guard::Statement,
                    _ if holds_session_lock(snapshot, self.root.party) => Guard::Session,
                    _ => Guard::Transaction,
                };
                let sharers = self.sharers.iter().map(|sharer| {
                    signal(sharer, release(sharer, Kind::of(sharer), || false), Guard::Transaction)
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

fn release(actor: &Actor, kind: Kind, holds_session_lock: impl Fn() -> bool) -> Release {
    match (kind, &actor.activity) {
        (Kind::PreparedTransaction | Kind::Committing, _)
        | (Kind::Recovery | Kind::WraparoundAutovacuum, _) => Release::NotByUs,
        (_, None) => Release::ByItself,
        _ if actor.process.pid == process::pid() => Release::NotByUs,
        (Kind::Autovacuum, _) => Release::ByHarmlessCancel,
        (Kind::Idle | Kind::IdleInTransaction, _) => Release::ByTermination,
        (Kind::Active | Kind::Cycle, Some(activity)) => {
            let in_savepoint = hooked::in_savepoint(actor.process).unwrap_or(
                activity.has_subtransactions && activity.xact_start != activity.query_start,
            );
            // A cancel ends only the innermost savepoint, and never a session's own locks.
            if in_savepoint || holds_session_lock() {
                Release::ByTermination
            } else {
                Release::ByCancel
            }
        }
    }
}

/// Whether somebody waits for a lock that the party may keep beyond its transaction.
fn holds_session_lock(snapshot: &Snapshot, party: PartyId) -> bool {
    snapshot.graph.blocked_by(party).any(|wait| {
        let (tag, _) = snapshot.request(wait);
        matches!(tag.lock_type(), Some(LockType::Advisory | LockType::UserLock))
            && LockMode::in_mask(snapshot.graph.modes_against(party, wait)).any(|mode| {
                hooked::is_session_lock(snapshot.process(party), &tag, mode).unwrap_or(true)
            })
    })
}

/// Such locks are held for one short step, and then pass to the next waiter.
fn rotates(wait: &Wait) -> bool {
    use LockType::{Extend, FrozenId, Page, SpecToken, Tuple};
    matches!(wait.tag.lock_type(), Some(Extend | FrozenId | Page | SpecToken | Tuple))
}

fn is_ddl(snapshot: &Snapshot, wait: WaitId) -> bool {
    let (tag, mode) = snapshot.request(wait);
    matches!(Reason::of(&tag, None), Reason::Lock(Some(LockType::Relation | LockType::Object)))
        && mode >= LockMode::ShareUpdateExclusive
}
