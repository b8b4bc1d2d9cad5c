//! The column `explanation`: what is happening, and what to do.

use pglockext_core::tag::{LockMode, LockType};
use pglockext_graph::remedy::Release;

use super::aftermath::Aftermath;
use super::kind::BlockerKind;
use super::remedy::Aim;
use super::stall::Stall;
use super::wait::{Reason, Wait};
use super::{Blocker, Snapshot, words};
use crate::lookup::describe::About;
use crate::lookup::names::Names;
use crate::pg::{lockers, process, text};

/// A deadlock's explanation follows this many of its waits.
const CYCLE_STEPS: usize = 6;

impl Blocker<'_> {
    pub fn explanation(&self, snapshot: &Snapshot, names: &Names) -> String {
        let sentences = if self.kind == BlockerKind::Cycle {
            vec![Some(self.deadlock(snapshot, names)), Some(self.advice())]
        } else {
            vec![
                Some(self.situation(snapshot, names)),
                self.stall().map(|stall| self.stalled(stall)),
                self.others(snapshot, names),
                self.queued_ddl(),
                self.yielders(snapshot),
                self.spared(snapshot, names),
                Some(self.advice()),
            ]
        };
        sentences.into_iter().flatten().collect::<Vec<_>>().join(" ")
    }

    /// What the root waits for, unless its kind says that already.
    pub(super) fn stall(&self) -> Option<Stall> {
        let stall = Stall::of(self.actor.activity.as_ref()?)?;
        let is_plain = match (self.kind, stall) {
            (BlockerKind::WaitingForClient, _) => false,
            (_, Stall::Client { .. } | Stall::Event("Activity", _)) => true,
            _ => self.actor.process.pid == process::pid(),
        };
        (!is_plain).then_some(stall)
    }

    /// The same as the object of "waits for".
    pub fn stalled_on(&self) -> Option<String> {
        self.stall().map(Stall::object)
    }

    fn stalled(&self, stall: Stall) -> String {
        let cause = match stall {
            Stall::Connection | Stall::Extension => {
                " If that leads back to this server and is among the waiters, \
                this may be a deadlock that the server cannot see, and it never ends by itself."
                    .into()
            }
            Stall::BufferPin => {
                let users = self.table_users();
                let users = users.map(|pids| format!(" The table is in use by {pids}."));
                format!(
                    " An open cursor or a paused scan holds one on its current page, and closing \
                     it lets the root go on.{}",
                    users.unwrap_or_default()
                )
            }
            Stall::Client { .. } | Stall::Event(..) => String::new(),
        };
        format!("It is itself waiting for {}.{cause}", stall.object())
    }

    /// The server does not record who has a pin, but that process also has a lock on the table.
    fn table_users(&self) -> Option<String> {
        let (dbid, relid) = self.held?.wait.relation_key()?;
        let users = lockers::of(dbid, relid, LockMode::AccessExclusive).into_iter().flatten();
        let pids: Vec<_> =
            users.map(|it| it.pid).filter(|&pid| pid != self.actor.process.pid).collect();
        (!pids.is_empty()).then(|| words::pids(&pids))
    }

    /// What the root is doing, as a phrase such as "idle in transaction for 5 s".
    pub fn state(&self, snapshot: &Snapshot) -> String {
        let state_change = self.actor.activity.as_ref().and_then(|it| it.state_change);
        let (state, since) = match self.kind {
            BlockerKind::Active => ("active in a transaction open", self.actor.xact_start()),
            BlockerKind::WaitingForClient => ("in a statement", state_change),
            BlockerKind::IdleInTransaction => ("idle in transaction", state_change),
            BlockerKind::Idle => ("idle outside any transaction", state_change),
            BlockerKind::Committing => ("committing", None),
            BlockerKind::PreparedTransaction => ("unresolved", self.actor.xact_start()),
            BlockerKind::Autovacuum => ("running autovacuum", self.actor.xact_start()),
            BlockerKind::WraparoundAutovacuum => {
                ("running autovacuum to prevent wraparound", self.actor.xact_start())
            }
            BlockerKind::Recovery => ("replaying WAL", None),
            BlockerKind::Cycle => ("in a deadlock", None),
        };
        match since {
            Some(since) => format!("{state} for {}", words::duration(snapshot.age(since))),
            None if self.kind == BlockerKind::Active => "active".into(),
            None => state.into(),
        }
    }

    /// What is in the way, as a phrase such as "holds row (0,1) of public.acct".
    pub fn holding(&self, names: &Names) -> String {
        let Some((held, lock)) = self.held.zip(self.describe(names)) else {
            return "is ahead in a queue".into();
        };
        let table = || lock.relation_name.as_deref().unwrap_or("a table");
        match held.wait.reason {
            Reason::OldSnapshot => {
                format!("has a snapshot older than a concurrent command on {}", table())
            }
            Reason::OldLocker => format!("used {} before a concurrent command on it", table()),
            Reason::ReplicationSlot => {
                "has written, and a new replication slot waits for every running writer".into()
            }
            Reason::SafeSnapshot => {
                "is serializable and may write, so a deferrable reader has no safe snapshot".into()
            }
            Reason::Row if matches!(held.wait.about, Some(About::Relation { .. })) => {
                format!("holds a row of {}", table())
            }
            Reason::UniqueKey | Reason::ExclusionKey => {
                format!("has an uncommitted change to a conflicting key of {}", table())
            }
            _ => format!("holds {}", words::lock(&lock)),
        }
    }

    fn situation(&self, snapshot: &Snapshot, names: &Names) -> String {
        let mut who = words::capitalized(&words::who(&self.actor, names));
        if let Some(prepared) = &self.actor.prepared {
            let name = |name: crate::lookup::names::Name| Some(text::quote_identifier(&name?));
            who.extend(name(names.role(prepared.owner)).map(|role| format!(" of role {role}")));
            who.extend(name(names.database(prepared.dbid)).map(|db| format!(" in database {db}")));
        }
        format!(
            "{who}, {}, {}. It holds up {}, for up to {} so far.",
            self.state(snapshot),
            self.holding(names),
            words::count(self.root.waiters, "session"),
            words::duration(snapshot.age(self.root.first_wait))
        )
    }

    pub fn deadlock(&self, snapshot: &Snapshot, names: &Names) -> String {
        let pid = |party| snapshot.process(party).pid;
        let step = |&party| {
            let lock = words::lock(&snapshot.wait_of(party)?.describe(names));
            let blocker = pid(snapshot.graph.node(party).parent?);
            Some(format!("pid {} waits for {lock}, behind pid {blocker}", pid(party)))
        };
        let steps: Vec<_> = self.root.cycle.iter().take(CYCLE_STEPS).filter_map(step).collect();
        let rest = if self.root.cycle.len() > CYCLE_STEPS { "; and so on" } else { "" };
        let size = self.root.cycle.len();
        format!("{size} sessions wait for each other: {}{rest}.", steps.join("; "))
    }

    /// Says so if removing this root would not be enough.
    fn others(&self, snapshot: &Snapshot, names: &Names) -> Option<String> {
        let graph = &snapshot.graph;
        let first = graph.waiter(graph.blocked_by(self.root.party).next()?).party;
        let other_roots = graph.node(first).roots.len().saturating_sub(1);
        if other_roots > 0 {
            let (pid, roots) =
                (snapshot.process(first).pid, words::count(other_roots, "other root"));
            return Some(format!("Pid {pid} also waits for {roots}."));
        }
        if !self.sharers.is_empty() {
            let sharers: Vec<_> =
                self.sharers.iter().take(CYCLE_STEPS).map(|it| words::who(it, names)).collect();
            let rest = if self.sharers.len() > CYCLE_STEPS { " and more" } else { "" };
            return Some(format!("The row is also locked by {}{rest}.", sharers.join(", ")));
        }
        (self.held?.wait.more_blockers()?)
            .then(|| "More transactions will be waited for after this one.".into())
    }

    fn queued_ddl(&self) -> Option<String> {
        let remedy = self.remedy.as_ref().filter(|remedy| remedy.aim == Aim::Queue)?;
        Some(format!(
            "Others are only queued behind the strong lock wanted by {}: cancel that, and retry it \
             with pglockext.lock_priority = low, or a short lock_timeout.",
            words::pids(&remedy.pids())
        ))
    }

    fn yielders(&self, snapshot: &Snapshot) -> Option<String> {
        let waits = snapshot.graph.blocked_by(self.root.party);
        let for_relations = waits.filter(|&it| snapshot.request(it).0.is(LockType::Relation));
        let yielding = for_relations.map(|it| snapshot.wait(it)).filter(Wait::is_yielding);
        let pids: Vec<_> = yielding.map(|wait| wait.process.pid).collect();
        (!pids.is_empty()).then(|| {
            format!("Nobody is queued behind {}, whose priority is low.", words::pids(&pids))
        })
    }

    /// Why the request that others are queued behind is not the one to cancel.
    fn spared(&self, snapshot: &Snapshot, names: &Names) -> Option<String> {
        if self.remedy.as_ref().is_some_and(|remedy| remedy.aim == Aim::Queue) {
            return None;
        }
        let (graph, actors) = (&snapshot.graph, super::Actors::default());
        let waiters = graph.blocked_by(self.root.party).map(|wait| graph.waiter(wait).party);
        waiters.filter(|&party| graph.node(party).waiters > 0).find_map(|party| {
            let actor = actors.read(snapshot.process(party));
            let why = if actor.is_restarted() {
                "it would only queue again"
            } else {
                Aftermath::of(&actor).filter(|it| it.is_worth_avoiding())?;
                "that would leave its work half done"
            };
            Some(format!("Do not cancel {}: {why}.", words::who(&actor, names)))
        })
    }

    /// How the root itself can be made to let go.
    pub fn advice(&self) -> String {
        let wait_event = self.actor.activity.as_ref().and_then(|activity| activity.wait_event());
        let advice = match (self.kind, self.release) {
            _ if self.actor.process.pid == process::pid() => OWN_SESSION,
            (BlockerKind::PreparedTransaction, _) => return self.prepared_advice(),
            (BlockerKind::Committing, _) if wait_event == Some("SyncRep") => SYNCHRONOUS_COMMIT,
            (BlockerKind::Committing, _) => COMMIT,
            (BlockerKind::Recovery, _) if wait_event == Some("RecoveryPause") => PAUSED_RECOVERY,
            (BlockerKind::Recovery, _) => RECOVERY,
            (BlockerKind::WraparoundAutovacuum, _) => WRAPAROUND,
            (BlockerKind::Autovacuum, _) => AUTOVACUUM,
            (_, Release::ByItself) => self.rotation_advice(),
            (BlockerKind::Cycle, _) => DEADLOCK,
            _ if self.remedy.is_none() => FUTILE,
            _ if self.actor.subscription().is_some() => SUBSCRIPTION,
            (BlockerKind::WaitingForClient, _) => STALLED_CLIENT,
            (BlockerKind::Idle, _) => IDLE,
            (BlockerKind::IdleInTransaction, _) => IDLE_IN_TRANSACTION,
            (BlockerKind::Active, Release::ByTermination) => CANCEL_IS_NOT_ENOUGH,
            (BlockerKind::Active, _) if self.stall().is_some_and(Stall::may_be_remote) => CANCEL,
            (BlockerKind::Active, _) => ACTIVE,
        };
        advice.into()
    }

    fn prepared_advice(&self) -> String {
        let gid = text::quote_literal(&self.actor.gid().unwrap_or_default());
        format!(
            "No signal or restart ends it. Ask its transaction manager how it should end, then run \
             COMMIT PREPARED {gid} or ROLLBACK PREPARED {gid} in its database."
        )
    }

    fn rotation_advice(&self) -> &'static str {
        match self.held.and_then(|held| held.wait.tag.lock_type()) {
            Some(LockType::Extend | LockType::Page) => ROTATING_WRITERS,
            Some(LockType::FrozenId) => ROTATING_VACUUMS,
            _ => PASSING,
        }
    }
}

