//! The LWLocks that guard the lock manager's shared table.

use pgrx::pg_sys::{self, LWLock, LWLockMode};

use super::process::global;
use super::protocol;

/// All partitions, held shared. No wait queue changes while it lives, and no backend gets a lock
/// outside the fast path, so keep it for microseconds: allocate before, and raise nothing.
pub struct Partitions(());

impl Partitions {
    pub fn shared() -> Self {
        protocol::assert_may_wait();
        // SAFETY: they are the server's own locks, taken in the server's order.
        locks().for_each(|lock| unsafe { _ = pg_sys::LWLockAcquire(lock, LWLockMode::LW_SHARED) });
        Self(())
    }
}

impl Drop for Partitions {
    fn drop(&mut self) {
        // After an error, the abort releases them.
        if !std::thread::panicking() {
            // SAFETY: this process holds them.
            locks().rev().for_each(|lock| unsafe { pg_sys::LWLockRelease(lock) });
        }
    }
}

/// In the order in which they must be taken. An object belongs to the one that its hash code,
/// modulo their number, names.
pub fn locks() -> impl DoubleEndedIterator<Item = *mut LWLock> {
    let first = global!(MainLWLockArray).wrapping_add(pg_sys::LOCK_MANAGER_LWLOCK_OFFSET as usize);
    (0..pg_sys::NUM_LOCK_PARTITIONS as usize).map(move |n| first.wrapping_add(n).cast())
}
