//! The locks that this backend holds, from its private table.

use std::ffi::c_void;
use std::ptr::NonNull;

use pglockext_core::tag::{LockMode, LockTag};
use pgrx::pg_sys;

use super::lock_status::tag_of;
use super::wait_queues;

unsafe extern "C" {
    fn hash_seq_init(scan: *mut pg_sys::HASH_SEQ_STATUS, table: *mut pg_sys::HTAB);
    fn hash_seq_search(scan: *mut pg_sys::HASH_SEQ_STATUS) -> *mut c_void;
}

super::local::locals! {
    /// A backend makes its table once, before its first transaction.
    static TABLE: Option<NonNull<pg_sys::HTAB>> = None;
}

#[derive(Clone, Copy, Debug)]
pub struct OwnLock {
    pub tag: LockTag,
    pub mode: LockMode,
    /// How many times it is held. It rises with each request for it that is not released.
    pub count: i64,
    /// Whether it was granted by the fast path.
    pub fastpath: bool,
    /// Whether anyone holds or awaits a strong lock on the same object.
    pub meets_strong_lock: bool,
}

/// Ordered by tag and mode; `None` if the table is not as expected.
pub fn all() -> Option<Vec<OwnLock>> {
    let mut locks = Vec::new();
    for_each(|lock| locks.push(lock))?;
    locks.sort_unstable_by_key(|lock| (lock.tag, lock.mode));
    Some(locks)
}

/// Allocates nothing. `visit` must take and release no lock.
pub fn for_each(mut visit: impl FnMut(OwnLock)) -> Option<()> {
    TABLE.set(TABLE.get().or_else(|| super::locallock::locate().ok()));
    let table = TABLE.get()?.as_ptr();
    let mut scan = pg_sys::HASH_SEQ_STATUS::default();
    // SAFETY: the table holds `LOCALLOCK`s, and the scan runs to its end. The shared `LOCK` of a
    // held lock stays in place.
    unsafe {
        hash_seq_init(&mut scan, table);
        while let Some(local) = hash_seq_search(&mut scan).cast::<pg_sys::LOCALLOCK>().as_ref() {
            let Some(mode) = LockMode::from_raw(local.tag.mode).filter(|_| local.nLocks > 0) else {
                continue;
            };
            let fastpath = local.lock.is_null();
            let meets_strong_lock =
                !fastpath && wait_queues::requested_modes(local.lock) & LockMode::STRONG != 0;
            let (tag, count) = (tag_of(&local.tag.lock), local.nLocks);
            visit(OwnLock { tag, mode, count, fastpath, meets_strong_lock });
        }
    }
    Some(())
}

/// Releases a session-level lock once.
pub fn release_session_lock(tag: &LockTag, mode: LockMode) {
    // SAFETY: `LockTag` has the layout of `LOCKTAG`. For a lock that is not held, the server warns.
    unsafe { pg_sys::LockRelease(std::ptr::from_ref(tag).cast(), mode as _, true) };
}
