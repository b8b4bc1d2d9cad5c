//! What stays behind when a process is cancelled or terminated, although its transaction rolls back.

use std::sync::atomic::Ordering::Relaxed;

use pglockext_core::Oid;
use pglockext_core::command::Command;

use super::Actor;
use super::stall::Stall;
use crate::pg::activity::Activity;
use crate::pg::replication::{self, SubscriptionWorker};
use crate::store::milestones::Milestones;

#[derive(Clone, Copy, Debug)]
pub enum Aftermath {
    /// The command has done part of its work for good.
    Unfinished { command: Command, table: Option<Oid>, part: Option<u32> },
    /// The command has committed nothing yet, but will as soon as it has its lock.
    NotYet,
    /// A dump or a restore fails as a whole.
    Backup { restores: bool },
    /// The worker starts again, and repeats its work.
    Replication(SubscriptionWorker),
    /// A slot that is being created is dropped.
    Slot,
    /// Another connection is at work for it.
    Remote,
}

impl Aftermath {
    pub(super) fn of(actor: &Actor) -> Option<Self> {
        let activity = actor.activity.as_ref()?;
        if let Some(worker) = actor.subscription() {
            return Some(Self::Replication(worker));
        }
        match &activity.application_name[..] {
            b"pg_dump" | b"pg_dumpall" => Some(Self::Backup { restores: false }),
            b"pg_restore" => Some(Self::Backup { restores: true }),
            _ if replication::uses_slot(activity.pid) => Some(Self::Slot),
            _ => actor.command().and_then(|it| Self::of_command(it, activity)).or_else(|| {
                Stall::of(activity).is_some_and(Stall::may_be_remote).then_some(Self::Remote)
            }),
        }
    }

    /// Whether somebody would have to repair or redo more than the one statement.
    pub fn is_harmful(self) -> bool {
        use Command::{DetachFinalize, Maintenance};
        !matches!(
            self,
            Self::NotYet | Self::Unfinished { command: Maintenance | DetachFinalize, .. }
        )
    }

    /// Whether another process should be signalled in its place. A script may not have reached its
    /// first `COMMIT`, and is in any case stopped between two transactions.
    pub fn is_worth_avoiding(self) -> bool {
        self.is_harmful() && !matches!(self, Self::Unfinished { command: Command::Script, .. })
    }

    fn of_command(command: Command, activity: &Activity) -> Option<Self> {
        let milestones = Milestones::of(activity.proc, activity.pid);
        let [mut table, mut part] = milestones.map_or([None; 2], Milestones::maintained);
        let waits_for = |locktype| {
            (activity.wait_event_type(), activity.wait_event()) == (Some("Lock"), Some(locktype))
        };
        let has_begun = match command {
            Command::CreateIndexConcurrently
            | Command::ReindexConcurrently
            | Command::DropIndexConcurrently
            | Command::DetachConcurrently => {
                if let Some(build) = activity.index_build {
                    (table, part) = (Some(build.table), build.index);
                }
                // Without the hook, the worse case is assumed.
                milestones.zip(activity.virtual_xid).is_none_or(|(milestones, (_, local))| {
                    milestones.maintained_in.load(Relaxed) != local || !waits_for("relation")
                })
            }
            // Only a procedure's own COMMIT starts a transaction later than its statement.
            Command::Procedure if activity.xact_start <= activity.query_start => return None,
            Command::DropDatabase | Command::MoveDatabase | Command::Subscription => {
                !waits_for("object")
            }
            _ => true,
        };
        Some(if has_begun { Self::Unfinished { command, table, part } } else { Self::NotYet })
    }
}
