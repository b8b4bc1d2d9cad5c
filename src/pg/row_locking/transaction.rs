//! The end of a transaction or subtransaction, however it comes.

use std::cell::Cell;
use std::ffi::c_void;
use std::ptr::null_mut;

use pgrx::pg_sys::{self, PGPROC, SubXactEvent, XactEvent};

use super::sleep;
use crate::pg::{activity, process};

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
    backend_of(xid).is_some_and(|pgproc| unsafe { activity::is_committing(pgproc) })
}

/// Spins for up to `micros`, while the backend that runs `xid` waits for nothing itself.
/// False if the transaction is known to go on.
pub fn may_end_within(xid: u32, micros: u64) -> bool {
    let Some(pgproc) = backend_of(xid) else { return true };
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

/// `None` also for a prepared transaction.
fn backend_of(xid: u32) -> Option<*const PGPROC> {
    // SAFETY: the backends' PGPROCs come first in the array.
    (0..process::max_backends()).find_map(|number| unsafe {
        let pgproc = (*pg_sys::ProcGlobal).allProcs.add(number).cast_const();
        runs(pgproc, xid).then_some(pgproc)
    })
}

/// Misses subtransactions beyond the 64 that a backend advertises.
unsafe fn runs(pgproc: *const PGPROC, xid: u32) -> bool {
    // SAFETY: the caller passes a PGPROC in shared memory. Each read is of one word, and the count
    // is cut to the array. An answer that is out of date only changes how long somebody sleeps.
    unsafe {
        let top = (&raw const (*pgproc).xid).read_volatile().into_inner();
        let children = (&raw const (*pgproc).subxids.xids).cast::<u32>();
        let count = || u32::from((&raw const (*pgproc).subxidStatus.count).read_volatile());
        let is_child = || {
            (0..count().min(pg_sys::PGPROC_MAX_CACHED_SUBXIDS))
                .any(|index| children.add(index as usize).read_volatile() == xid)
        };
        top == xid || (top != 0 && is_child())
    }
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
