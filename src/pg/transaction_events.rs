//! The server's callbacks for transactions and savepoints.

use std::ffi::c_void;

use pgrx::pg_sys::{SubTransactionId, SubXactEvent, XactEvent};

use super::protocol::MayRaise;

/// After `committing` or `preparing`, an error would be too late to undo the transaction.
pub trait TransactionObserver {
    fn committing(_frame: MayRaise) {}
    fn committed(_frame: MayRaise) {}
    fn preparing(_frame: MayRaise) {}
    fn prepared(_frame: MayRaise) {}
    fn aborted(_frame: MayRaise) {}
    fn savepoint_started() {}
    fn savepoint_committed() {}
    fn savepoint_aborted(_frame: MayRaise, _id: SubTransactionId) {}
}

type Event = unsafe extern "C-unwind" fn(XactEvent::Type, *mut c_void);
type SubEvent = unsafe extern "C-unwind" fn(SubXactEvent::Type, u32, u32, *mut c_void);

unsafe extern "C-unwind" {
    fn RegisterXactCallback(callback: Event, argument: *mut c_void);
    fn RegisterSubXactCallback(callback: SubEvent, argument: *mut c_void);
}

/// For this process, and those that it forks. Every transaction then pays two calls, so a feature
/// that is off by default registers at its first use. Out of memory, it raises without unwinding.
pub fn register<O: TransactionObserver>() {
    // SAFETY: both are functions of this library, which is never unloaded.
    unsafe {
        RegisterXactCallback(transaction_event::<O>, std::ptr::null_mut());
        RegisterSubXactCallback(savepoint_event::<O>, std::ptr::null_mut());
    }
}

unsafe extern "C-unwind" fn transaction_event<O: TransactionObserver>(
    event: XactEvent::Type,
    _: *mut c_void,
) {
    // SAFETY: the server calls this frame.
    let frame = unsafe { MayRaise::new() };
    match event {
        XactEvent::XACT_EVENT_PRE_COMMIT | XactEvent::XACT_EVENT_PARALLEL_PRE_COMMIT => {
            O::committing(frame)
        }
        XactEvent::XACT_EVENT_COMMIT | XactEvent::XACT_EVENT_PARALLEL_COMMIT => O::committed(frame),
        XactEvent::XACT_EVENT_ABORT | XactEvent::XACT_EVENT_PARALLEL_ABORT => O::aborted(frame),
        XactEvent::XACT_EVENT_PRE_PREPARE => O::preparing(frame),
        XactEvent::XACT_EVENT_PREPARE => O::prepared(frame),
        _ => {}
    }
}

unsafe extern "C-unwind" fn savepoint_event<O: TransactionObserver>(
    event: SubXactEvent::Type,
    id: SubTransactionId,
    _parent: SubTransactionId,
    _: *mut c_void,
) {
    match event {
        SubXactEvent::SUBXACT_EVENT_START_SUB => O::savepoint_started(),
        SubXactEvent::SUBXACT_EVENT_COMMIT_SUB => O::savepoint_committed(),
        SubXactEvent::SUBXACT_EVENT_ABORT_SUB => {
            // SAFETY: the server calls this frame.
            O::savepoint_aborted(unsafe { MayRaise::new() }, id)
        }
        _ => {}
    }
}
