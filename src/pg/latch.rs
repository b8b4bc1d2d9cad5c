//! Sleeping on this process's latch, and waking others.

use std::ffi::{c_int, c_long, c_void};
use std::time::Duration;

use pgrx::pg_sys;

use super::process::{self, global};
use super::{clock, protocol};

unsafe extern "C-unwind" {
    fn WaitLatch(latch: *mut c_void, events: c_int, timeout: c_long, wait_event: u32) -> c_int;
    fn ResetLatch(latch: *mut c_void);
    fn SetLatch(latch: *mut c_void);
    fn ProcessInterrupts();
}

/// Sleeps until this process is woken or `limit` has passed, then serves interrupts.
///
/// # Safety
/// An error may jump over the caller.
pub unsafe fn wait(limit: Duration, event: u32) {
    protocol::assert_may_wait();
    let wake_on = pg_sys::WL_LATCH_SET | pg_sys::WL_TIMEOUT | pg_sys::WL_EXIT_ON_PM_DEATH;
    // SAFETY: the latch and the wait event are this process's own. The caller's promise covers an error.
    unsafe {
        match limit.as_millis().min(60_000) {
            // A latch's timeout has no finer unit than the millisecond.
            0 => {
                pg_sys::my_wait_event_info.write_volatile(event);
                std::thread::sleep(limit);
                pg_sys::my_wait_event_info.write_volatile(0);
            }
            millis => {
                WaitLatch(global!(MyLatch).cast(), wake_on as c_int, millis as c_long, event);
                ResetLatch(global!(MyLatch).cast());
            }
        }
        if (&raw const pg_sys::InterruptPending).read_volatile() != 0 {
            ProcessInterrupts();
        }
    }
}

fn wait_under_guard(limit: Duration, event: u32) {
    // SAFETY: the closure owns nothing, so the boundary may turn an error into unwinding.
    unsafe { pg_sys::ffi::pg_guard_ffi_boundary(|| wait(limit, event)) }
}

/// [`wait`], for code that has a guard above it.
pub fn nap(limit: Duration) {
    wait_under_guard(limit, pg_sys::PG_WAIT_EXTENSION);
}

/// As [`nap`], but a cancel is ignored, as by a backend that waits for its client.
pub fn nap_idle(limit: Duration) {
    // SAFETY: the globals are this process's own, and only a FATAL error can come between.
    unsafe {
        pg_sys::QueryCancelHoldoffCount += 1;
        nap(limit);
        pg_sys::QueryCancelHoldoffCount -= 1;
    }
}

/// Sleeps for all of `length`, unless an interrupt raises.
pub fn sleep(length: Duration) {
    let start = clock::monotonic_nanos();
    while let Some(left) =
        length.checked_sub(Duration::from_nanos(clock::monotonic_nanos() - start))
    {
        wait_under_guard(left, pg_sys::WaitEventTimeout::WAIT_EVENT_PG_SLEEP);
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

/// Safe in a signal handler.
pub fn wake_self() {
    // SAFETY: the latch is this process's own.
    unsafe { SetLatch(global!(MyLatch).cast()) }
}
