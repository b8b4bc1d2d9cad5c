//! What the sampler needs of the server: a lasting worker, and a look at who sleeps on a lock.

use std::ffi::c_int;

use pgrx::pg_sys;

use super::clock::Timestamp;
use super::wait_queues::{self, Process};
use super::{process, safe_snapshot, worker};

const RESTART_SECONDS: c_int = 1;

unsafe extern "C-unwind" {
    fn SignalHandlerForConfigReload(signal: c_int);
}

/// Registers a worker that runs whenever the server takes queries, on a standby too.
pub fn register(name: &str, symbol: &str) {
    let mut definition = pg_sys::BackgroundWorker {
        bgw_start_time: pg_sys::BgWorkerStartTime::BgWorkerStart_ConsistentState,
        bgw_restart_time: RESTART_SECONDS,
        ..worker::definition(name, name, symbol)
    };
    // SAFETY: the server copies the definition, whose strings are terminated.
    unsafe { pg_sys::RegisterBackgroundWorker(&mut definition) }
}

pub fn listen_for_reloads() {
    // SAFETY: the handler is the server's own, and only sets a flag and a latch.
    unsafe { worker::handle(libc::SIGHUP, SignalHandlerForConfigReload) }
}

pub fn reload_if_asked() {
    let pending = &raw mut pg_sys::ConfigReloadPending;
    // SAFETY: the flag is a `sig_atomic_t` of this process, which is between transactions.
    unsafe {
        if pending.read_volatile() != 0 {
            pending.write_volatile(0);
            pg_sys::ProcessConfigFile(pg_sys::GucContext::PGC_SIGHUP);
        }
    }
}

/// The server restarts a worker that exits with 1, unless it is shutting down.
pub fn exit_to_restart() {
    // SAFETY: the caller holds nothing that the server's exit callbacks do not release.
    unsafe { pg_sys::proc_exit(1) }
}

/// A process that waits in the lock manager, or for a safe snapshot.
#[derive(Clone, Copy, Debug)]
pub struct Sleeper {
    pub process: Process,
    /// The `PGPROC` number of its leader, if it is in a parallel group.
    pub leader: Option<usize>,
    /// 0 for a moment after the wait has begun.
    pub since: Timestamp,
}

/// Takes no lock, so the list is not of one moment.
pub fn sleepers() -> Vec<Sleeper> {
    // SAFETY: the header lasts as long as the server.
    let count = unsafe { (*pg_sys::ProcGlobal).allProcCount };
    (0..count as usize).filter_map(sleeper).collect()
}

/// The process in `PGPROC` number `proc`, if it is a [`Sleeper`]. Takes no lock.
pub fn sleeper(proc: usize) -> Option<Sleeper> {
    // SAFETY: the number is checked against the array, which lasts as long as the server. Others
    // write the fields, which are aligned words, so each is read once and no pointer is followed.
    unsafe {
        let header = pg_sys::ProcGlobal;
        let it = (proc < (*header).allProcCount as usize).then(|| (*header).allProcs.add(proc))?;
        let process = Process { proc, pid: (&raw const (*it).pid).read_volatile() };
        let since = if (&raw const (*it).waitLock).read_volatile().is_null() {
            safe_snapshot::waits_since(process)?
        } else if wait_queues::is_idling(it) {
            return None;
        } else {
            (&raw const (*it).waitStart.value).read_volatile() as Timestamp
        };
        let leader = process::number_of((&raw const (*it).lockGroupLeader).read_volatile());
        Some(Sleeper { process, leader, since })
    }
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
