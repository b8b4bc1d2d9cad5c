//! Sleeping on this process's latch, and waking others.

use std::ffi::{c_int, c_long, c_void};

use pgrx::pg_sys;

use super::Row;
use crate::pg::process::{self, global};
use crate::pg::protocol;

unsafe extern "C-unwind" {
    fn WaitLatch(latch: *mut c_void, events: c_int, timeout: c_long, wait_event: u32) -> c_int;
    fn ResetLatch(latch: *mut c_void);
    fn SetLatch(latch: *mut c_void);
    fn ProcessInterrupts();
}

/// Microseconds on a clock that all processes share, and that is never set back.
pub fn now() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the call only fills in `time`.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time) };
    time.tv_sec as u64 * 1_000_000 + time.tv_nsec as u64 / 1_000
}

/// In microseconds.
pub fn deadlock_timeout() -> u64 {
    global!(DeadlockTimeout) as u64 * 1_000
}

/// In microseconds.
pub fn lock_timeout() -> Option<u64> {
    Some(global!(LockTimeout) as u64 * 1_000).filter(|&timeout| timeout > 0)
}

/// Sleeps until woken, or for `micros` rounded up to milliseconds. Raises if the query is canceled.
/// Only a [`super::Watcher`] has a row, and it has promised that an error may jump over its frames.
pub fn sleep(_awaited: &Row, micros: u64) {
    protocol::assert_may_wait();
    let events = pg_sys::WL_LATCH_SET | pg_sys::WL_TIMEOUT | pg_sys::WL_EXIT_ON_PM_DEATH;
    let latch = global!(MyLatch).cast();
    // SAFETY: it is this process's own latch, and the watcher's promise covers an error.
    unsafe {
        WaitLatch(latch, events as c_int, micros.div_ceil(1_000) as c_long, wait_event());
        ResetLatch(latch);
        if (&raw const pg_sys::InterruptPending).read_volatile() != 0 {
            ProcessInterrupts();
        }
    }
}

/// Wakes the process with this `PGPROC` number. One that is not asleep takes no harm.
pub fn wake(number: usize) {
    if number < process::max_backends() {
        // SAFETY: the number is within the array, and a latch can be set whoever owns it, if anyone.
        unsafe {
            SetLatch((&raw mut (*(*pg_sys::ProcGlobal).allProcs.add(number)).procLatch).cast())
        };
    }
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
    pg_sys::PG_WAIT_EXTENSION
}
