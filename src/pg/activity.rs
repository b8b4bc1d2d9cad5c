//! What a process is doing, read straight from the server's status array.
//!
//! The server's own readers copy the whole array once per transaction, so they would both show
//! stale values and fix the caller's view of `pg_stat_activity`. This reader needs no
//! transaction, no database, no catalog and no heavyweight lock.

use std::ffi::CStr;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use pglockext_core::command::Command;
use pglockext_core::{Oid, TransactionId};
use pgrx::pg_sys::{self, BackendState, BackendType, PGPROC, PgBackendStatus, ProgressCommandType};

pub use super::status_array::busy_since;
use super::status_array::{live_proc, stable_copy, status_slot};
use super::wait_event::WaitEvent;

/// The `state` of `pg_stat_activity`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ActivityState {
    #[cfg_attr(not(feature = "pg18"), allow(dead_code))]
    Starting,
    Idle,
    Active,
    IdleInTransaction,
    FastpathCall,
    IdleInAbortedTransaction,
    Disabled,
}

impl ActivityState {
    pub fn name(self) -> &'static str {
        match self {
            Self::Starting => "starting",
            Self::Idle => "idle",
            Self::Active => "active",
            Self::IdleInTransaction => "idle in transaction",
            Self::FastpathCall => "fastpath function call",
            Self::IdleInAbortedTransaction => "idle in transaction (aborted)",
            Self::Disabled => "disabled",
        }
    }

    fn from_raw(state: BackendState::Type) -> Option<Self> {
        Some(match state {
            #[cfg(feature = "pg18")]
            BackendState::STATE_STARTING => Self::Starting,
            BackendState::STATE_IDLE => Self::Idle,
            BackendState::STATE_RUNNING => Self::Active,
            BackendState::STATE_IDLEINTRANSACTION => Self::IdleInTransaction,
            BackendState::STATE_FASTPATH => Self::FastpathCall,
            BackendState::STATE_IDLEINTRANSACTION_ABORTED => Self::IdleInAbortedTransaction,
            BackendState::STATE_DISABLED => Self::Disabled,
            _ => return None,
        })
    }
}

/// The kinds of process that call for different handling.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProcessKind {
    Startup,
    Autovacuum,
    WraparoundAutovacuum,
    WalSender,
    BackgroundWorker,
    Client,
    Other,
}

/// How far a `CREATE INDEX` or `REINDEX` has come.
#[derive(Clone, Copy, Debug)]
pub struct IndexBuild {
    pub table: Oid,
    pub index: Option<u32>,
    pub concurrent_command: Option<Command>,
    pub awaits_old_snapshots: bool,
    /// Whether it has swapped the indexes, and so must outlast readers as well as writers.
    pub awaits_readers: bool,
    /// The transactions that it has yet to wait for in this phase, the current one included.
    pub transactions_left: i64,
}

/// A process's row of `pg_stat_activity`, unfiltered. Texts are in the encoding of `dbid`.
#[derive(Clone, Debug)]
pub struct Activity {
    /// The number of its `PGPROC`.
    pub proc: usize,
    pub pid: i32,
    pub dbid: Option<Oid>,
    pub userid: Option<Oid>,
    pub application_name: Vec<u8>,
    pub client_addr: Option<IpAddr>,
    pub kind: ProcessKind,
    pub backend_start: Option<i64>,
    pub state: Option<ActivityState>,
    pub state_change: Option<i64>,
    pub xact_start: Option<i64>,
    pub query_start: Option<i64>,
    pub backend_xid: Option<TransactionId>,
    pub backend_xmin: Option<TransactionId>,
    pub query: Vec<u8>,
    pub queryid: Option<i64>,
    pub index_build: Option<IndexBuild>,
    /// The two parts of its transaction's virtual ID; known even with `track_activities` off.
    pub virtual_xid: Option<(i32, u32)>,
    /// Whether its transaction has written inside a subtransaction.
    pub has_subtransactions: bool,
    /// Whether it holds off checkpoints as a commit does. So does the logging of hint bits.
    pub may_be_committing: bool,
    pub awaits_standby: bool,
    event: WaitEvent,
    raw_type: BackendType::Type,
}

