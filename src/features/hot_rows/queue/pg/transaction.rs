//! This transaction, and that of a row's holder.

use pglockext_core::TransactionId;

use crate::pg::activity;
use crate::pg::clock;
use crate::pg::wait_queues::{proc_running, runs};

unsafe extern "C-unwind" {
    safe fn GetCurrentSubTransactionId() -> u32;
}

/// Subtransactions are numbered in the order of their start, from 1 for the transaction itself.
pub fn current_subtransaction() -> u32 {
    GetCurrentSubTransactionId()
}

/// Whether the transaction of `xid` only waits for its commit to be durable. Takes no lock.
pub fn is_committing(xid: TransactionId) -> bool {
    // SAFETY: the PGPROC is in shared memory.
    proc_running(xid).is_some_and(|pgproc| unsafe { activity::is_committing(pgproc) })
}

/// Spins for up to `micros`, while the backend that runs `xid` waits for nothing itself.
/// False if the transaction is known to go on.
pub fn may_end_within(xid: TransactionId, micros: u64) -> bool {
    let Some(pgproc) = proc_running(xid) else { return true };
    let deadline = clock::monotonic_micros() + micros;
    // SAFETY: the PGPROC is in shared memory, and each field read is one word.
    unsafe {
        while runs(pgproc, xid) {
            let is_waiting = (&raw const (*pgproc).wait_event_info).read_volatile() != 0;
            if is_waiting || clock::monotonic_micros() >= deadline {
                return false;
            }
            std::hint::spin_loop();
        }
    }
    true
}
