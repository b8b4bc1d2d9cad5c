//! What a blocker can learn and do in a signal handler, which may interrupt it anywhere.

#![allow(unsafe_code)]

use std::ffi::c_int;

use pglockext_core::tag::LockMode;
use pgrx::pg_sys::{self, PROCLOCK};

use crate::pg::clock::Timestamp;
use crate::pg::process::global;
use crate::pg::protocol::MayRaise;
use crate::pg::signal::InSignalHandler;
use crate::pg::wait_queues::{self, Process};

unsafe extern "C-unwind" {
    fn die(signal: c_int);
    fn StatementCancelHandler(signal: c_int);
    fn ProcessInterrupts();
}

/// That one process is in another's way, in a form that can be checked without a lock.
#[derive(Clone, Copy)]
pub struct Proof {
    pub waiter: Process,
    /// The start of its wait.
    pub wait: Timestamp,
    /// The blocker's `ProcHolder::address`; 0 if it is ahead in the queue.
    pub hold: usize,
}

impl Proof {
    /// Whether the waiter is still in that wait. Older minor releases keep the start of the previous
    /// wait until the waiter sleeps.
    pub fn still_waits(&self) -> bool {
        // SAFETY: the pointer is into `allProcs`, and each read is of one word.
        wait_queues::proc_of(self.waiter).is_some_and(|waiter| unsafe {
            let event = (&raw const (*waiter).wait_event_info).read_volatile();
            std::sync::atomic::fence(std::sync::atomic::Ordering::Acquire);
            event & 0xFF00_0000 == pg_sys::PG_WAIT_LOCK
                && (&raw const (*waiter).waitStart.value).read_volatile() as Timestamp == self.wait
        })
    }

    /// Whether this process is in the waiter's way now.
    pub fn holds_against_self(&self, _: InSignalHandler) -> bool {
        let (Some(waiter), own) = (wait_queues::proc_of(self.waiter), global!(MyProc)) else {
            return false;
        };
        // SAFETY: both are in `allProcs`. The sampler found `hold` in the lock table, whose entries
        // are reused but never freed. Each read is of one word, and no pointer in them is followed.
        unsafe {
            let lock = (&raw const (*waiter).waitLock).read_volatile();
            let mode = LockMode::from_raw((&raw const (*waiter).waitLockMode).read_volatile());
            let hold = std::ptr::with_exposed_provenance::<PROCLOCK>(self.hold);
            let (place, modes) = if hold.is_null() {
                let wanted = LockMode::from_raw((&raw const (*own).waitLockMode).read_volatile());
                ((&raw const (*own).waitLock).read_volatile(), wanted.map_or(0, LockMode::bit))
            } else if (&raw const (*hold).groupLeader).read_volatile() == own {
                let modes = (&raw const (*hold).holdMask).read_volatile() as u32;
                ((&raw const (*hold).tag.myLock).read_volatile(), modes)
            } else {
                return false;
            };
            let conflicts = mode.is_some_and(|mode| mode.conflicts() & modes != 0);
            !lock.is_null() && place == lock && conflicts && self.still_waits()
        }
    }
}

/// Whether it waits for its client's next command.
pub fn is_idle(_: InSignalHandler) -> bool {
    // SAFETY: the wait event is this process's own.
    let event = unsafe { pg_sys::my_wait_event_info.read_volatile() };
    event == pg_sys::WaitEventClient::WAIT_EVENT_CLIENT_READ
        && global!(debug_query_string).is_null()
}

/// Whether the server is in a step that an interrupt would outlast, such as a rollback.
pub fn holds_off_interrupts(_: InSignalHandler) -> bool {
    global!(InterruptHoldoffCount) != 0 || global!(CritSectionCount) != 0
}

pub fn cancel_statement(_: InSignalHandler) {
    // SAFETY: it is the server's handler of that signal, and only sets flags and the latch.
    unsafe { StatementCancelHandler(libc::SIGINT) }
}

pub fn end_session(_: InSignalHandler) {
    // SAFETY: as above, in a process that has a client.
    unsafe { die(libc::SIGTERM) }
}

/// Raises a pending cancel or termination now.
pub fn serve_interrupts(_: MayRaise) {
    // SAFETY: the token vouches for the frames that an error jumps over.
    unsafe { ProcessInterrupts() }
}