impl Activity {
    /// Reads the process `pid`, which occupies `PGPROC` number `proc`; `None` if it has gone.
    pub fn read(proc: usize, pid: i32) -> Option<Self> {
        // SAFETY: `live_proc` returns a PGPROC in shared memory, which is never freed. The fields
        // read are single words that the server's own views also read without a lock.
        unsafe {
            let pgproc = live_proc(proc, pid)?;
            let slot = status_slot(proc, pgproc, pid)?;
            let (status, application_name, query) = stable_copy(slot);
            (status.st_procpid == pid)
                .then(|| Self::assemble(&status, proc, pgproc, application_name, query))
        }
    }

    pub fn backend_type(&self) -> Option<Vec<u8>> {
        // SAFETY: both functions return NULL or a string that lasts until their next call.
        unsafe {
            let name = if self.raw_type == BackendType::B_BG_WORKER {
                pg_sys::GetBackgroundWorkerTypeByPid(self.pid)
            } else {
                pg_sys::GetBackendTypeDesc(self.raw_type)
            };
            (!name.is_null()).then(|| CStr::from_ptr(name).to_bytes().to_vec())
        }
    }

    pub fn wait_event_type(&self) -> Option<&'static str> {
        Some(self.event.reported()?.0)
    }

    pub fn wait_event(&self) -> Option<&'static str> {
        Some(self.event.reported()?.1)
    }

    unsafe fn assemble(
        status: &PgBackendStatus,
        proc: usize,
        pgproc: *const PGPROC,
        application_name: Vec<u8>,
        query: Vec<u8>,
    ) -> Self {
        let time = |value: i64| (value != 0).then_some(value);
        let id = |value: u32| (value != 0).then_some(value);
        // SAFETY: the caller passes a PGPROC in shared memory.
        unsafe {
            Self {
                proc,
                pid: status.st_procpid,
                dbid: id(status.st_databaseid.to_u32()),
                userid: id(status.st_userid.to_u32()),
                application_name,
                client_addr: ip_address(&status.st_clientaddr),
                kind: process_kind(status.st_backendType, (*pgproc).statusFlags),
                backend_start: time(status.st_proc_start_timestamp),
                state: ActivityState::from_raw(status.st_state),
                state_change: time(status.st_state_start_timestamp),
                // A WAL sender does not keep this up to date.
                xact_start: time(status.st_xact_start_timestamp)
                    .filter(|_| status.st_backendType != BackendType::B_WAL_SENDER),
                query_start: time(status.st_activity_start_timestamp),
                backend_xid: id((&raw const (*pgproc).xid).read_volatile().into_inner()),
                backend_xmin: id((&raw const (*pgproc).xmin).read_volatile().into_inner()),
                query,
                queryid: time(i64::from_ne_bytes(status.st_query_id.to_ne_bytes())),
                index_build: index_build(status),
                virtual_xid: Some(virtual_xid(pgproc)).filter(|&(_, local)| local != 0),
                has_subtransactions: (*pgproc).subxidStatus.count > 0,
                may_be_committing: may_be_committing(pgproc),
                awaits_standby: (*pgproc).syncRepState != 0,
                event: WaitEvent((&raw const (*pgproc).wait_event_info).read_volatile()),
                raw_type: status.st_backendType,
            }
        }
    }
}

/// The local part of this backend's virtual transaction ID. Safe in lock callbacks.
#[inline]
pub fn own_local_xid() -> u32 {
    let pgproc = super::process::global!(MyProc);
    // SAFETY: `MyProc` is null or points into shared memory.
    if pgproc.is_null() { 0 } else { unsafe { virtual_xid(pgproc).1 } }
}

/// The same for `PGPROC` number `proc`; 0 between transactions.
pub fn local_xid(proc: usize, pid: i32) -> u32 {
    // SAFETY: `live_proc` returns a PGPROC in shared memory.
    live_proc(proc, pid).map_or(0, |pgproc| unsafe { virtual_xid(pgproc).1 })
}

#[inline]
unsafe fn virtual_xid(pgproc: *const PGPROC) -> (i32, u32) {
    // SAFETY: the caller passes a PGPROC in shared memory.
    unsafe {
        #[cfg(any(feature = "pg14", feature = "pg15", feature = "pg16"))]
        return ((*pgproc).backendId, (*pgproc).lxid);
        #[cfg(not(any(feature = "pg14", feature = "pg15", feature = "pg16")))]
        return ((*pgproc).vxid.procNumber, (*pgproc).vxid.lxid);
    }
}

