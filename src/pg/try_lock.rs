//! The server's LWLocks, for an error callback, which may not wait: the code that is raising the
//! error can hold others that come later in the server's order.

use pgrx::pg_sys::{self, LWLock, LWLockMode};

/// A holder that has lost its core gets it back in between.
const ATTEMPTS: usize = 16;

/// Held until it is dropped. Raise nothing meanwhile.
pub(super) struct TriedLock(*mut LWLock);

impl TriedLock {
    /// # Safety
    /// `lock` is one of the server's.
    pub unsafe fn new(lock: *mut LWLock, mode: LWLockMode::Type) -> Option<Self> {
        (0..ATTEMPTS).find_map(|attempt| {
            if attempt > 0 {
                std::thread::yield_now();
            }
            // SAFETY: the caller's promise. It merely fails if this process is the one in the way.
            unsafe { pg_sys::LWLockConditionalAcquire(lock, mode) }.then(|| Self(lock))
        })
    }
}

impl Drop for TriedLock {
    fn drop(&mut self) {
        // After an error, the abort releases it.
        if !std::thread::panicking() {
            // SAFETY: this process holds it.
            unsafe { pg_sys::LWLockRelease(self.0) }
        }
    }
}
