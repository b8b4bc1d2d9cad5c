//! A consistent copy of the lock manager's wait queues.
//!
//! Nothing is locked unless somebody waits. Otherwise all partitions are taken, shared and in
//! order, as for `pg_locks`. Under them each awaited lock is copied once, into memory that was
//! allocated before. Holders on the fast path need no visit: whoever waits for a lock has first
//! moved them to the shared table.

use std::mem::offset_of;
use std::ops::Range;
use std::time::Duration;

use pglockext_core::TransactionId;
use pglockext_core::tag::{LockMode, LockTag, LockType};
use pgrx::pg_sys::{self, LOCK, PGPROC, PROCLOCK, dlist_node};

use super::clock;
use super::partitions::Partitions;
use super::process::{self, pgprocs};

/// How many of a waiter's latest locks in each partition are searched for its [`Clue`].
const CLUE_SEARCH: usize = 4;

/// A `PGPROC` and who had it. `pid` is 0 for a prepared transaction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Process {
    pub proc: usize,
    pub pid: i32,
}

/// A lock that a waiter for a transaction holds, and that tells what the wait is about: a row, or
/// the table of a concurrent command.
pub type Clue = (LockTag, LockMode);

#[derive(Clone, Copy, Debug)]
pub struct ProcHolder {
    /// The leader, if the holder is a parallel worker.
    pub leader: Process,
    pub modes: u32,
    /// The address of its `PROCLOCK`; 0 for what is only modelled as a lock.
    pub address: usize,
}

#[derive(Clone, Copy, Debug)]
pub struct ProcWaiter {
    pub process: Process,
    pub leader: Process,
    pub mode: LockMode,
    /// 0 for a moment after the wait has begun.
    pub since: i64,
    pub clue: Option<Clue>,
}

#[derive(Clone, Debug)]
pub struct AwaitedLock {
    pub tag: LockTag,
    pub holders: Range<usize>,
    pub waiters: Range<usize>,
}

#[derive(Debug, Default)]
pub struct WaitQueues {
    pub locks: Vec<AwaitedLock>,
    pub holders: Vec<ProcHolder>,
    /// For each lock, in the order of its queue.
    pub waiters: Vec<ProcWaiter>,
    /// How long the partitions were held.
    pub held_for: Duration,
}

impl WaitQueues {
    pub fn copy() -> Self {
        // SAFETY: the pointers are into `allProcs`.
        if waiting_processes().all(|proc| unsafe { is_idling(proc) }) {
            return Self::default();
        }
        let mut room = 2 * waiting_processes().count();
        let mut holder_room = room + pgprocs().len();
        loop {
            let mut queues = Self {
                locks: Vec::with_capacity(room),
                holders: Vec::with_capacity(holder_room),
                waiters: Vec::with_capacity(room),
                held_for: Duration::ZERO,
            };
            let partitions = Partitions::shared();
            let start = clock::monotonic_nanos();
            let filled = queues.fill(&partitions);
            queues.held_for = Duration::from_nanos(clock::monotonic_nanos() - start);
            drop(partitions);
            if filled.is_some() {
                return queues;
            }
            room = pgprocs().len();
            holder_room *= 4;
        }
    }

    /// `None` if there is too little room.
    fn fill(&mut self, _held: &Partitions) -> Option<()> {
        // SAFETY: while the partitions are held, every `waitLock` and the lists that hang from it are stable.
        waiting_processes().try_for_each(|waiter| unsafe {
            let lock = (*waiter).waitLock;
            // Only the first in a queue copies it.
            if wait_queue(lock).next() == Some(waiter) { self.add(lock) } else { Some(()) }
        })
    }

    /// # Safety
    /// The partitions are held, and `lock` is in the lock table.
    unsafe fn add(&mut self, lock: *const LOCK) -> Option<()> {
        let (first_holder, first_waiter) = (self.holders.len(), self.waiters.len());
        // SAFETY: the caller's promise.
        unsafe {
            let tag = tag_of(lock);
            for hold in holds_on(lock) {
                if (*hold).holdMask != 0 {
                    let leader = leader_of((*hold).tag.myProc)?;
                    let (modes, address) = ((*hold).holdMask as u32, hold.expose_provenance());
                    push(&mut self.holders, ProcHolder { leader, modes, address })?;
                }
            }
            for waiter in wait_queue(lock) {
                let copy = ProcWaiter {
                    process: identify(waiter)?,
                    leader: leader_of(waiter)?,
                    mode: LockMode::from_raw((*waiter).waitLockMode)
                        .unwrap_or(LockMode::AccessExclusive),
                    since: (&raw const (*waiter).waitStart.value).read_volatile() as i64,
                    clue: clue(waiter, &tag),
                };
                push(&mut self.waiters, copy)?;
            }
            let holders = first_holder..self.holders.len();
            push(
                &mut self.locks,
                AwaitedLock { tag, holders, waiters: first_waiter..self.waiters.len() },
            )
        }
    }
}

