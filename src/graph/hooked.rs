//! What the hook has published about a holder. Without the hook, nothing is known.

use pglockext_core::saved::StatementKey;
use pglockext_core::tag::{LockMode, LockTag, LockType};
use pglockext_core::{Oid, RelationKey};

use super::wait::{Reason, Wait};
use crate::pg::wait_queues::Process;
use crate::store::published::{self, Origin, PublishedStatement};
use crate::store::{holdings, relations};

/// The statement that took a lock.
#[derive(Clone, Debug)]
pub struct LockQuery {
    /// Its entry in the statistics.
    pub key: StatementKey,
    pub queryid: Option<i64>,
    pub text: Option<String>,
    /// False if another statement of the transaction could have been the one.
    pub exact: bool,
    /// As in [`PublishedStatement`].
    pub serial: u64,
}

impl LockQuery {
    fn new(statement: PublishedStatement, exact: bool) -> Self {
        Self {
            key: statement.key,
            queryid: statement.queryid(),
            text: statement.text,
            exact,
            serial: statement.serial,
        }
    }
}

impl From<Origin> for LockQuery {
    fn from(origin: Origin) -> Self {
        Self::new(origin.statement, origin.is_exact)
    }
}

/// The statement by which `holder`, which has the awaited lock in `mode`, got in the way of `wait`.
pub fn lock_query(holder: Process, mode: LockMode, wait: &Wait) -> Option<LockQuery> {
    published_query(holder, mode, wait).filter(|_| is_still_there(holder))
}

/// Asked after a read, since another role's session may have taken over the `PGPROC` before it.
fn is_still_there(process: Process) -> bool {
    process.pid == 0 || published::is_hooked(process.proc, process.pid)
}

fn published_query(holder: Process, mode: LockMode, wait: &Wait) -> Option<LockQuery> {
    let origin = || published::lock_origin(holder.proc, wait.tag, mode);
    let guess = |statement: Option<PublishedStatement>| Some(LockQuery::new(statement?, false));
    match (wait.reason, wait.relation_key()) {
        (Reason::OldSnapshot | Reason::SafeSnapshot, _) => {
            guess(published::first_statement(holder.proc))
        }
        (Reason::OldLocker, Some((dbid, relid))) => {
            let table = LockTag::relation(dbid, relid);
            let mut modes =
                [LockMode::RowExclusive, LockMode::RowShare, LockMode::AccessShare].into_iter();
            modes.find_map(|mode| published::lock_origin(holder.proc, table, mode)).map(Into::into)
        }
        (Reason::Row | Reason::RowQueue | Reason::UniqueKey | Reason::ExclusionKey, Some(key)) => {
            // Failing that, the statement that got the transaction its ID was its first write.
            writer_of(holder, key).map(Into::into).or_else(|| guess(Some(origin()?.statement)))
        }
        (Reason::ReplicationSlot, _) => origin().map(Into::into),
        _ if wait.tag.is(LockType::Transaction) || wait.tag.is(LockType::VirtualXid) => {
            guess(Some(origin()?.statement))
        }
        _ => origin().map(Into::into),
    }
}

/// The statement in which a process waits, and so stands in the way of those behind it.
pub fn waiting_query(waiter: Process) -> Option<LockQuery> {
    let statement = published::current_statement(waiter.proc)?;
    is_still_there(waiter).then(|| LockQuery::new(statement, true))
}

/// An index is locked only while a statement writes to it, so its table is asked for first.
fn writer_of(holder: Process, (dbid, relid): RelationKey) -> Option<Origin> {
    let index = relations::identity(dbid, relid).filter(|relation| relation.kind == b'i');
    published::row_origin(holder.proc, dbid, index.map_or(relid, |index| index.root))
}

/// The table that `writer` writes and `other` has written or row-locked, if there is just one.
pub fn common_table(writer: Process, other: Process) -> Option<Oid> {
    let (held, others) = (holdings::of(writer.proc)?, holdings::of(other.proc)?);
    let is_shared = |&tag: &LockTag| {
        [LockMode::RowExclusive, LockMode::RowShare]
            .iter()
            .any(|&it| others.find(tag, it).is_some())
    };
    let written = held.locks.iter().filter_map(|lock| lock.get());
    let written = written.filter(|&(_, mode)| mode == LockMode::RowExclusive).map(|(tag, _)| tag);
    let is_index = |&(dbid, relid): &RelationKey| {
        relations::identity(dbid, relid).is_some_and(|relation| relation.kind == b'i')
    };
    let mut tables =
        written.filter(is_shared).filter_map(|tag| tag.relation_key()).filter(|key| !is_index(key));
    tables.next().filter(|_| tables.next().is_none()).map(|(_, relid)| relid)
}

/// Whether the process is inside a savepoint, so that an error would keep its earlier locks.
pub fn in_savepoint(process: Process) -> Option<bool> {
    Some(published::current_statement(process.proc)?.in_savepoint)
}

/// Whether the lock outlasts its holder's transaction.
pub fn is_session_lock(holder: Process, tag: &LockTag, mode: LockMode) -> Option<bool> {
    Some(published::lock_origin(holder.proc, *tag, mode)?.is_session_lock)
}
