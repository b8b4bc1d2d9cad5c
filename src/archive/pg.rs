//! Whether the server has accepted a worker, which it does not tell whoever registers one.

#![allow(unsafe_code)]

use pgrx::pg_sys;

unsafe extern "C" {
    #[cfg(feature = "pg18")]
    static mut BackgroundWorkerList: pg_sys::dlist_head;
    #[cfg(not(feature = "pg18"))]
    static mut BackgroundWorkerList: pg_sys::slist_head;
}

/// It changes with each worker that is accepted. For the time of preloading.
pub fn latest_worker() -> usize {
    // SAFETY: only this thread changes the list, and the pointer is not followed.
    unsafe { BackgroundWorkerList.head.next as usize }
}

/// False in single-user mode, which has no workers.
pub fn is_postmaster() -> bool {
    crate::pg::process::global!(IsPostmasterEnvironment)
}
