//! Finds the table of a row that NOWAIT or SKIP LOCKED did not wait for. The refused request is for
//! a transaction's lock, and unlike one that waits, it has no error context to name the row.

use std::sync::atomic::Ordering::Relaxed;

use pglockext_core::RelationKey;
use pglockext_core::tag::{LockMode, LockTag};
use pglockext_core::words::About;

use super::attach::Backend;
use super::locals;
use crate::store::relations::{self, TABLE};

locals! {
    static TUPLE_LOCK: Option<LockTag> = None;
}

pub fn holds_tuple_lock(tag: Option<LockTag>) {
    TUPLE_LOCK.set(tag);
}

/// The block and offset of the row whose tuple lock is held.
pub fn row() -> Option<(u32, u16)> {
    TUPLE_LOCK.get().map(|tag| (tag.field3, tag.field4))
}

/// The server usually holds the row's tuple lock meanwhile. It does not while it follows a row to a
/// newer version; then the table is known if the transaction has locked rows of only one.
pub fn table(backend: Backend) -> Option<RelationKey> {
    TUPLE_LOCK.get().and_then(|tag| tag.relation_key()).or_else(|| {
        let held = backend.slot.holdings.locks.iter().filter_map(|lock| lock.get());
        let keys = held.filter(|&(_, mode)| mode == LockMode::RowShare);
        let mut tables = keys.filter_map(|(tag, _)| tag.relation_key()).filter(|&(dbid, relid)| {
            TABLE.find(relations::key(dbid, relid)).is_some_and(|it| it.head.is_table.load(Relaxed))
        });
        tables.next().filter(|_| tables.next().is_none())
    })
}

/// The row, or failing that its table.
pub fn about(backend: Backend) -> Option<About> {
    let (dbid, relid) = table(backend)?;
    let in_table = |(block, offset)| About::Row { dbid, relid, block, offset };
    Some(row().map_or(About::Relation { dbid, relid }, in_table))
}
