//! How full the shared lock table is, without a lock.

use std::ffi::CStr;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use pgrx::{PgTryBuilder, pg_sys};

use super::locallock::hash_get_num_entries;
use super::lock_status;

static LOCKS: AtomicPtr<pg_sys::HTAB> = AtomicPtr::new(std::ptr::null_mut());
static HOLDERS: AtomicPtr<pg_sys::HTAB> = AtomicPtr::new(std::ptr::null_mut());

/// For the postmaster, each time that it has made shared memory.
pub fn attach() {
    let locks = lock_status::nominal_capacity();
    LOCKS.store(table::<pg_sys::LOCKTAG, pg_sys::LOCK>(c"LOCK hash", locks), Relaxed);
    let holders = table::<pg_sys::PROCLOCKTAG, pg_sys::PROCLOCK>(c"PROCLOCK hash", 2 * locks);
    HOLDERS.store(holders, Relaxed);
}

/// Null if the server has sized the table otherwise, for which it raises an error.
fn table<Key, Entry>(name: &'static CStr, capacity: usize) -> *mut pg_sys::HTAB {
    PgTryBuilder::new(|| {
        let mut info = pg_sys::HASHCTL {
            keysize: size_of::<Key>(),
            entrysize: size_of::<Entry>(),
            num_partitions: pg_sys::NUM_LOCK_PARTITIONS.into(),
            ..Default::default()
        };
        let flags = pg_sys::HASH_ELEM | pg_sys::HASH_BLOBS | pg_sys::HASH_PARTITION;
        // SAFETY: the table exists, so this only makes a private handle for it.
        unsafe { pg_sys::ShmemInitHash(name.as_ptr(), 1, capacity as _, &mut info, flags as _) }
    })
    .catch_others(|_| std::ptr::null_mut())
    .execute()
}

/// The objects in the table, or half of their holders if that is more. Safe in lock callbacks.
pub fn used() -> Option<u64> {
    let count = |table: &AtomicPtr<pg_sys::HTAB>| {
        let table = std::ptr::NonNull::new(table.load(Relaxed))?;
        // SAFETY: the handle is of the current shared memory. The function only adds up counters,
        // which without the partitions' locks gives an approximate sum.
        u64::try_from(unsafe { hash_get_num_entries(table.as_ptr()) }).ok()
    };
    Some(count(&LOCKS)?.max(count(&HOLDERS)?.div_ceil(2)))
}
