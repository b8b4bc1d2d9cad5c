//! Reads what other backends publish, by `PGPROC` number. Nothing here takes a lock, and without
//! preload everything is `None`. The caller applies the privilege rules.

use std::sync::atomic::Ordering::{Acquire, Relaxed};

use pglockext_core::saved::StatementKey;
use pglockext_core::sql_text::{self, tags};
use pglockext_core::tag::{AwaitedRow, LockMode, LockTag, LockType};
use pglockext_core::{Oid, TransactionId};

use super::holdings::{self, HeldLock, Holdings, Record, RecordCopy};
use super::slot::{self, Slot};
use super::statements;
use crate::pg::activity::Activity;
use crate::pg::{process, text};

/// A top-level statement of some backend.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PublishedStatement {
    /// Its entry in the statistics. `queryid` is 0 until parse analysis has ended.
    pub key: StatementKey,
    /// Whose text it is, as in pg_stat_activity: SET ROLE does not hand it to another.
    pub login_role: Oid,
    /// With credentials taken out. `None` if text is not tracked or found no room.
    pub text: Option<String>,
    /// Whether it started inside a savepoint, where an error keeps the earlier locks.
    pub in_savepoint: bool,
    /// Whether it is the backend's running or latest statement.
    pub is_current: bool,
    /// Whether `text` is the client's whole message, since no hook has named the statement.
    pub is_message: bool,
    /// Rises from each statement that keeps a lock to the next.
    pub serial: u64,
}

impl PublishedStatement {
    pub fn queryid(&self) -> Option<i64> {
        (self.key.queryid != 0).then_some(self.key.queryid)
    }
}

/// Where a held lock came from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Origin {
    pub statement: PublishedStatement,
    /// False if a later statement may be the one that matters.
    pub is_exact: bool,
    /// Whether an advisory lock may have been taken for the session, so that it outlives an abort.
    pub is_session_lock: bool,
}

/// Whether this process runs with the hook.
pub fn is_hooked(proc: usize, pid: i32) -> bool {
    slot::all().get(proc).is_some_and(|slot| slot.pid.load(Relaxed) == pid)
}

/// The row that the backend's wait for the lock of `xid` is about.
pub fn awaited_row(proc: usize, xid: TransactionId) -> Option<AwaitedRow> {
    slot::all().get(proc).filter(|slot| slot.pid.load(Relaxed) != 0)?.awaited_row.read(xid)
}

/// The running or latest top-level statement.
pub fn current_statement(proc: usize) -> Option<PublishedStatement> {
    let holdings = holdings_of(proc)?;
    statement(holdings, || Some(holdings.current.load(Relaxed)))
}

/// The role and query id of that statement, once a hook has named it. It copies no text.
pub fn current_name(proc: usize) -> Option<(Oid, i64)> {
    let holdings = holdings_of(proc)?;
    let record = holdings.read_record(|| Some(holdings.current.load(Relaxed)), &mut [])?;
    (record.flags & Record::UNNAMED == 0).then_some((record.key.userid, record.key.queryid))
}

/// Whether the backend is known to hold a lock on a relation.
pub fn holds_relation(proc: usize, dbid: Oid, relid: Oid) -> bool {
    let holds = |it: &Holdings, mode| it.find(LockTag::relation(dbid, relid), mode).is_some();
    holdings_of(proc).is_some_and(|it| LockMode::in_mask(u32::MAX).any(|mode| holds(it, mode)))
}

/// The statement that took a lock which the backend or prepared transaction is known to hold.
pub fn lock_origin(proc: usize, tag: LockTag, mode: LockMode) -> Option<Origin> {
    let holdings = holdings_of(proc)?;
    listed_origin(holdings, tag, mode)
        .map(|origin| Origin { is_exact: true, ..origin })
        .or_else(|| overflow_origin(holdings, true, tag.is(LockType::Advisory)))
}

/// The first statement of the transaction that wrote or row-locked a table.
pub fn row_origin(proc: usize, dbid: Oid, relid: Oid) -> Option<Origin> {
    let holdings = holdings_of(proc)?;
    let origin = |mode| listed_origin(holdings, LockTag::relation(dbid, relid), mode);
    let written = written_origin(holdings, LockTag::relation(dbid, relid));
    match (written.or_else(|| origin(LockMode::RowExclusive)), origin(LockMode::RowShare)) {
        (Some(write), Some(lock)) => {
            let same = write.statement.serial == lock.statement.serial;
            let is_exact = same && write.is_exact && lock.is_exact;
            let first = std::cmp::min_by_key(write, lock, |origin| origin.statement.serial);
            Some(Origin { is_exact, ..first })
        }
        (write, lock) => write.or(lock).or_else(|| overflow_origin(holdings, false, false)),
    }
}

