//! Who is behind a `PGPROC`: a backend or a prepared transaction.

use std::borrow::Cow;
use std::cell::OnceCell;

use pglockext_core::Oid;
use pglockext_core::command::Command;
use pglockext_core::sql_text::tags;

use super::hooked;
use crate::lookup::activity::{gid_text, query_text, set_activity, set_prepared_activity};
use crate::lookup::names::Names;
use crate::pg::activity::{Activity, ActivityState, ProcessKind};
use crate::pg::clock::Timestamp;
use crate::pg::prepared::{self, PreparedXact};
use crate::pg::replication::{self, SubscriptionWorker};
use crate::pg::wait_queues::Process;
use crate::sql::Row;

/// Both parts are `None` if it has ended since the snapshot, or is only just starting.
#[derive(Clone, Debug)]
pub struct Actor {
    pub process: Process,
    pub activity: Option<Activity>,
    pub prepared: Option<PreparedXact>,
}

/// Reads actors. Make one for each snapshot: it reads the prepared transactions at most once.
#[derive(Default)]
pub struct Actors {
    prepared: OnceCell<Vec<PreparedXact>>,
}

impl Actors {
    pub fn read(&self, process: Process) -> Actor {
        let activity = Activity::read(process.proc, process.pid);
        Actor { process, activity, prepared: self.prepared(process).cloned() }
    }

    pub fn gid(&self, process: Process) -> Option<Cow<'_, str>> {
        self.prepared(process).map(gid_text)
    }

    fn prepared(&self, process: Process) -> Option<&PreparedXact> {
        let all = (process.pid == 0).then(|| self.prepared.get_or_init(prepared::all))?;
        prepared::find(all, process.proc)
    }
}

impl Actor {
    pub fn pid(&self) -> Option<i32> {
        (self.process.pid != 0).then_some(self.process.pid)
    }

    pub fn gid(&self) -> Option<Cow<'_, str>> {
        self.prepared.as_ref().map(gid_text)
    }

    /// The role whose privileges show its queries.
    pub fn role(&self) -> Oid {
        let owner = self.prepared.as_ref().map(|prepared| prepared.owner);
        owner.or(self.activity.as_ref().and_then(|activity| activity.userid)).unwrap_or(0)
    }

    /// When its transaction began or, if that is prepared, when it was prepared.
    pub fn xact_start(&self) -> Option<Timestamp> {
        let prepared_at = self.prepared.as_ref().map(|prepared| prepared.prepared_at);
        prepared_at.or(self.activity.as_ref().and_then(|activity| activity.xact_start))
    }

    pub fn subscription(&self) -> Option<SubscriptionWorker> {
        self.activity.as_ref().filter(|it| it.kind == ProcessKind::BackgroundWorker)?;
        replication::subscription_worker(self.process.proc)
    }

    /// The command that it is running, if a rollback does not wholly undo that.
    pub fn command(&self) -> Option<Command> {
        let activity = self.activity.as_ref()?;
        let by_text = match activity.state? {
            ActivityState::Active => Command::of(&activity.query),
            ActivityState::Disabled => {
                Command::of(hooked::waiting_query(self.process)?.text?.as_bytes())
            }
            _ => None,
        };
        // The text can be cut before its keywords.
        by_text.or(activity.index_build.and_then(|build| build.concurrent_command))
    }

    /// The text of its running or latest statement that is likeliest to have its comment.
    pub fn tagged_query(&self) -> Option<String> {
        let published = hooked::waiting_query(self.process).and_then(|it| it.text);
        let reported = || Some(query_text(self.activity.as_ref()?).into());
        published.filter(|it| tags::of(it).is_some()).or_else(reported)
    }

    /// Whether the server would start it again after a signal, and it would ask for the same lock.
    pub fn is_restarted(&self) -> bool {
        use ProcessKind::{Autovacuum, WraparoundAutovacuum};
        let kind = self.activity.as_ref().map(|activity| activity.kind);
        matches!(kind, Some(Autovacuum | WraparoundAutovacuum)) || self.subscription().is_some()
    }

    /// Whether a backend is known to have left the transaction that it was in at `time`.
    pub fn has_moved_on(&self, time: Timestamp) -> bool {
        self.activity.as_ref().is_none_or(|activity| {
            let reports = activity.state != Some(ActivityState::Disabled)
                && !matches!(activity.kind, ProcessKind::WalSender | ProcessKind::Startup);
            reports && activity.xact_start.is_none_or(|start| start > time)
        })
    }

    /// Fills `pid`, `gid`, `tags` and the `@activity` columns.
    pub fn set(&self, row: &mut Row<'_>, names: &Names) {
        row.set("pid", self.pid());
        row.set("gid", self.gid());
        row.set("tags", names.viewer().tags(self.role(), self.tagged_query().as_deref()));
        match &self.prepared {
            Some(prepared) => set_prepared_activity(row, prepared, names),
            None => set_activity(row, self.activity.as_ref(), names),
        }
    }
}
