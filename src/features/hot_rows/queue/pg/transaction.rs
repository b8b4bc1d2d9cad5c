//! This transaction, and that of a row's holder.

use pglockext_core::TransactionId;
use pglockext_core::tag::LockType;
use pglockext_turns::QueueMember;
use pgrx::pg_sys::LOCKTAG;

use crate::pg::process::{self, global};
use crate::pg::wait_queues::{self, proc_running, runs};
use crate::pg::{activity, clock};

unsafe extern "C-unwind" {
    safe fn GetCurrentSubTransactionId() -> u32;
    safe fn TransactionIdIsCurrentTransactionId(xid: TransactionId) -> bool;
}

/// Subtransactions are numbered in the order of their start, from 1 for the transaction itself.
pub fn current_subtransaction() -> u32 {
    GetCurrentSubTransactionId()
}

pub fn commits_synchronously() -> bool {
    global!(synchronous_commit) != pgrx::pg_sys::SyncCommitLevel::SYNCHRONOUS_COMMIT_OFF as i32
}

pub fn is_own(xid: TransactionId) -> bool {
    TransactionIdIsCurrentTransactionId(xid)
}

/// The lock that `PGPROC` number `proc` waits for. Takes no lock, so the answer can be stale.
fn awaited_by(proc: usize) -> Option<LOCKTAG> {
    let pgproc = process::pgproc(proc)?;
    // SAFETY: the PGPROC is in shared memory, and so is any lock that it points to, even one that has
    // been freed. Each field is read once.
    unsafe {
        let lock = (&raw const (*pgproc).waitLock).read_volatile();
        (!lock.is_null()).then(|| (&raw const (*lock).tag).read_volatile())
    }
}

pub fn waits_for_row(proc: usize) -> bool {
    let kinds = [LockType::Tuple as u8, LockType::Transaction as u8];
    awaited_by(proc).is_some_and(|tag| kinds.contains(&tag.locktag_type))
}

/// Who holds the row that `PGPROC` number `proc` has come for: the transaction that it waits for, or
/// else its own.
pub fn holder_by(proc: usize) -> Option<TransactionId> {
    let pgproc = wait_queues::proc_of(wait_queues::occupant(proc)?)?;
    let xid = match awaited_by(proc).filter(|tag| tag.locktag_type == LockType::Transaction as u8) {
        Some(tag) => tag.locktag_field1,
        // SAFETY: the PGPROC is in shared memory, and the field is one word.
        None => unsafe { (&raw const (*pgproc).xid).read_volatile() }.into_inner(),
    };
    Some(xid).filter(|&xid| xid != 0)
}

/// Whether the transaction of `xid` only waits for its commit to be durable. Takes no lock.
pub fn is_committing(xid: TransactionId) -> bool {
    // SAFETY: the PGPROC is in shared memory.
    proc_running(xid).is_some_and(|pgproc| unsafe { activity::is_committing(pgproc) })
}

/// The backend that runs `xid`, unless it waits in the lock manager. Takes no lock.
pub fn unblocked_member(xid: TransactionId) -> Option<QueueMember> {
    let proc = wait_queues::backend_running(xid)?.proc;
    awaited_by(proc).is_none().then_some(proc as QueueMember)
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
