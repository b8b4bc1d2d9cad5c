//! What early lock release needs from the server's commit.

#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};

use pglockext_core::Oid;
use pgrx::pg_sys::{self, BackendType, SyncCommitLevel};

use crate::pg::process::{self, global};
use crate::pg::protocol::MayRaise;
use crate::store::undurable::Durability;

unsafe extern "C-unwind" {
    static ParallelWorkerNumber: c_int;
    safe fn IsLogicalWorker() -> bool;
    safe fn GetTopTransactionIdIfAny() -> u32;
    /// It only picks the queue in which `SyncRepWaitForLSN` waits.
    fn assign_synchronous_commit(level: c_int, extra: *mut c_void);
    fn XLogFlush(position: u64);
    fn SyncRepWaitForLSN(position: u64, is_commit: bool);
}

/// A record that replay skips.
const XLOG_NOOP: u8 = 0x20;

/// A value of `synchronous_commit`.
#[derive(Clone, Copy)]
pub struct SynchronousCommit(SyncCommitLevel::Type);

impl SynchronousCommit {
    pub const OFF: Self = Self(SyncCommitLevel::SYNCHRONOUS_COMMIT_OFF);

    pub fn current() -> Self {
        Self(global!(synchronous_commit) as _)
    }

    pub fn of(level: Durability) -> Self {
        Self(match level {
            Durability::LocalFlush => SyncCommitLevel::SYNCHRONOUS_COMMIT_LOCAL_FLUSH,
            Durability::RemoteWrite => SyncCommitLevel::SYNCHRONOUS_COMMIT_REMOTE_WRITE,
            Durability::RemoteFlush => SyncCommitLevel::SYNCHRONOUS_COMMIT_REMOTE_FLUSH,
        })
    }

    pub fn durability(self) -> Option<Durability> {
        use Durability::*;
        [RemoteFlush, RemoteWrite, LocalFlush].into_iter().find(|&it| self.0 >= Self::of(it).0)
    }

    /// The commit record must then ask the standby for a reply, which it does only under this value.
    pub fn waits_for_replay(self) -> bool {
        self.0 >= SyncCommitLevel::SYNCHRONOUS_COMMIT_REMOTE_APPLY
    }

    /// Behind the back of the settings' stack, so the old value must return before the commit ends.
    pub fn apply(self) {
        // SAFETY: only this thread uses either, and the value is one of the setting's.
        unsafe {
            pg_sys::synchronous_commit = self.0 as c_int;
            assign_synchronous_commit(self.0 as c_int, std::ptr::null_mut());
        }
    }
}

/// False where nobody is told of a commit. Autovacuum and subscriptions also lower their own
/// `synchronous_commit`, so that a standby cannot hold them up.
pub fn answers_for_commit() -> bool {
    // SAFETY: it is set once, as a parallel worker starts.
    let is_parallel_worker = unsafe { ParallelWorkerNumber } >= 0;
    !is_parallel_worker
        && !process::is_exiting()
        && global!(MyBackendType) != BackendType::B_AUTOVAC_WORKER
        && !IsLogicalWorker()
}

/// Whether the server itself would wait for this commit, as far as `synchronous_commit` says.
pub fn has_logged_changes() -> bool {
    GetTopTransactionIdIfAny() != 0 && global!(XactLastRecEnd) != 0
}

/// Whether a statement could have written or locked a row, even in a savepoint that was rolled back.
/// Each such statement uses up a command ID. So does VACUUM, which a standby must not hold up.
pub fn ran_writing_statement() -> bool {
    // SAFETY: until the process exits, the active portal is null or valid. The transaction is still in
    // progress, and its counter moves only if its value was used, which is allowed outside parallel mode.
    unsafe {
        let portal = if process::is_exiting() { None } else { global!(ActivePortal).as_ref() };
        if portal.is_some_and(|it| it.commandTag == pg_sys::CommandTag::CMDTAG_VACUUM) {
            return false;
        }
        if pg_sys::GetCurrentCommandId(false) == 0 && !pg_sys::IsInParallelMode() {
            pg_sys::CommandCounterIncrement();
        }
        pg_sys::GetCurrentCommandId(false) > 0
    }
}

/// 0 for a shared catalog.
pub fn database_of(relid: Oid) -> Oid {
    // SAFETY: it only compares the OID with constants.
    if unsafe { pg_sys::IsSharedRelation(relid.into()) } { 0 } else { process::database() }
}

/// Whether this transaction has surely changed rows of a logged table, by its own statistics.
/// The caller holds a lock on it.
pub fn has_written_rows(relid: Oid) -> bool {
    // SAFETY: the transaction is in progress. The entry is valid until it is closed, and its
    // statistics outlast the transaction. They have a part for it once it changes a row.
    unsafe {
        let relation = pg_sys::RelationIdGetRelation(relid.into());
        if relation.is_null() {
            return false;
        }
        let is_logged =
            (*(*relation).rd_rel).relpersistence as u8 == pg_sys::RELPERSISTENCE_PERMANENT;
        let counts = (*relation).pgstat_info.as_ref().and_then(|it| it.trans.as_ref());
        // An upsert that loses a race inserts a row and deletes it.
        let has_written = counts
            .is_some_and(|it| it.tuples_updated > 0 || it.tuples_inserted != it.tuples_deleted);
        pg_sys::RelationClose(relation);
        is_logged && has_written
    }
}

/// Makes this commit end at a position of its own, behind all that it can have seen. Two processes
/// must not wait for a standby at one position.
pub fn take_place_in_log() {
    if GetTopTransactionIdIfAny() != 0 {
        return;
    }
    let mut content = [0_u8];
    // SAFETY: another transaction is committing, so recovery has ended. The data outlasts the insert.
    unsafe {
        pg_sys::XLogBeginInsert();
        pg_sys::XLogRegisterData(content.as_mut_ptr().cast(), 1);
        pg_sys::XLogInsert(pg_sys::RmgrIds::RM_XLOG_ID as _, XLOG_NOOP);
    }
}

/// Waits for the latest commit of this process, as the server would have.
pub fn await_commit(_: MayRaise, level: Durability) {
    let (own, end) = (SynchronousCommit::current(), global!(XactLastCommitEnd));
    // SAFETY: the position is the end of a record, and the commit still holds off interrupts. The
    // wait for a standby only warns, so the setting returns.
    unsafe {
        XLogFlush(end);
        SynchronousCommit::of(level).apply();
        SyncRepWaitForLSN(end, true);
    }
    own.apply();
}
