//! The end of a transaction or subtransaction, however it comes.

use std::cell::Cell;
use std::ffi::c_void;
use std::ptr::null_mut;

use pgrx::pg_sys::{SubXactEvent, XactEvent};

use super::sleep;
use crate::pg::activity;
use crate::pg::wait_queues::{proc_running, runs};

unsafe extern "C-unwind" {
    fn RegisterXactCallback(
        callback: unsafe extern "C-unwind" fn(XactEvent::Type, *mut c_void),
        arg: *mut c_void,
    );
    fn RegisterSubXactCallback(
        callback: unsafe extern "C-unwind" fn(SubXactEvent::Type, u32, u32, *mut c_void),
        arg: *mut c_void,
    );
    safe fn GetCurrentSubTransactionId() -> u32;
}

thread_local! {
    static ON_END: Cell<Option<fn(u32)>> = const { Cell::new(None) };
}

/// Subtransactions are numbered in the order of their start, from 1 for the transaction itself.
pub fn current_subtransaction() -> u32 {
    GetCurrentSubTransactionId()
}

/// Whether the transaction of `xid` only waits for its commit to be durable. Takes no lock.
pub fn is_committing(xid: u32) -> bool {
    // SAFETY: the PGPROC is in shared memory.
    proc_running(xid).is_some_and(|pgproc| unsafe { activity::is_committing(pgproc) })
}

/// Spins for up to `micros`, while the backend that runs `xid` waits for nothing itself.
/// False if the transaction is known to go on.
pub fn may_end_within(xid: u32, micros: u64) -> bool {
    let Some(pgproc) = proc_running(xid) else { return true };
    let deadline = sleep::now() + micros;
    // SAFETY: the PGPROC is in shared memory, and each field read is one word.
    unsafe {
        while runs(pgproc, xid) {
            let is_waiting = (&raw const (*pgproc).wait_event_info).read_volatile() != 0;
            if is_waiting || sleep::now() >= deadline {
                return false;
            }
            std::hint::spin_loop();
        }
    }
    true
}

/// From now on, calls `callback(first)` when the subtransactions from `first` on have aborted, and
/// with 0 after a commit, an abort or PREPARE TRANSACTION. A process that exits aborts first.
/// The callback must not raise.
pub fn on_end(callback: fn(u32)) {
    if ON_END.get().is_none() {
        // SAFETY: both are functions of this library, which is never unloaded.
        unsafe {
            RegisterXactCallback(transaction_event, null_mut());
            RegisterSubXactCallback(subtransaction_event, null_mut());
        }
        ON_END.set(Some(callback));
    }
}

fn ended(first: u32) {
    if let Some(callback) = ON_END.get() {
        callback(first);
    }
}

extern "C-unwind" fn transaction_event(event: XactEvent::Type, _: *mut c_void) {
    use XactEvent::{XACT_EVENT_ABORT, XACT_EVENT_COMMIT, XACT_EVENT_PREPARE};
    if matches!(event, XACT_EVENT_COMMIT | XACT_EVENT_ABORT | XACT_EVENT_PREPARE) {
        ended(0);
    }
}

extern "C-unwind" fn subtransaction_event(
    event: SubXactEvent::Type,
    id: u32,
    _: u32,
    _: *mut c_void,
) {
    if event == SubXactEvent::SUBXACT_EVENT_ABORT_SUB {
        ended(id);
    }
}
