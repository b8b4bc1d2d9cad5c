//! What a wait is about. The lock alone says little when it is on a transaction.

use pglockext_core::RelationKey;
use pglockext_core::row_key::RowKey;
use pglockext_core::tag::{AwaitedRow, LockMode, LockTag, LockType, RowOperation};

use super::transaction_wait::Series;
use crate::lookup::describe::{About, Described};
use crate::lookup::names::{Name, Names};
use crate::pg::clock::Timestamp;
use crate::pg::wait_queues::{self, ProcWaiter, Process};
use crate::pg::{multixact, prepared};
use crate::store::{blocking, published, slot};

/// The server serialises `NOTIFY` by a lock on row 0 of `pg_database`.
const NOTIFY_QUEUE: (u32, u32) = (1262, 0);

/// The column `wait_reason`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reason {
    Row,
    UniqueKey,
    ExclusionKey,
    /// A concurrent index build waits for transactions that may not see all its rows.
    OldSnapshot,
    /// A concurrent command waits for transactions that have used its table.
    OldLocker,
    /// A new logical slot waits for the transactions that were writing when it began.
    ReplicationSlot,
    /// A deferrable transaction waits for the serializable ones that may write.
    SafeSnapshot,
    Notify,
    RowQueue,
    /// There is nothing to add to the type of lock.
    Lock(Option<LockType>),
}

