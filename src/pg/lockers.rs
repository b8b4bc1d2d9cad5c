//! Who holds a lock on a table, on the fast path or off it.

use pglockext_core::Oid;
use pglockext_core::tag::{LockMode, LockTag};
use pgrx::pg_sys;

use super::activity::Activity;
use super::process;

/// The holders of a mode that conflicts with `mode`, but for this backend, as the server lists them
/// for a `CONCURRENTLY` command. `None` stands for a prepared transaction, or one that has just ended.
pub fn of(dbid: Oid, relid: Oid, mode: LockMode) -> Vec<Option<Activity>> {
    let tag = LockTag::relation(dbid, relid);
    let mut count = 0;
    // SAFETY: `LockTag` has the layout of `LOCKTAG`. The server returns `count` items, in memory that
    // lasts at least as long as the current context.
    let holders = unsafe {
        let list = pg_sys::GetLockConflicts((&raw const tag).cast(), mode as i32, &mut count);
        std::slice::from_raw_parts(list, count as usize).to_vec()
    };
    if holders.is_empty() {
        return Vec::new();
    }
    let all: Vec<_> =
        process::running().filter_map(|(proc, pid)| Activity::read(proc, pid)).collect();
    let find = |holder: &pg_sys::VirtualTransactionId| {
        #[cfg(any(feature = "pg14", feature = "pg15", feature = "pg16"))]
        let id = (holder.backendId, holder.localTransactionId);
        #[cfg(not(any(feature = "pg14", feature = "pg15", feature = "pg16")))]
        let id = (holder.procNumber, holder.localTransactionId);
        all.iter().find(|it| it.virtual_xid == Some(id)).cloned()
    };
    holders.iter().map(find).collect()
}
