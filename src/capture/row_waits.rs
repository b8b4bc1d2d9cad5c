//! Finds the primary key of the row that this backend waits for, and counts the wait on it.
//! It all runs in lock callbacks.

use pglockext_core::RelationKey;
use pglockext_core::row_key::RowKey;
use pglockext_core::tag::{AwaitedRow, LockTag, LockType};
use pglockext_core::words::About;

use super::attach::Backend;
use super::history::FinishedWait;
use crate::pg::clock;
use crate::store::row_keys::{self, Ctid};
use crate::store::status;

/// The row itself, and not a key that another transaction is inserting.
fn address(tag: LockTag, row: Option<AwaitedRow>) -> Option<(RelationKey, Ctid)> {
    match row.map(About::from) {
        Some(About::Row { dbid, relid, block, offset }) => Some(((dbid, relid), (block, offset))),
        _ => {
            tag.is(LockType::Tuple).then_some(((tag.field1, tag.field2), (tag.field3, tag.field4)))
        }
    }
}

/// The backend asks for the lock of a transaction that has `row`, if that is known.
pub fn requesting(backend: Backend, tag: LockTag, row: Option<AwaitedRow>) {
    let (table, ctid) = address(tag, row).unwrap_or_default();
    let key = status::peek().and_then(|status| status.row_wait_callback.awaited_key());
    backend.slot.awaited_key.publish(table, ctid, key.as_ref());
}

/// For a wait that is being settled. One for a tuple lock is followed at once by a request for the
/// row's transaction, whose row is already at hand.
pub fn key_of(backend: Backend, tag: LockTag, row: Option<AwaitedRow>) -> Option<RowKey> {
    let awaited @ (table, ctid) = address(tag, row)?;
    if row.is_some() {
        return backend.slot.awaited_key.of_row(table, ctid);
    }
    let next = &status::peek()?.row_wait_callback;
    (address(tag, Some(next.awaited_row()?)) == Some(awaited)).then(|| next.awaited_key())?
}

pub fn count(wait: &FinishedWait) {
    if let Some((table, ctid)) = address(wait.tag, wait.row) {
        let micros = clock::elapsed(wait.started_at, wait.ended_at);
        row_keys::count_wait(table, wait.key.as_ref().ok_or(ctid), micros, wait.ended_at);
    }
}
