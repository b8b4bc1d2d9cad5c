//! A look at who sleeps on a lock.

use super::clock::Timestamp;
use super::wait_queues::{self, Process};
use super::{process, safe_snapshot};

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
    (0..process::pgprocs().len()).filter_map(sleeper).collect()
}

/// The process in `PGPROC` number `proc`, if it is a [`Sleeper`]. Takes no lock.
pub fn sleeper(proc: usize) -> Option<Sleeper> {
    let it = process::pgproc(proc)?;
    // SAFETY: it is in shared memory. Others write the fields, which are aligned words, so each is
    // read once and no pointer is followed.
    unsafe {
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
