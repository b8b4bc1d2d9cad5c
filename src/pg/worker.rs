//! Background workers, from the side that starts them and from the inside.

use std::ffi::{c_char, c_int};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use pglockext_core::Oid;
use pgrx::pg_sys::{self, BgwHandleStatus};

use super::{process, text};

const RESTART_SECONDS: c_int = 1;

/// Exports `fn(u64)` as a worker's main function.
macro_rules! worker_main {
    ($symbol:ident, $body:path) => {
        #[allow(unsafe_code)]
        const _: () = {
            #[unsafe(no_mangle)]
            unsafe extern "C-unwind" fn $symbol(argument: pgrx::pg_sys::Datum) {
                // SAFETY: the server calls this, and the guard ends all unwinding here.
                unsafe { pgrx::pgrx_extern_c_guard(|| $body(argument.value() as u64)) }
            }
        };
    };
}
pub(crate) use worker_main;

pub struct Launch<'a> {
    /// Its `backend_type`.
    pub kind: &'a str,
    /// Its name in `ps`.
    pub name: &'a str,
    pub symbol: &'a str,
    pub argument: u64,
    pub lifetime: Lifetime,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lifetime {
    /// It runs whenever the server takes queries, on a standby too. Only for the time of preloading.
    Server,
    /// It runs once, on a primary. `notify` wakes this process when it starts and stops.
    Once { notify: bool },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum WorkerStatus {
    Starting,
    Running(i32),
    Stopped,
}

/// A worker that this process started. It keeps running if this is dropped.
pub struct Worker(*mut pg_sys::BackgroundWorkerHandle);

impl Worker {
    /// `None` if no slot is free, and for [`Lifetime::Server`], where the postmaster starts it later.
    pub fn start(launch: &Launch<'_>) -> Option<Self> {
        let mut worker = definition(launch);
        if launch.lifetime == Lifetime::Server {
            // SAFETY: the server copies the definition, whose strings are terminated.
            unsafe { pg_sys::RegisterBackgroundWorker(&mut worker) };
            return None;
        }
        let mut handle = std::ptr::null_mut();
        // SAFETY: the server copies `worker`, and allocates the handle in a context that stays.
        unsafe {
            let mut top = pgrx::PgMemoryContexts::TopMemoryContext;
            top.switch_to(|_| pg_sys::RegisterDynamicBackgroundWorker(&mut worker, &mut handle))
        }
        .then(|| Self(handle))
    }

    pub fn status(&self) -> WorkerStatus {
        let mut pid = 0;
        // SAFETY: the handle is valid until `drop`.
        match unsafe { pg_sys::GetBackgroundWorkerPid(self.0, &mut pid) } {
            BgwHandleStatus::BGWH_NOT_YET_STARTED => WorkerStatus::Starting,
            BgwHandleStatus::BGWH_STARTED => WorkerStatus::Running(pid),
            _ => WorkerStatus::Stopped,
        }
    }

    /// As `pg_cancel_backend`.
    pub fn cancel(&self) {
        if let WorkerStatus::Running(pid @ 1..) = self.status() {
            // SAFETY: it sends a signal to one process, which the postmaster just reported as ours.
            unsafe { libc::kill(pid, libc::SIGINT) };
        }
    }

    pub fn terminate(&self) {
        // SAFETY: the handle is valid until `drop`.
        unsafe { pg_sys::TerminateBackgroundWorker(self.0) }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        // SAFETY: the server allocated the handle for us alone.
        unsafe { pg_sys::pfree(self.0.cast()) }
    }
}

fn definition(launch: &Launch<'_>) -> pg_sys::BackgroundWorker {
    use pg_sys::BgWorkerStartTime::{
        BgWorkerStart_ConsistentState, BgWorkerStart_RecoveryFinished,
    };
    let (bgw_start_time, bgw_restart_time, notify) = match launch.lifetime {
        Lifetime::Server => (BgWorkerStart_ConsistentState, RESTART_SECONDS, false),
        Lifetime::Once { notify } => {
            (BgWorkerStart_RecoveryFinished, pg_sys::BGW_NEVER_RESTART, notify)
        }
    };
    let mut worker = pg_sys::BackgroundWorker {
        bgw_flags: (pg_sys::BGWORKER_SHMEM_ACCESS | pg_sys::BGWORKER_BACKEND_DATABASE_CONNECTION)
            as c_int,
        bgw_start_time,
        bgw_restart_time,
        bgw_main_arg: launch.argument.into(),
        bgw_notify_pid: if notify { process::pid() } else { 0 },
        ..Default::default()
    };
    fill(&mut worker.bgw_type, launch.kind);
    fill(&mut worker.bgw_name, launch.name);
    fill(&mut worker.bgw_library_name, "pglockext");
    fill(&mut worker.bgw_function_name, launch.symbol);
    worker
}

fn fill(field: &mut [c_char], value: &str) {
    let room = field.len() - 1;
    for (place, byte) in field.iter_mut().zip(value.bytes().take(room)) {
        *place = byte as c_char;
    }
}

/// Where a worker connects.
pub enum Database<'a> {
    /// Shared catalogs only.
    None,
    Oid(Oid),
    Named(&'a str),
}

/// Connects as `role`, or as the bootstrap superuser. The role needs `CONNECT` unless the database
/// is `closed`, one that allows no connections. A failure ends the process.
pub fn connect(database: &Database<'_>, role: Option<Oid>, closed: bool) {
    let flags = if closed { pg_sys::BGWORKER_BYPASS_ALLOWCONN } else { 0 };
    #[cfg(any(feature = "pg17", feature = "pg18"))]
    let flags = flags | pg_sys::BGWORKER_BYPASS_ROLELOGINCHECK;
    let role = role.unwrap_or(0).into();
    // SAFETY: a worker calls this once, before it uses any catalog.
    unsafe {
        match *database {
            Database::None => {
                pg_sys::BackgroundWorkerInitializeConnectionByOid(0.into(), role, flags)
            }
            Database::Oid(oid) => {
                pg_sys::BackgroundWorkerInitializeConnectionByOid(oid.into(), role, flags)
            }
            Database::Named(name) => {
                let name = text::to_c_string(name);
                pg_sys::BackgroundWorkerInitializeConnection(
                    name.as_ptr(),
                    std::ptr::null(),
                    flags,
                );
            }
        }
    }
}

static TERMINATION_REQUESTED: AtomicBool = AtomicBool::new(false);
static CANCEL_REQUESTED: AtomicBool = AtomicBool::new(false);

type Handler = unsafe extern "C-unwind" fn(c_int);

unsafe extern "C-unwind" {
    fn die(signal: c_int);
    fn SignalHandlerForConfigReload(signal: c_int);
}

/// Makes SIGTERM end this worker as it ends a client's backend, also while it waits for a lock.
pub fn die_on_termination() {
    handle_termination(die);
}

/// Makes SIGTERM set [`termination_requested`] and no more, and a cancel do nothing.
pub fn defer_termination() {
    unsafe extern "C-unwind" fn note(_: c_int) {
        TERMINATION_REQUESTED.store(true, Relaxed);
        super::latch::wake_self();
    }
    // SAFETY: ignoring a signal needs no handler.
    unsafe { libc::signal(libc::SIGINT, libc::SIG_IGN) };
    handle_termination(note);
}

/// After [`defer_termination`], makes a cancel set a flag for [`take_cancel`].
pub fn defer_cancel() {
    unsafe extern "C-unwind" fn note(_: c_int) {
        CANCEL_REQUESTED.store(true, Relaxed);
    }
    // SAFETY: the handler only sets a flag.
    unsafe { handle(libc::SIGINT, note) };
}

pub fn take_cancel() -> bool {
    CANCEL_REQUESTED.swap(false, Relaxed)
}

pub fn termination_requested() -> bool {
    TERMINATION_REQUESTED.load(Relaxed)
}

fn handle_termination(handler: Handler) {
    // SAFETY: the handler only sets flags and a latch.
    unsafe {
        handle(libc::SIGTERM, handler);
        pg_sys::BackgroundWorkerUnblockSignals();
    }
}

/// # Safety
/// `handler` does only what a signal handler may.
unsafe fn handle(signal: c_int, handler: Handler) {
    // SAFETY: the caller's promise.
    unsafe {
        #[cfg(feature = "pg18")]
        pg_sys::pqsignal_be(signal, Some(handler));
        #[cfg(not(feature = "pg18"))]
        pg_sys::pqsignal(signal, Some(handler));
    }
}

/// Runs `callback` when this process exits, while shared memory can still be used.
pub fn at_exit(callback: fn()) {
    unsafe extern "C-unwind" fn run(_code: c_int, callback: pg_sys::Datum) {
        // SAFETY: the datum is the function pointer given below. A process can exit while it holds
        // an LWLock that the callback needs.
        unsafe {
            pg_sys::LWLockReleaseAll();
            pgrx::pgrx_extern_c_guard(std::mem::transmute::<usize, fn()>(callback.value()));
        }
    }
    // SAFETY: `run` has the signature that the server expects.
    unsafe { pg_sys::before_shmem_exit(Some(run), (callback as usize).into()) }
}

pub fn listen_for_reloads() {
    // SAFETY: the handler is the server's own, and only sets a flag and a latch.
    unsafe { handle(libc::SIGHUP, SignalHandlerForConfigReload) }
}

/// Returns whether it was asked.
pub fn reload_if_asked() -> bool {
    let pending = &raw mut pg_sys::ConfigReloadPending;
    // SAFETY: the flag is a `sig_atomic_t` of this process, which is between transactions.
    unsafe {
        let is_asked = pending.read_volatile() != 0;
        if is_asked {
            pending.write_volatile(0);
            pg_sys::ProcessConfigFile(pg_sys::GucContext::PGC_SIGHUP);
        }
        is_asked
    }
}

/// The server restarts a worker that exits with 1, unless it is shutting down.
pub fn exit_to_restart() {
    // SAFETY: the caller holds nothing that the server's exit callbacks do not release.
    unsafe { pg_sys::proc_exit(1) }
}

/// Memory for the server's allocations during one sample. Make just one: pgrx never frees its name.
pub struct Scratch(pgrx::PgMemoryContexts);

impl Scratch {
    pub fn create() -> Self {
        Self(pgrx::PgMemoryContexts::new("pglockext sample"))
    }

    /// Runs `work`, and frees what the server allocated for it.
    pub fn during<T>(&mut self, work: impl FnOnce() -> T) -> T {
        // SAFETY: safe functions hand out the server's memory only under a `Leased`, which the reset ends.
        unsafe {
            let result = self.0.switch_to(|_| work());
            self.0.reset();
            result
        }
    }
}
