//! Who is in the way of one request. It only tries one lock partition, so error callbacks may ask.

use pglockext_core::tag::{LockMode, LockTag};
use pgrx::pg_sys::{self, LWLockMode};

use super::try_lock::TriedLock;
use super::wait_queues::{self, Process};
use super::{partitions, process};

#[derive(Clone, Copy)]
pub struct Obstructor {
    pub process: Process,
    /// `None` for one that is only ahead in the queue.
    pub held: Option<LockMode>,
}

/// The holders of a mode that conflicts with the request of `asker` or, without any, the first
/// such waiter. No holder on the fast path matters: the request has moved them to the shared table.
pub fn of(asker: Process, tag: LockTag, mode: LockMode) -> Vec<Obstructor> {
    // SAFETY: `LockTag` has the layout of `LOCKTAG`. Every `PGPROC`, those of prepared transactions
    // included, has a list for the partition, and holding that keeps the lists and their locks stable.
    unsafe {
        let hash = pg_sys::LockTagHashCode((&raw const tag).cast());
        let partition = (hash % pg_sys::NUM_LOCK_PARTITIONS) as usize;
        let held = partitions::locks().nth(partition);
        let Some(_held) = held.and_then(|lock| TriedLock::new(lock, LWLockMode::LW_SHARED)) else {
            return Vec::new();
        };
        let header = pg_sys::ProcGlobal;
        let count = (*header).allProcCount as usize + process::max_prepared_transactions();
        let procs = (0..count).map(|number| (*header).allProcs.add(number).cast_const());
        let holds = procs.flat_map(|proc| wait_queues::holds_of(proc, partition));
        let mut locks = holds.map(|hold| (*hold).tag.myLock.cast_const());
        let Some(lock) = locks.find(|&lock| wait_queues::tag_of(lock) == tag) else {
            return Vec::new();
        };
        let own_group = wait_queues::leader_of((*header).allProcs.add(asker.proc));
        let other = |proc| wait_queues::leader_of(proc).filter(|&it| Some(it) != own_group);
        let holders = wait_queues::holds_on(lock).filter_map(|hold| {
            let held = LockMode::in_mask((*hold).holdMask as u32 & mode.conflicts()).next_back()?;
            Some(Obstructor { process: other((*hold).tag.myProc)?, held: Some(held) })
        });
        let mut all: Vec<_> = holders.collect();
        if all.is_empty() {
            all.extend(wait_queues::wait_queue(lock).find_map(|waiter| {
                let wanted = LockMode::from_raw((*waiter).waitLockMode)?;
                let process = other(waiter).filter(|_| wanted.conflicts_with(mode))?;
                Some(Obstructor { process, held: None })
            }));
        }
        all
    }
}

/// What `process` waits for. Takes no lock, so it can be wrong as a wait begins or ends.
pub fn awaited_by(process: Process) -> Option<(LockTag, LockMode)> {
    let proc = wait_queues::proc_of(process)?;
    // SAFETY: `waitLock` is null or an entry of the lock table, whose memory is reused but never
    // freed, and any bytes are a `LockTag`.
    unsafe {
        let lock = (&raw const (*proc).waitLock).read_volatile();
        let mode = LockMode::from_raw((&raw const (*proc).waitLockMode).read_volatile())?;
        (!lock.is_null()).then(|| (lock.cast::<LockTag>().read_volatile(), mode))
    }
}
