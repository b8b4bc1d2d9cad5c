//! Sleeping in a queue, and the settings that bound it.

use std::time::Duration;

use super::MaySleep;
use crate::pg::latch;
use crate::pg::process::global;

/// In microseconds.
pub fn deadlock_timeout() -> u64 {
    global!(DeadlockTimeout) as u64 * 1_000
}

/// In microseconds.
pub fn lock_timeout() -> Option<u64> {
    Some(global!(LockTimeout) as u64 * 1_000).filter(|&timeout| timeout > 0)
}

/// Sleeps until woken, or for `micros` rounded up to milliseconds. Raises if the query is canceled.
pub fn sleep(_: MaySleep, micros: u64) {
    // SAFETY: the watcher's promise covers an error.
    unsafe { latch::wait(Duration::from_millis(micros.div_ceil(1_000)), wait_event()) };
}

#[cfg(any(feature = "pg17", feature = "pg18"))]
fn wait_event() -> u32 {
    unsafe extern "C-unwind" {
        fn WaitEventExtensionNew(name: *const std::ffi::c_char) -> u32;
    }
    thread_local!(static EVENT: std::cell::Cell<u32> = const { std::cell::Cell::new(0) });
    if EVENT.get() == 0 {
        // SAFETY: the name is a static string. A name that is known already gets its old number.
        EVENT.set(unsafe { WaitEventExtensionNew(c"RowQueue".as_ptr()) });
    }
    EVENT.get()
}

/// Extensions cannot name their wait events before 17.
#[cfg(not(any(feature = "pg17", feature = "pg18")))]
fn wait_event() -> u32 {
    pgrx::pg_sys::PG_WAIT_EXTENSION
}
