//! Why a process waits for a transaction, when the server names no row.
//!
//! The server does so in four places: `WaitForLockers` and `WaitForOlderSnapshots` for concurrent
//! commands, `SnapBuildWaitSnapshot` for a new logical slot, and an apply worker's search for a row.

use pglockext_core::command::Command;
use pglockext_core::tag::{LockMode, LockTag, LockType};

use super::wait::{Reason, Sequel, Wait};
use super::{Actors, hooked};
use crate::lookup::describe::About;
use crate::pg::activity::{Activity, ProcessKind};
use crate::pg::wait_queues::Process;
use crate::pg::{lockers, prepared, process, replication};
use crate::store::milestones::Milestones;

/// The transactions that the server waits for, one after another.
#[derive(Clone, Copy, Debug)]
pub(super) enum Series {
    /// Those with a lock on the table that conflicts with this mode.
    Lockers(LockMode),
    Snapshots,
    Writers,
}

impl Wait {
    /// `maintained` is a table that the waiter holds in ShareUpdateExclusive mode.
    pub(super) fn for_transaction(
        self,
        maintained: Option<LockTag>,
        blocker: Option<Process>,
    ) -> Self {
        let unknown = Self { sequel: Sequel::Unknown, ..self };
        let actor = Actors::default().read(self.process);
        let Some(activity) = &actor.activity else { return unknown };
        let about = |relid| Some(About::Relation { dbid: activity.dbid?, relid });
        let is_virtual = self.tag.is(LockType::VirtualXid);
        if !is_virtual && actor.subscription().is_some() {
            let table = blocker.and_then(|blocker| hooked::common_table(self.process, blocker));
            return Self { reason: Reason::Row, about: table.and_then(about), ..unknown };
        }
        if !is_virtual && replication::uses_slot(activity.pid) {
            let sequel = Sequel::Among(Series::Writers, blocker);
            return Self { reason: Reason::ReplicationSlot, sequel, ..self };
        }
        let (command, build) = (actor.command(), activity.index_build);
        let series = match (command, build) {
            (_, Some(build)) if build.awaits_old_snapshots => Series::Snapshots,
            (_, Some(build)) if build.awaits_readers => Series::Lockers(LockMode::AccessExclusive),
            (Some(Command::CreateIndexConcurrently | Command::ReindexConcurrently), _) => {
                Series::Lockers(LockMode::Share)
            }
            (Some(Command::DetachFinalize), _) => Series::Snapshots,
            // For a prepared transaction, such a command waits by its real ID.
            (Some(Command::DropIndexConcurrently | Command::DetachConcurrently), _) => {
                Series::Lockers(LockMode::AccessExclusive)
            }
            _ if is_virtual => Series::Lockers(LockMode::AccessExclusive),
            _ => return unknown,
        };
        let held = maintained.map(|tag| tag.field2);
        let first_locked = || Milestones::of(activity.proc, activity.pid)?.maintained()[0];
        let table = match (command, build) {
            // Its progress names the table of the last index, which may be the TOAST table.
            (Some(Command::ReindexConcurrently), Some(build)) => held.or(Some(build.table)),
            (_, Some(build)) => Some(build.table),
            (_, None) => first_locked().or(held),
        };
        let is_snapshot = matches!(series, Series::Snapshots);
        Self {
            reason: if is_snapshot { Reason::OldSnapshot } else { Reason::OldLocker },
            about: table.and_then(about),
            sequel: Sequel::Among(series, blocker),
            ..self
        }
    }

    /// Whether the series has a member besides `blocker` that is still running.
    pub(super) fn has_more(&self, series: Series, blocker: Option<Process>) -> Option<bool> {
        let waiter = Activity::read(self.process.proc, self.process.pid)?;
        let is_known = |proc| proc == waiter.proc || blocker.is_some_and(|it| it.proc == proc);
        let is_older = |it: &Activity| !is_known(it.proc) && it.xact_start <= Some(self.since);
        let mut running = process::running().filter_map(|(proc, pid)| Activity::read(proc, pid));
        let mut prepared = prepared::all().into_iter().filter(|it| !is_known(it.proc));
        // The server's count includes transactions that have ended since it drew up its list.
        let may_have_more = waiter.index_build.is_none_or(|build| build.transactions_left > 1);
        Some(match series {
            Series::Writers => {
                running.any(|it| is_older(&it) && it.backend_xid.is_some())
                    || prepared.next().is_some()
            }
            Series::Snapshots => {
                use ProcessKind::{Autovacuum, WraparoundAutovacuum};
                let has_snapshot = |it: &Activity| {
                    it.dbid == waiter.dbid
                        && it.backend_xmin.is_some()
                        && !matches!(it.kind, Autovacuum | WraparoundAutovacuum)
                };
                may_have_more && running.any(|it| is_older(&it) && has_snapshot(&it))
            }
            Series::Lockers(mode) => {
                let (dbid, relid) = self.relation_key()?;
                let lockers = lockers::of(dbid, relid, mode);
                let blocker_is_prepared = blocker.is_some_and(|it| it.pid == 0);
                let unnamed = lockers.iter().filter(|it| it.is_none()).count();
                may_have_more
                    && (lockers.iter().flatten().any(is_older)
                        || unnamed > usize::from(blocker_is_prepared))
            }
        })
    }
}
