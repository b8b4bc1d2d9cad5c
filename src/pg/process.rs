//! This process, and the server's table of processes. Safe in lock callbacks.

use pgrx::pg_sys;

unsafe extern "C" {
    safe fn GetUserId() -> u32;
    safe fn IsTransactionState() -> bool;
}

/// Reads a scalar global of the server.
macro_rules! global {
    ($name:ident) => {{
        // SAFETY: a backend has one thread, and the read copies the value without a reference.
        unsafe { pgrx::pg_sys::$name }
    }};
}
pub(super) use global;

pub fn pid() -> i32 {
    global!(MyProcPid)
}

/// 0 in a process that is not connected to a database.
#[inline]
pub fn database() -> u32 {
    global!(MyDatabaseId).to_u32()
}

/// The role whose rights apply now. Only for a process that is connected to a database.
#[inline]
pub fn user() -> u32 {
    GetUserId()
}

/// Whether a transaction is open and has not failed.
#[inline]
pub fn in_live_transaction() -> bool {
    IsTransactionState()
}

/// The index of a `PGPROC` in the server's array of them.
pub fn number_of(proc: *const pg_sys::PGPROC) -> Option<usize> {
    // SAFETY: `ProcGlobal` is null or points at shared memory that outlives this process.
    let all = unsafe { pg_sys::ProcGlobal.as_ref() }?.allProcs;
    let bytes = proc.addr().checked_sub(all.addr())?;
    Some(bytes / size_of::<pg_sys::PGPROC>())
}

/// The number of this process's `PGPROC`.
pub fn my_number() -> Option<usize> {
    number_of(global!(MyProc))
}

/// How many `PGPROC`s can run transactions; they are numbered first. Also right at preload time.
pub fn max_backends() -> usize {
    // 14 sizes shared memory from _PG_init, before it has computed MaxBackends.
    #[cfg(feature = "pg14")]
    let count = global!(MaxConnections)
        + global!(autovacuum_max_workers)
        + 1
        + global!(max_worker_processes)
        + global!(max_wal_senders);
    #[cfg(not(feature = "pg14"))]
    let count = global!(MaxBackends);
    count as usize
}

pub fn max_prepared_transactions() -> usize {
    global!(max_prepared_xacts) as usize
}

/// How many fast-path groups each backend has.
#[inline]
pub fn fastpath_groups() -> u32 {
    #[cfg(feature = "pg18")]
    return global!(FastPathLockGroupsPerBackend) as u32;
    #[cfg(not(feature = "pg18"))]
    1
}
