//! A timer of this backend, on the server's own timeout machinery.

use std::ffi::c_int;
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

use super::process;

/// From utils/timeout.h, which pgrx does not bind. Any id from here on asks for a free one.
const USER_TIMEOUT: c_int = if cfg!(feature = "pg14") {
    10
} else if super::MAJOR < 17 {
    12
} else {
    13
};

unsafe extern "C-unwind" {
    fn RegisterTimeout(id: c_int, handler: extern "C" fn()) -> c_int;
    fn enable_timeout_after(id: c_int, delay_ms: c_int);
    fn disable_timeout(id: c_int, keep_indicator: bool);
    fn get_timeout_active(id: c_int) -> bool;
}

/// It takes one of the ten that the server has for extensions, at its first use in a process. The
/// server stops it when an error reaches the top.
pub struct Timer {
    handler: extern "C" fn(),
    id: AtomicI32,
    /// A new process starts without timers.
    registered_in: AtomicI32,
}

impl Timer {
    /// # Safety
    /// `handler` does only what a signal handler may. It may start the timer again.
    pub const unsafe fn new(handler: extern "C" fn()) -> Self {
        Self { handler, id: AtomicI32::new(0), registered_in: AtomicI32::new(0) }
    }

    /// Does nothing if it is running.
    pub fn start(&self, millis: i32) {
        // SAFETY: the id is this process's own, and the handler was vouched for.
        unsafe {
            if self.registered_in.load(Relaxed) != process::pid() {
                self.id.store(RegisterTimeout(USER_TIMEOUT, self.handler), Relaxed);
                self.registered_in.store(process::pid(), Relaxed);
            }
            if !get_timeout_active(self.id.load(Relaxed)) {
                enable_timeout_after(self.id.load(Relaxed), millis);
            }
        }
    }

    pub fn stop(&self) {
        if self.registered_in.load(Relaxed) == process::pid() {
            // SAFETY: the id is this process's own.
            unsafe { disable_timeout(self.id.load(Relaxed), false) };
        }
    }
}
