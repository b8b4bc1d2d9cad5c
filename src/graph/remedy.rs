//! A remedy as data. Its SQL, its risk and its part of the explanation all derive from this.

use pglockext_graph::remedy::Release;

use super::aftermath::Aftermath;
use super::{Actor, Wait};
use crate::pg::clock::Timestamp;

/// Signals that free waiters if all are sent. There is at least one.
#[derive(Clone, Debug)]
pub struct Remedy {
    pub aim: Aim,
    pub steps: Vec<RemedyStep>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Aim {
    /// Make the root let go.
    Root,
    /// Take the requests for strong locks out of the queue, and leave the root alone.
    Queue,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signal {
    Cancel,
    Terminate,
}

/// What must still be so for the signal to be sent.
#[derive(Clone, Copy, Debug)]
pub enum Guard {
    /// It still holds the session-level lock that this wait is for.
    Session(Wait),
    Transaction,
    /// It is still in the statement of this wait.
    Statement(Wait),
}

#[derive(Clone, Debug)]
pub struct RemedyStep {
    pub signal: Signal,
    /// The process whose work is ended.
    pub actor: Actor,
    /// The one to signal: the actor, or the leader of a parallel apply worker, which would take
    /// that worker's end for an error and might disable the subscription.
    pub pid: i32,
    pub guard: Guard,
    /// What a rollback does not undo.
    pub aftermath: Option<Aftermath>,
}

impl Remedy {
    /// `None` unless every step can be taken.
    pub(super) fn new(aim: Aim, steps: impl Iterator<Item = Option<RemedyStep>>) -> Option<Self> {
        let steps: Vec<_> = steps.collect::<Option<_>>()?;
        (!steps.is_empty()).then_some(Self { aim, steps })
    }

    pub fn pids(&self) -> Vec<i32> {
        self.steps.iter().map(|step| step.pid).collect()
    }
}

impl RemedyStep {
    /// `None` if no signal would make the actor let go, or it has left the guarded statement.
    pub(super) fn new(actor: &Actor, release: Release, guard: Guard) -> Option<Self> {
        let signal = match release {
            Release::ByHarmlessCancel | Release::ByCancel => Signal::Cancel,
            Release::ByTermination => Signal::Terminate,
            Release::ByItself | Release::NotByUs => return None,
        };
        let activity = actor.activity.as_ref()?;
        let is_later = |since: Timestamp| activity.query_start > Some(since);
        if matches!(guard, Guard::Statement(wait) if is_later(wait.since)) {
            return None;
        }
        let pid = actor.subscription().and_then(|it| it.leader_pid).unwrap_or(activity.pid);
        Some(Self { signal, actor: actor.clone(), pid, guard, aftermath: Aftermath::of(actor) })
    }
}