const ACTIVE: &str = "The root lets go when its transaction ends, or if it is cancelled.";
const CANCEL: &str = "The root lets go if it is cancelled.";
const STALLED_CLIENT: &str = "If that lasts, the client has stalled. The server ignores a cancel \
    while it sleeps on the socket, so only termination frees the lock.";
const SUBSCRIPTION: &str = "The root lets go when it has applied the publisher's transaction, which \
    may still be open there. If it is terminated, it starts that transaction again.";
const CANCEL_IS_NOT_ENOUGH: &str = "A cancel may not release the root's lock, which can belong to \
    its session or to a transaction around a savepoint; terminating it does.";
const IDLE_IN_TRANSACTION: &str = "Cancelling the root does nothing, as it runs no statement: its \
    client must end the transaction, or it must be terminated. \
    idle_in_transaction_session_timeout or pglockext.blocking_timeout prevents this.";
const IDLE: &str = "The lock belongs to the root's session, so a cancel does nothing: its client \
    must unlock it, or it must be terminated. pglockext.blocking_timeout prevents this.";
const OWN_SESSION: &str = "The root is this session: end its transaction, or release the lock.";
const COMMIT: &str = "A commit in progress cannot be undone, and lets go when it is complete. If \
    that takes long, look at the latency of writing WAL.";