/// Who has `PGPROC` number `proc` now. Takes no lock.
pub fn occupant(proc: usize) -> Option<Process> {
    // SAFETY: the pointer is into `allProcs`.
    unsafe { identify(process::pgproc(proc)?) }.filter(|process| process.pid != 0)
}

/// The `PGPROC` of `process`, if it still has it. Takes no lock.
pub fn proc_of(process: Process) -> Option<*const PGPROC> {
    process::pgproc(process.proc).filter(|_| occupant(process.proc) == Some(process))
}

/// The backend that is running transaction or subtransaction `xid`. Takes no lock, and misses
/// subtransactions beyond those that a `PGPROC` has room for.
pub fn backend_running(xid: TransactionId) -> Option<Process> {
    // SAFETY: the pointer is into `allProcs`.
    unsafe { identify(proc_running(xid)?) }
}

pub fn proc_running(xid: TransactionId) -> Option<*const PGPROC> {
    // SAFETY: the pointers are into `allProcs`.
    pgprocs().find(|&proc| unsafe { runs(proc, xid) })
}

/// Misses subtransactions beyond the 64 that a backend advertises.
///
/// # Safety
/// `pgproc` points into `allProcs`.
pub unsafe fn runs(pgproc: *const PGPROC, xid: TransactionId) -> bool {
    // SAFETY: the caller's promise. Each read is of one word, and the count is cut to the array.
    unsafe {
        let top = (&raw const (*pgproc).xid).read_volatile().into_inner();
        let children = (&raw const (*pgproc).subxids.xids).cast::<u32>();
        let count = || u32::from((&raw const (*pgproc).subxidStatus.count).read_volatile());
        let is_child = || {
            (0..count().min(pg_sys::PGPROC_MAX_CACHED_SUBXIDS))
                .any(|index| children.add(index as usize).read_volatile() == xid)
        };
        top == xid || (top != 0 && is_child())
    }
}

fn waiting_processes() -> impl Iterator<Item = *const PGPROC> {
    // SAFETY: the pointer is into `allProcs`, and the field is only compared.
    pgprocs().filter(|&proc| !unsafe { (&raw const (*proc).waitLock).read_volatile() }.is_null())
}

/// See [`LockTag::is_idle_wait`]. Takes no lock, so it can be wrong as a wait begins or ends.
///
/// # Safety
/// `proc` points into `allProcs`.
pub(super) unsafe fn is_idling(proc: *const PGPROC) -> bool {
    // SAFETY: the caller's promise. `waitLock` is null or an entry of the lock table, whose memory
    // is reused but never freed, and any bytes are a `LockTag`.
    unsafe {
        let lock = (&raw const (*proc).waitLock).read_volatile();
        let mode = LockMode::from_raw((&raw const (*proc).waitLockMode).read_volatile());
        !lock.is_null()
            && mode.is_some_and(|mode| lock.cast::<LockTag>().read_volatile().is_idle_wait(mode))
    }
}

fn push<T>(items: &mut Vec<T>, item: T) -> Option<()> {
    (items.len() < items.capacity()).then(|| items.push(item))
}

/// Walks a circular list. The `SHM_QUEUE` of 14 and 15 has the layout of a `dlist_node`.
///
/// # Safety
/// The list stays unchanged, and its nodes lie `offset` bytes into a `T`.
pub(super) unsafe fn list<T>(
    head: *const dlist_node,
    offset: usize,
    step: fn(&dlist_node) -> *mut dlist_node,
) -> impl Iterator<Item = *const T> {
    // SAFETY: the caller's promise.
    let after = move |node: *const dlist_node| unsafe {
        Some(step(&*node).cast_const()).filter(|&next| !next.is_null() && next != head)
    };
    std::iter::successors(after(head), move |&node| after(node))
        .map(move |node| node.wrapping_byte_sub(offset).cast())
}