/// The earliest statement whose transaction-level locks are still held, or else the current one.
pub fn first_statement(proc: usize) -> Option<PublishedStatement> {
    let holdings = holdings_of(proc)?;
    statement(holdings, || holdings.first_record())
}

/// A prepared transaction's place keeps its last contents, which are void once the XID differs.
fn holdings_of(proc: usize) -> Option<&'static Holdings> {
    let holdings = holdings::of(proc)?;
    let owner = holdings.owner.load(Acquire);
    (owner != 0 && process::prepared_xid(proc).is_none_or(|xid| xid == owner)).then_some(holdings)
}

fn listed_origin(holdings: &Holdings, tag: LockTag, mode: LockMode) -> Option<Origin> {
    origin_of(holdings, holdings.find(tag, mode)?, tag, mode)
}

fn written_origin(holdings: &Holdings, catalog: LockTag) -> Option<Origin> {
    let mode = LockMode::RowExclusive;
    let lock = holdings.written.iter().find(|lock| lock.get() == Some((catalog, mode)))?;
    origin_of(holdings, lock, catalog, mode)
}

fn origin_of(holdings: &Holdings, lock: &HeldLock, tag: LockTag, mode: LockMode) -> Option<Origin> {
    let record = || Some(lock.record.load(Relaxed)).filter(|_| lock.get() == Some((tag, mode)));
    let flags = lock.flags.load(Relaxed);
    Some(Origin {
        statement: statement(holdings, record)?,
        is_exact: flags & HeldLock::TAKEN_AGAIN == 0,
        is_session_lock: flags & HeldLock::SESSION != 0,
    })
}

fn overflow_origin(holdings: &Holdings, is_exact: bool, is_session_lock: bool) -> Option<Origin> {
    let statement = statement(holdings, || Some(holdings.overflow.load(Relaxed)))?;
    Some(Origin { statement, is_exact, is_session_lock })
}

fn statement(holdings: &Holdings, number: impl Fn() -> Option<u8>) -> Option<PublishedStatement> {
    let mut buffer = [0; statements::MAX_TEXT];
    let RecordCopy { serial, key, login_role, flags, is_current, text_length } =
        holdings.read_record(number, &mut buffer)?;
    let in_savepoint = flags & Record::IN_SAVEPOINT != 0;
    let mut statement = PublishedStatement {
        key,
        login_role,
        text: None,
        in_savepoint,
        is_current,
        is_message: false,
        serial,
    };
    let mut text = &buffer[..text_length];
    let comment = (flags & Record::HAS_COMMENT != 0).then_some(text);
    if flags & Record::UNNAMED != 0 {
        let userid = statement.login_role;
        (statement.key.userid, statement.key.queryid, text) = (userid, 0, &[]);
    }
    let sees_activity = flags & Record::SEE_ACTIVITY != 0 && statement.is_current;
    let message = sees_activity.then(|| client_message(holdings)).flatten();
    let message = message
        .map(|it| comment.map_or_else(|| it.clone(), |comment| [&it, tags::CUT, comment].concat()));
    statement.is_message = message.is_some();
    let bytes = message.as_deref().unwrap_or(text).trim_ascii();
    let bytes = sql_text::credential_tag(bytes).map_or(bytes, str::as_bytes);
    statement.text = (!bytes.is_empty())
        .then(|| text::decode(bytes, holdings.encoding.load(Relaxed)).into_owned());
    Some(statement)
}

/// Until a hook names a statement, all that is known of it is the query string that it is part of.
fn client_message(holdings: &Holdings) -> Option<Vec<u8>> {
    let distance = std::ptr::from_ref(holdings).addr().checked_sub(slot::all().as_ptr().addr())?;
    let proc = Some(distance / size_of::<Slot>()).filter(|&proc| proc < slot::all().len())?;
    Activity::read(proc, holdings.owner.load(Relaxed) as i32).map(|activity| activity.query)
}