impl Reason {
    /// As far as the tag and the hook's record tell. [`Wait`] knows more while the wait lasts.
    pub fn of(tag: &LockTag, operation: Option<RowOperation>) -> Self {
        use RowOperation::{InsertIndex, InsertIndexUnique, RecheckExclusion};
        match (tag.lock_type(), operation) {
            (Some(LockType::Transaction), Some(InsertIndex | InsertIndexUnique))
            | (Some(LockType::SpecToken), _) => Self::UniqueKey,
            (Some(LockType::Transaction), Some(RecheckExclusion)) => Self::ExclusionKey,
            (Some(LockType::Transaction), Some(_)) | (Some(LockType::Tuple), _) => Self::Row,
            (Some(LockType::Object), _) if (tag.field2, tag.field3) == NOTIFY_QUEUE => Self::Notify,
            _ if *tag == LockTag::SAFE_SNAPSHOT => Self::SafeSnapshot,
            (kind, _) => Self::Lock(kind),
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Row => "row",
            Self::UniqueKey => "unique_key",
            Self::ExclusionKey => "exclusion_key",
            Self::OldSnapshot => "old_snapshot",
            Self::OldLocker => "old_locker",
            Self::ReplicationSlot => "replication_slot",
            Self::SafeSnapshot => "safe_snapshot",
            Self::Notify => "notify",
            Self::RowQueue => "row_queue",
            Self::Lock(kind) => kind.map_or("unknown", LockType::name),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Wait {
    /// The process that sleeps, which may be a parallel worker.
    pub process: Process,
    pub tag: LockTag,
    pub mode: LockMode,
    pub since: Timestamp,
    pub reason: Reason,
    /// The relation or row behind a wait on a transaction.
    pub about: Option<About>,
    /// The strength of the row lock that it wants, as a mode of the tuple lock.
    pub(super) tuple_mode: Option<LockMode>,
    pub(super) sequel: Sequel,
    /// The `PGPROC` number of a backend that has read the awaited row's key.
    pub(super) key_from: Option<usize>,
}

/// Whether the server will go on to wait for others.
#[derive(Clone, Copy, Debug)]
pub(super) enum Sequel {
    Known(bool),
    Unknown,
    MembersOf(u32),
    /// With the member that is awaited now.
    Among(Series, Option<Process>),
}

impl Wait {
    pub(super) fn in_row_queue(row: LockTag, waiter: &ProcWaiter) -> Self {
        Self { reason: Reason::RowQueue, ..Self::plain(row, waiter) }
    }

    pub fn in_lock_manager(tag: LockTag, waiter: &ProcWaiter, blocker: Option<Process>) -> Self {
        let wait = Self::plain(tag, waiter);
        let tuple_lock = waiter.clue.filter(|(tag, _)| tag.is(LockType::Tuple));
        let table = waiter.clue.map(|(tag, _)| tag).filter(|tag| tag.is(LockType::Relation));
        match tag.lock_type() {
            Some(LockType::Tuple) => {
                let first_in_line = blocker.map(|it| it.proc);
                Self { tuple_mode: Some(waiter.mode), key_from: first_in_line, ..wait }
            }
            Some(LockType::Transaction) => {
                match (published::awaited_row(waiter.process.proc, tag.field1), tuple_lock) {
                    (None, None) => wait.for_transaction(table, blocker),
                    (row, clue) => wait.for_row(row, clue),
                }
            }
            Some(LockType::VirtualXid) => wait.for_transaction(table, blocker),
            _ => wait,
        }
    }

    pub(super) fn plain(tag: LockTag, waiter: &ProcWaiter) -> Self {
        Self {
            process: waiter.process,
            tag,
            mode: waiter.mode,
            since: waiter.since,
            reason: Reason::of(&tag, None),
            about: None,
            tuple_mode: None,
            sequel: Sequel::Known(false),
            key_from: None,
        }
    }

    fn for_row(self, row: Option<AwaitedRow>, tuple_lock: Option<wait_queues::Clue>) -> Self {
        let tuple_mode = tuple_lock.map(|(_, mode)| mode);
        let Some(row) = row else {
            let about = tuple_lock.map(|(tag, _)| About::Row {
                dbid: tag.field1,
                relid: tag.field2,
                block: tag.field3,
                offset: tag.field4,
            });
            return Self {
                reason: Reason::Row,
                about,
                tuple_mode,
                sequel: Sequel::Unknown,
                ..self
            };
        };
        let deleting = (row.operation == RowOperation::Delete).then_some(LockMode::AccessExclusive);
        Self {
            reason: Reason::of(&self.tag, Some(row.operation)),
            about: Some(row.into()),
            key_from: Some(self.process.proc),
            tuple_mode: tuple_mode.or(deleting),
            sequel: row.multixact.map_or(Sequel::Known(false), Sequel::MembersOf),
            ..self
        }
    }

    /// Whether `pg_locks` shows it.
    pub(super) fn is_for_lock(&self) -> bool {
        !matches!(self.reason, Reason::RowQueue | Reason::SafeSnapshot)
    }

    pub fn describe(&self, names: &Names) -> Described {
        Described::new(&self.tag, self.mode, self.about, names)
    }

    pub fn key_in_words(&self, names: &Names) -> Name {
        names.row_key(self.relation_key(), self.row_key())
    }

    pub fn row_key(&self) -> Option<RowKey> {
        let ctid = match self.about {
            Some(About::Row { block, offset, .. }) => (block, offset),
            _ => (self.tag.field3, self.tag.field4),
        };
        slot::all().get(self.key_from?)?.awaited_key.of_row(self.relation_key()?, ctid)
    }

    /// Whether it is for a relation, with low priority.
    pub fn is_low(&self) -> bool {
        self.tag.is(LockType::Relation) && blocking::is_low(self.process)
    }

    /// Whether it lets later requests pass just now.
    pub fn is_yielding(&self) -> bool {
        blocking::is_yielding(self.process, self.since)
    }

    /// The database and relation that the wait is about.
    pub fn relation_key(&self) -> Option<RelationKey> {
        self.tag.relation_key().or(self.about.map(About::relation_key))
    }

    pub fn row_mode(&self) -> Option<&'static str> {
        Some(match self.tuple_mode? {
            LockMode::AccessShare => "FOR KEY SHARE",
            LockMode::RowShare => "FOR SHARE",
            LockMode::Exclusive => "FOR NO KEY UPDATE",
            LockMode::AccessExclusive => "FOR UPDATE",
            _ => return None,
        })
    }

    /// Whether the server waits for several in turn, and others follow the one that it shows.
    pub fn more_blockers(&self) -> Option<bool> {
        match self.sequel {
            Sequel::Known(more) => Some(more),
            Sequel::Unknown => None,
            Sequel::Among(series, blocker) => self.has_more(series, blocker),
            Sequel::MembersOf(_) => Some(!self.next_blockers()?.is_empty()),
        }
    }

    /// The others whose locks on the awaited row are in the way, if they can be known.
    pub(super) fn next_blockers(&self) -> Option<Vec<Process>> {
        let Sequel::MembersOf(multixact) = self.sequel else { return None };
        let members = multixact::members(multixact);
        members.iter().find(|&&(xid, _)| xid == self.tag.field1)?;
        let prepared = prepared::all();
        let running = |xid| {
            let as_prepared = || prepared.iter().find(|it| it.xid == xid);
            wait_queues::backend_running(xid)
                .or_else(|| as_prepared().map(|it| Process { proc: it.proc, pid: 0 }))
        };
        let known = [Some(self.process), running(self.tag.field1)];
        let mut others: Vec<Process> = (members.into_iter())
            .filter(|&(_, held)| self.tuple_mode.is_none_or(|wanted| wanted.conflicts_with(held)))
            .filter_map(|(xid, _)| running(xid).filter(|&other| !known.contains(&Some(other))))
            .collect();
        others.sort_unstable_by_key(|other| other.proc);
        others.dedup();
        Some(others)
    }
}