pub fn awaits_standby(proc: usize, pid: i32) -> bool {
    // SAFETY: `live_proc` returns a PGPROC in shared memory.
    live_proc(proc, pid).is_some_and(|pgproc| unsafe { (*pgproc).syncRepState != 0 })
}

/// Whether the process seems to flush its commit record, or waits for a standby to confirm it.
pub unsafe fn is_committing(pgproc: *const PGPROC) -> bool {
    // SAFETY: the caller passes a PGPROC in shared memory.
    unsafe { may_be_committing(pgproc) || (*pgproc).syncRepState != 0 }
}

/// A commit has an XID, and delays only the start of a checkpoint. A truncation delays its end too.
unsafe fn may_be_committing(pgproc: *const PGPROC) -> bool {
    // SAFETY: the caller passes a PGPROC in shared memory.
    unsafe {
        #[cfg(feature = "pg14")]
        let delays_start = (*pgproc).delayChkpt && !(*pgproc).delayChkptEnd;
        #[cfg(not(feature = "pg14"))]
        let delays_start = (*pgproc).delayChkptFlags == pg_sys::DELAY_CHKPT_START as i32;
        delays_start && (&raw const (*pgproc).xid).read_volatile().into_inner() != 0
    }
}

fn process_kind(backend_type: BackendType::Type, status_flags: u8) -> ProcessKind {
    let wraparound = u32::from(status_flags) & pg_sys::PROC_VACUUM_FOR_WRAPAROUND != 0;
    match backend_type {
        BackendType::B_STARTUP => ProcessKind::Startup,
        BackendType::B_AUTOVAC_WORKER if wraparound => ProcessKind::WraparoundAutovacuum,
        BackendType::B_AUTOVAC_WORKER => ProcessKind::Autovacuum,
        BackendType::B_WAL_SENDER => ProcessKind::WalSender,
        BackendType::B_BG_WORKER => ProcessKind::BackgroundWorker,
        BackendType::B_BACKEND => ProcessKind::Client,
        _ => ProcessKind::Other,
    }
}

fn index_build(status: &PgBackendStatus) -> Option<IndexBuild> {
    let progress = |index: u32| status.st_progress_param[index as usize];
    let phase = progress(pg_sys::PROGRESS_CREATEIDX_PHASE);
    (status.st_progress_command == ProgressCommandType::PROGRESS_COMMAND_CREATE_INDEX).then(|| {
        IndexBuild {
            table: status.st_progress_command_target.to_u32(),
            index: u32::try_from(progress(pg_sys::PROGRESS_CREATEIDX_INDEX_OID.into()))
                .ok()
                .filter(|&index| index != 0),
            concurrent_command: match progress(pg_sys::PROGRESS_CREATEIDX_COMMAND) as u32 {
                pg_sys::PROGRESS_CREATEIDX_COMMAND_CREATE_CONCURRENTLY => {
                    Some(Command::CreateIndexConcurrently)
                }
                pg_sys::PROGRESS_CREATEIDX_COMMAND_REINDEX_CONCURRENTLY => {
                    Some(Command::ReindexConcurrently)
                }
                _ => None,
            },
            awaits_readers: phase >= i64::from(pg_sys::PROGRESS_CREATEIDX_PHASE_WAIT_4),
            awaits_old_snapshots: phase == i64::from(pg_sys::PROGRESS_CREATEIDX_PHASE_WAIT_3),
            transactions_left: progress(pg_sys::PROGRESS_WAITFOR_TOTAL)
                - progress(pg_sys::PROGRESS_WAITFOR_DONE),
        }
    })
}

fn ip_address(address: &pg_sys::SockAddr) -> Option<IpAddr> {
    let storage = &raw const address.addr;
    // SAFETY: a `sockaddr_storage` is large and aligned enough for the type its family names.
    unsafe {
        match i32::from(address.addr.ss_family) {
            libc::AF_INET => {
                let raw = (*storage.cast::<libc::sockaddr_in>()).sin_addr.s_addr;
                Some(Ipv4Addr::from(u32::from_be(raw)).into())
            }
            libc::AF_INET6 => {
                let raw = (*storage.cast::<libc::sockaddr_in6>()).sin6_addr.s6_addr;
                Some(Ipv6Addr::from(raw).into())
            }
            _ => None,
        }
    }
}
