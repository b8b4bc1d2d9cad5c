//! This process, and the server's table of processes. Safe in lock callbacks.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use pglockext_core::{Oid, TransactionId};
use pgrx::pg_sys;

unsafe extern "C" {
    safe fn GetUserId() -> u32;
    safe fn GetOuterUserId() -> u32;
    safe fn IsTransactionState() -> bool;
}

/// Reads a scalar global of the server.
macro_rules! global {
    ($name:ident) => {{
        // SAFETY: a backend has one thread, and the read copies the value without a reference.
        #[allow(unused_unsafe)]
        let value = unsafe { pgrx::pg_sys::$name };
        value
    }};
}
pub(crate) use global;

pub fn pid() -> i32 {
    global!(MyProcPid)
}

/// 0 in a process that is not connected to a database.
#[inline]
pub fn database() -> Oid {
    global!(MyDatabaseId).to_u32()
}

/// The role whose rights apply now. Only for a process that is connected to a database.
#[inline]
pub fn user() -> Oid {
    GetUserId()
}

/// Whether a transaction is open and has not failed.
#[inline]
pub fn in_live_transaction() -> bool {
    IsTransactionState()
}

fn proc_array() -> (*const pg_sys::PGPROC, usize) {
    // SAFETY: `ProcGlobal` is null or points at shared memory, which lasts as long as the server.
    let header = unsafe { pg_sys::ProcGlobal.as_ref() };
    header.map_or((std::ptr::null(), 0), |it| (it.allProcs.cast_const(), it.allProcCount as usize))
}

/// Every `PGPROC` but those of prepared transactions, by number.
pub fn pgprocs() -> impl ExactSizeIterator<Item = *const pg_sys::PGPROC> {
    let (first, count) = proc_array();
    (0..count).map(move |number| first.wrapping_add(number))
}

/// One of [`pgprocs`]. `nth` would walk to it.
pub fn pgproc(number: usize) -> Option<*const pg_sys::PGPROC> {
    let (first, count) = proc_array();
    (number < count).then(|| first.wrapping_add(number))
}

/// The index of a `PGPROC` in the server's array of them.
pub fn number_of(proc: *const pg_sys::PGPROC) -> Option<usize> {
    // The logger has no `PGPROC`, and has unmapped shared memory, but it assigns settings.
    (!proc.is_null()).then_some(())?;
    let bytes = proc.addr().checked_sub(proc_array().0.addr())?;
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

/// For the `PGPROC` of a prepared transaction, its position among those.
pub fn prepared_position(proc: usize) -> Option<usize> {
    let position = proc.checked_sub(number_of(global!(PreparedXactProcs))?)?;
    (position < max_prepared_transactions()).then_some(position)
}

/// The XID in the `PGPROC` of a prepared transaction. It is stale if that `PGPROC` is free.
pub fn prepared_xid(proc: usize) -> Option<TransactionId> {
    let position = prepared_position(proc)?;
    // SAFETY: the position lies in the array, in shared memory. Others write the word, so it is read once.
    Some(
        unsafe { (&raw const (*pg_sys::PreparedXactProcs.add(position)).xid).read_volatile() }
            .into(),
    )
}

/// The number of the `PGPROC` to which this backend is handing its transaction, and its XID.
pub fn being_prepared() -> Option<(usize, u32)> {
    // SAFETY: `MyProc` is null or points into shared memory, and only this process writes its XID.
    let xid = u32::from(unsafe { global!(MyProc).as_ref() }?.xid);
    let first = number_of(global!(PreparedXactProcs))?;
    let mut procs = first..first + max_prepared_transactions();
    procs.find(|&proc| xid != 0 && prepared_xid(proc) == Some(xid)).map(|proc| (proc, xid))
}

/// Whether this process has a role, which [`user`] needs.
#[inline]
pub fn has_user() -> bool {
    database() != 0
}

/// The session's role, whatever a failed function had switched to.
pub fn outer_user() -> Oid {
    GetOuterUserId()
}

/// False for autovacuum and other workers whose transactions belong to no statement.
pub fn serves_statements() -> bool {
    // Logical decoding ends each transaction that it replays with an abort.
    !global!(am_walsender)
        && (!global!(debug_query_string).is_null() || !global!(MyProcPort).is_null())
}

static ACTS_AS_CLIENT: AtomicBool = AtomicBool::new(false);

/// Whether this is a client's backend, or a worker that stands in for one.
pub fn is_client() -> bool {
    let is_backend = global!(MyBackendType) == pg_sys::BackendType::B_BACKEND;
    (is_backend && !global!(am_walsender)) || ACTS_AS_CLIENT.load(Relaxed)
}

pub fn act_as_client() {
    ACTS_AS_CLIENT.store(true, Relaxed);
}

pub fn is_exiting() -> bool {
    global!(proc_exit_inprogress)
}

pub fn is_in_recovery() -> bool {
    // SAFETY: it reads a flag in shared memory.
    unsafe { pg_sys::RecoveryInProgress() }
}

/// The number and pid of each `PGPROC` that has a process, or had one a moment ago.
pub fn running() -> impl Iterator<Item = (usize, i32)> {
    // SAFETY: it is in shared memory. Others write the word, so it is read once.
    let pids = pgprocs().map(|it| unsafe { (&raw const (*it).pid).read_volatile() });
    pids.enumerate().filter(|&(_, pid)| pid != 0)
}

/// The role that logged in; 0 in a process without one.
pub fn login_role() -> Oid {
    // SAFETY: `MyProc` is null or points into shared memory.
    unsafe { global!(MyProc).as_ref() }.map_or(0, |proc| proc.roleId.to_u32())
}

/// Changes whenever the setting is assigned, but may then return to an earlier value.
#[inline(always)]
pub fn application_name_address() -> usize {
    global!(application_name).addr()
}

/// Cut as pg_stat_activity cuts it, and padded with zeros.
pub fn application_name() -> [u8; 64] {
    let (setting, mut name) = (global!(application_name), [0; 64]);
    if !setting.is_null() {
        // SAFETY: the setting is a terminated string. The last byte of `name` stays zero.
        unsafe { libc::strncpy(name.as_mut_ptr().cast(), setting, name.len() - 1) };
    }
    name
}

/// Whether [`application_name`] would give `name`, at half its cost.
#[inline]
pub fn has_application_name(name: &[u8; 64]) -> bool {
    let setting = global!(application_name);
    // SAFETY: the setting is a terminated string, and the comparison ends within `name`.
    !setting.is_null()
        && unsafe { libc::strncmp(setting, name.as_ptr().cast(), name.len() - 1) } == 0
}
