//! Kinds of root, and what makes each let go.

use std::sync::atomic::Ordering::Relaxed;

use pglockext_graph::remedy::Release;

use super::stall::Stall;
use super::{Actor, Snapshot, hooked};
use crate::pg::activity::{Activity, ActivityState, ProcessKind};
use crate::pg::process;
use crate::store::milestones::Milestones;

/// The column `blockers.kind`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum BlockerKind {
    Active,
    /// In the middle of a statement or a pipeline, and asleep on its socket.
    WaitingForClient,
    IdleInTransaction,
    Idle,
    Committing,
    PreparedTransaction,
    Autovacuum,
    WraparoundAutovacuum,
    Recovery,
    Cycle,
}

impl BlockerKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Active => "active",
            Self::IdleInTransaction => "idle_in_transaction",
            Self::WaitingForClient => "waiting_for_client",
            Self::Idle => "idle",
            Self::Committing => "committing",
            Self::PreparedTransaction => "prepared_transaction",
            Self::Autovacuum => "autovacuum",
            Self::WraparoundAutovacuum => "wraparound_autovacuum",
            Self::Recovery => "recovery",
            Self::Cycle => "cycle",
        }
    }

    pub fn of(actor: &Actor) -> Self {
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
            _ if is_committing(activity) => Self::Committing,
            _ => Self::of_session(activity),
        }
    }

    fn of_session(activity: &Activity) -> Self {
        let is_idle = match activity.state {
            Some(ActivityState::Idle) => return Self::Idle,
            Some(ActivityState::IdleInTransaction | ActivityState::IdleInAbortedTransaction) => {
                return Self::IdleInTransaction;
            }
            Some(ActivityState::Disabled) => activity.wait_event() == Some("ClientRead"),
            _ => false,
        };
        match (is_idle, activity.virtual_xid.is_some()) {
            (true, true) => Self::IdleInTransaction,
            (true, false) => Self::Idle,
            _ if matches!(Stall::of(activity), Some(Stall::Client { .. })) => {
                Self::WaitingForClient
            }
            _ => Self::Active,
        }
    }
}

fn is_committing(activity: &Activity) -> bool {
    let has_begun = |milestones: &Milestones| {
        activity.virtual_xid.is_some_and(|(_, local)| milestones.committing.load(Relaxed) == local)
    };
    activity.awaits_standby
        || (activity.may_be_committing
            && Milestones::of(activity.proc, activity.pid).is_none_or(has_begun))
}

/// How long the locks in question last.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LockScope {
    /// One short step, after which they pass to the next waiter.
    Moment,
    Transaction,
    Session,
}

/// What would make `actor` give up locks that it held when `snapshot` was taken.
pub fn release(actor: &Actor, kind: BlockerKind, scope: LockScope, snapshot: &Snapshot) -> Release {
    use BlockerKind::{Committing, PreparedTransaction, Recovery, WraparoundAutovacuum};
    if matches!(kind, PreparedTransaction | Committing | Recovery | WraparoundAutovacuum) {
        return Release::NotByUs;
    }
    let Some(activity) = &actor.activity else { return Release::ByItself };
    match (kind, scope) {
        (_, LockScope::Moment) => Release::ByItself,
        // Activity is read after the snapshot. A signal would strike innocent work.
        (_, LockScope::Transaction) if actor.has_moved_on(snapshot.begun_at) => Release::ByItself,
        _ if actor.process.pid == process::pid() => Release::NotByUs,
        (BlockerKind::Autovacuum, _) => Release::ByHarmlessCancel,
        (BlockerKind::Idle | BlockerKind::IdleInTransaction | BlockerKind::WaitingForClient, _)
        | (_, LockScope::Session) => Release::ByTermination,
        // A cancel is an error, and with disable_on_error that ends replication.
        _ if actor.subscription().is_some() => Release::ByTermination,
        // A cancel ends only the innermost savepoint.
        _ if in_savepoint(actor, activity) => Release::ByTermination,
        _ => Release::ByCancel,
    }
}

fn in_savepoint(actor: &Actor, activity: &Activity) -> bool {
    let is_likely = activity.has_subtransactions && activity.xact_start != activity.query_start;
    hooked::in_savepoint(actor.process).unwrap_or(is_likely)
}