/// The entries of those who hold or await a lock, in the order of their arrival.
///
/// # Safety
/// `lock` is in the lock table, and its partition is held.
pub unsafe fn holds_on(lock: *const LOCK) -> impl Iterator<Item = *const PROCLOCK> {
    let link = offset_of!(PROCLOCK, lockLink);
    // SAFETY: the caller's promise; the list links `PROCLOCK`s through `lockLink`.
    unsafe { list((&raw const (*lock).procLocks).cast(), link, |node| node.next) }
}

/// A process's entries in one partition, the latest first.
///
/// # Safety
/// `proc` points into `allProcs`, and that partition is held.
pub unsafe fn holds_of(
    proc: *const PGPROC,
    partition: usize,
) -> impl Iterator<Item = *const PROCLOCK> {
    // SAFETY: the caller's promise; the lists link `PROCLOCK`s through `procLink`.
    unsafe {
        let head = (&raw const (*proc).myProcLocks).cast::<dlist_node>().add(partition);
        list(head, offset_of!(PROCLOCK, procLink), |node| node.prev)
    }
}

/// # Safety
/// `lock` is in the lock table, and its partition is held.
pub unsafe fn wait_queue(lock: *const LOCK) -> impl Iterator<Item = *const PGPROC> {
    // SAFETY: the caller's promise. In every version the queue starts with its list head.
    unsafe {
        list((&raw const (*lock).waitProcs).cast(), offset_of!(PGPROC, links), |node| node.next)
    }
}

/// # Safety
/// `lock` is in the lock table, and its partition is held.
pub(super) unsafe fn tag_of(lock: *const LOCK) -> LockTag {
    // SAFETY: the caller's promise; `LockTag` has the layout of `LOCKTAG`.
    unsafe { (&raw const (*lock).tag).cast::<LockTag>().read() }
}

/// # Safety
/// `proc` points into `allProcs`.
pub unsafe fn identify(proc: *const PGPROC) -> Option<Process> {
    // SAFETY: the caller's promise.
    Some(Process { proc: process::number_of(proc)?, pid: unsafe { (*proc).pid } })
}

/// # Safety
/// `proc` points into `allProcs`.
pub(super) unsafe fn leader_of(proc: *const PGPROC) -> Option<Process> {
    // SAFETY: the caller's promise; a leader is in `allProcs` too. One that has exited has pid 0.
    unsafe {
        let leader = (*proc).lockGroupLeader;
        identify(if leader.is_null() || (*leader).pid == 0 { proc } else { leader })
    }
}

/// # Safety
/// The partitions are held, and `waiter` points into `allProcs`.
unsafe fn clue(waiter: *const PGPROC, awaited: &LockTag) -> Option<Clue> {
    let depth = match awaited.lock_type()? {
        LockType::Transaction => CLUE_SEARCH,
        // Few wait for these, and the table is the first of their locks.
        LockType::VirtualXid => usize::MAX,
        _ => return None,
    };
    let fits = |&(tag, mode): &Clue| {
        tag.is(LockType::Tuple)
            || (tag.is(LockType::Relation) && mode == LockMode::ShareUpdateExclusive)
    };
    // SAFETY: the caller's promise.
    unsafe {
        let latest = |partition| holds_of(waiter, partition).take(depth);
        let held = (0..pg_sys::NUM_LOCK_PARTITIONS as usize).flat_map(latest).filter_map(|hold| {
            let mode = LockMode::in_mask((*hold).holdMask as u32).next_back()?;
            Some((tag_of((*hold).tag.myLock), mode))
        });
        // A table is older than its indexes, and so nearly always has the lower OID.
        held.filter(fits).min_by_key(|&(tag, _)| (!tag.is(LockType::Tuple), tag))
    }
}

/// The modes in which somebody holds or awaits a lock. `waitMask` leaves out a waiter that yields.
///
/// # Safety
/// `lock` points into the lock table, whose memory is never freed.
pub unsafe fn requested_modes(lock: *const LOCK) -> u32 {
    // SAFETY: the caller's promise. Others write the counts, so each is read once.
    let count =
        |mode: LockMode| unsafe { (&raw const (*lock).requested[mode as usize]).read_volatile() };
    LockMode::in_mask(u32::MAX)
        .filter(|&mode| count(mode) > 0)
        .fold(0, |all, mode| all | mode.bit())
}
