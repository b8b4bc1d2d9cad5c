//! `SERIALIZABLE READ ONLY DEFERRABLE` transactions that wait for a snapshot. They wait for the
//! serializable writers, but outside the lock manager.

use pgrx::pg_sys;

use super::activity::Activity;
use super::clock::Timestamp;
use super::status_array::live_proc;
use super::wait_queues::Process;
use super::{prepared, process};

const CLASS_MASK: u32 = 0xFF00_0000;

/// When the process began the statement that waits, if one does; 0 if that is unknown.
pub fn waits_since(Process { proc, pid }: Process) -> Option<Timestamp> {
    // SAFETY: `live_proc` returns a PGPROC in shared memory, and the field is one word.
    let event = unsafe { (&raw const (*live_proc(proc, pid)?).wait_event_info).read_volatile() };
    // SAFETY: the function has a static name for each event of this class.
    let name = || unsafe { std::ffi::CStr::from_ptr(pg_sys::pgstat_get_wait_event(event)) };
    (event & CLASS_MASK == pg_sys::PG_WAIT_IPC && name() == c"SafeSnapshot")
        .then(|| Some(Activity::read(proc, pid)?.query_start.unwrap_or(0)))?
}

/// Each waiter, with [`waits_since`]. Takes no lock.
pub fn waiters() -> impl Iterator<Item = (Process, Timestamp)> {
    let processes = process::running().map(|(proc, pid)| Process { proc, pid });
    processes.filter_map(|process| Some((process, waits_since(process)?)))
}

/// Those of `pg_safe_snapshot_blocking_pids`.
pub fn blockers(pid: i32) -> Vec<Process> {
    let mut pids = vec![0; process::max_backends() + process::max_prepared_transactions()];
    // SAFETY: the server writes at most as many as there is room for.
    let count =
        unsafe { pg_sys::GetSafeSnapshotBlockingPids(pid, pids.as_mut_ptr(), pids.len() as i32) };
    pids.truncate(count as usize);
    let backends = process::running().filter(|(_, pid)| pids.contains(pid));
    let mut blockers: Vec<_> = backends.map(|(proc, pid)| Process { proc, pid }).collect();
    // The server gives 0 for a prepared transaction, which names it only if all are meant.
    let unnamed = pids.iter().filter(|&&pid| pid == 0).count();
    let prepared = if unnamed > 0 { prepared::all() } else { Vec::new() };
    if prepared.len() == unnamed {
        blockers.extend(prepared.iter().map(|it| Process { proc: it.proc, pid: 0 }));
    }
    blockers
}