const SYNCHRONOUS_COMMIT: &str = "The root has committed here and waits for a synchronous standby; \
    a signal would expose a commit that no standby has. Bring the standby back, or change \
    synchronous_standby_names.";
const RECOVERY: &str = "A transaction on the primary took this lock, and the cure is there: end \
    that transaction. If it has ended already, replay is lagging. Never signal the startup process.";
const PAUSED_RECOVERY: &str = "A transaction on the primary took this lock, and replay is paused: \
    run pg_wal_replay_resume(), and end that transaction on the primary if it is still open.";
const WRAPAROUND: &str = "This vacuum does not yield, and starts again at once if it is cancelled. \
    Let it finish; pg_stat_progress_vacuum shows how far it is.";
const AUTOVACUUM: &str = "The server cancels it once a session has waited for it for \
    deadlock_timeout; cancelling it sooner does no harm.";
const DEADLOCK: &str = "The server breaks this up after deadlock_timeout, by reordering a queue or \
    by failing one of them. The remedy picks the last to have begun waiting, unless that would \
    leave work half done.";
const FUTILE: &str = "A signal to this root would free nobody until the others are dealt with.";
const PASSING: &str =
    "The lock is passing from one backend to the next, so a signal would not help.";
const ROTATING_WRITERS: &str = "This lock is held for moments and passes from one writer to the \
    next, so a signal would not help. Use fewer concurrent writers, partition the table, or look \
    at the latency of its storage.";
const ROTATING_VACUUMS: &str = "Each vacuum in the database takes this lock briefly as it ends, so \
    a signal would not help. Vacuum less often.";
