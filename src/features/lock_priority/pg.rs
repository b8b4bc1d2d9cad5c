//! The server's wait queue, as its waiter may change it from a signal handler.
//!
//! The handler acts only while the backend sleeps on its latch in `ProcSleep`. There it holds no
//! LWLock and is in the middle of nothing, so the lock manager's functions are as safe as in the
//! deadlock check, which older servers ran in a signal handler too. None that is used here raises or
//! allocates.

#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::marker::PhantomData;

use pglockext_core::tag::{LockMode, LockTag, LockType};
use pgrx::pg_sys::{self, LOCK, LWLockMode, PGPROC, PROCLOCK};

use crate::pg::clock::Timestamp;
use crate::pg::process::{self, global};
use crate::pg::signal::InSignalHandler;
use crate::pg::wait_queues::{self, Process};
use crate::pg::{activity, partitions, waiting};

const RELATION_WAIT: u32 = pg_sys::PG_WAIT_LOCK | LockType::Relation as u32;

// pgrx's wrappers would set up an error handler, which a signal handler must not.
unsafe extern "C" {
    fn LWLockAcquire(lock: *mut c_void, mode: LWLockMode::Type) -> bool;
    fn LWLockRelease(lock: *mut c_void);
    safe fn LockTagHashCode(tag: &LockTag) -> u32;
    fn GetLocksMethodTable(lock: *const c_void) -> *const c_void;
    fn LockCheckConflicts(
        method: *const c_void,
        mode: c_int,
        lock: *mut c_void,
        hold: *mut c_void,
    ) -> bool;
    fn GrantLock(lock: *mut c_void, hold: *mut c_void, mode: c_int);
    /// Before 16 it returns the next waiter, which may be ignored.
    fn ProcWakeup(proc: *mut c_void, status: pg_sys::ProcWaitStatus::Type);
    fn DeadLockCheck(proc: *mut c_void) -> pg_sys::DeadLockState::Type;
    safe fn CheckDeadLockAlert();
}

/// A parallel worker asks only for what its leader has, or may not ask for.
pub fn may_have_low_priority() -> bool {
    global!(ParallelWorkerNumber) < 0
}

/// In microseconds.
pub fn deadlock_timeout() -> u64 {
    u64::from(global!(DeadlockTimeout).unsigned_abs()) * 1000
}

pub enum WaitState {
    /// It does not wait for a relation.
    NotQueued,
    /// It is in a relation's queue, but is running the server's code.
    Stirring,
    Asleep(Sleep),
}

pub fn wait_state(_: InSignalHandler) -> WaitState {
    // SAFETY: `MyProc` is null or points into shared memory. Whoever grants the lock clears
    // `waitLock`, so it is read once; the lock then stays in the table, since this process holds it.
    unsafe {
        let own = global!(MyProc);
        if own.is_null() || process::is_exiting() {
            return WaitState::NotQueued;
        }
        let lock = (&raw const (*own).waitLock).read_volatile();
        if lock.is_null() || (*lock).tag.locktag_type != LockType::Relation as u8 {
            WaitState::NotQueued
        } else if pg_sys::my_wait_event_info.read_volatile() == RELATION_WAIT {
            WaitState::Asleep(Sleep { own, lock })
        } else {
            WaitState::Stirring
        }
    }
}

/// Says that the signal has interrupted the sleep for a relation lock.
pub struct Sleep {
    own: *mut PGPROC,
    lock: *mut LOCK,
}

impl Drop for Sleep {
    fn drop(&mut self) {
        // SAFETY: the wait event is this process's own. A wait for an LWLock has cleared it.
        unsafe { pg_sys::my_wait_event_info.write_volatile(RELATION_WAIT) }
    }
}

/// One partition of the lock table.
struct HeldPartition<'a>(*mut c_void, PhantomData<&'a Sleep>);

impl Drop for HeldPartition<'_> {
    fn drop(&mut self) {
        // SAFETY: this process holds it.
        unsafe { LWLockRelease(self.0) }
    }
}

impl Sleep {
    pub fn since(&self) -> Timestamp {
        waiting::last_sleep_start()
    }

    fn hold(&self, lock: *mut pg_sys::LWLock, mode: LWLockMode::Type) -> HeldPartition<'_> {
        // SAFETY: the interrupted code holds no LWLock and waits for none. The callers take the
        // server's partitions in its order.
        unsafe { LWLockAcquire(lock.cast(), mode) };
        HeldPartition(lock.cast(), PhantomData)
    }

    /// Only stable while the lock's partition is held.
    fn is_queued(&self) -> bool {
        // SAFETY: `own` is `MyProc`.
        unsafe { (&raw const (*self.own).waitLock).read_volatile() == self.lock }
    }

    /// `None` if the lock has been granted meanwhile.
    pub fn queue(&self) -> Option<TendedQueue<'_>> {
        // SAFETY: a `LOCK` starts with its tag, and this one stays in the table.
        let hashcode = LockTagHashCode(unsafe { &*self.lock.cast() });
        let partition =
            partitions::locks().nth((hashcode % pg_sys::NUM_LOCK_PARTITIONS) as usize)?;
        let held = self.hold(partition, LWLockMode::LW_EXCLUSIVE);
        self.is_queued().then_some(TendedQueue { sleep: self, hashcode, _held: held })
    }

    /// If this wait is part of a deadlock, has the server check it again, and so end it.
    pub fn fail_if_deadlocked(&self) {
        const COUNT: usize = pg_sys::NUM_LOCK_PARTITIONS as usize;
        if !self.is_awaited() {
            return;
        }
        let mut locks = partitions::locks();
        let mut held: [_; COUNT] =
            std::array::from_fn(|_| Some(self.hold(locks.next()?, LWLockMode::LW_EXCLUSIVE)));
        // SAFETY: every partition is held, and this process is in a queue. The check's memory was
        // allocated at start-up, and the interrupted code is not using it.
        let state = self.is_queued().then(|| unsafe { DeadLockCheck(self.own.cast()) });
        held.iter_mut().rev().for_each(|partition| drop(partition.take()));
        if state == Some(pg_sys::DeadLockState::DS_HARD_DEADLOCK) {
            CheckDeadLockAlert();
        }
    }

    /// Whether another request may be waiting for a lock that this process holds.
    fn is_awaited(&self) -> bool {
        partitions::locks().zip(0..).any(|(partition, number)| {
            let _held = self.hold(partition, LWLockMode::LW_SHARED);
            // SAFETY: the partition is held, which keeps its entries and their locks in place.
            unsafe {
                wait_queues::holds_of(self.own, number).any(|hold| {
                    let lock = (*hold).tag.myLock;
                    let others =
                        (*lock).nRequested - (*lock).nGranted - c_int::from(lock == self.lock);
                    (*hold).holdMask != 0 && others > 0
                })
            }
        })
    }
}

/// A process in one transaction.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct HindranceId(Process, u32);

/// One that holds the lock in a conflicting mode.
pub struct Hindrance {
    pub id: HindranceId,
    /// If it waits for a lock itself.
    pub waits_since: Option<Timestamp>,
    is_evictable: bool,
}

/// The queue that this process is in. Nobody else can change it, or the lock's holders.
pub struct TendedQueue<'a> {
    sleep: &'a Sleep,
    hashcode: u32,
    _held: HeldPartition<'a>,
}

impl TendedQueue<'_> {
    pub fn hashcode(&self) -> u32 {
        self.hashcode
    }

    /// In the order of their arrival.
    pub fn hindrances(&self) -> impl Iterator<Item = Hindrance> {
        let Sleep { own, lock } = *self.sleep;
        // SAFETY: the partition is held. The fields of others' `PGPROC`s that it does not guard
        // are aligned words, read once.
        unsafe {
            let (conflicts, group) = (mode_of(own).conflicts(), (*(*own).waitProcLock).groupLeader);
            let is_in_way = move |&hold: &*const PROCLOCK| {
                (*hold).holdMask as u32 & conflicts != 0 && (*hold).groupLeader != group
            };
            wait_queues::holds_on(lock).filter(is_in_way).filter_map(|hold| {
                let holder = (*hold).tag.myProc;
                let process = wait_queues::identify(holder)?;
                let waits = !(&raw const (*holder).waitLock).read_volatile().is_null();
                let flags = u32::from((&raw const (*holder).statusFlags).read_volatile());
                let vacuum = pg_sys::PROC_IS_AUTOVACUUM | pg_sys::PROC_VACUUM_FOR_WRAPAROUND;
                Some(Hindrance {
                    id: HindranceId(process, activity::local_xid(process.proc, process.pid)),
                    waits_since: Some(wait_start(holder)).filter(|&since| waits && since != 0),
                    is_evictable: flags & vacuum == pg_sys::PROC_IS_AUTOVACUUM,
                })
            })
        }
    }

    /// Cancels an autovacuum that is in the way and prevents no wraparound, unless it is `except`.
    pub fn evict_autovacuum(&self, except: Option<HindranceId>) -> Option<HindranceId> {
        let id = self.hindrances().find(|it| it.is_evictable && Some(it.id) != except)?.id;
        // SAFETY: it signals one process, which cannot exit while it holds the lock.
        (id.0.pid > 0).then(|| unsafe { libc::kill(id.0.pid, libc::SIGINT) });
        Some(id)
    }

    /// A request that conflicts with what this waiter already holds of the lock would fail at once,
    /// as a deadlock. After this it waits instead. Returns whether the waiter holds anything.
    pub fn hide_held_modes(&mut self) -> bool {
        // SAFETY: the partition guards the field, which only that check reads.
        unsafe { std::mem::take(&mut (*self.sleep.own).heldLocks) != 0 }
    }

    /// As `ProcLockWakeup`, except that a waiter who yields keeps nobody back: neither those behind
    /// it, nor newcomers, who look at `waitMask`. Returns whether anybody was granted the lock.
    pub fn serve(&mut self, yields: impl Fn(Process, Timestamp) -> bool) -> bool {
        let lock = self.sleep.lock;
        let (mut firm, mut awaited, mut has_granted) = (0, 0, false);
        // SAFETY: the partition is held exclusively. The calls are those of `ProcLockWakeup`, and
        // the next waiter is found before this one can leave the list.
        unsafe {
            let method = GetLocksMethodTable(lock.cast());
            let mut waiters = wait_queues::wait_queue(lock).peekable();
            self.restore_wait_start();
            while let Some(waiter) = waiters.next() {
                waiters.peek();
                let (mode, hold) = (mode_of(waiter), (*waiter).waitProcLock.cast());
                if mode.conflicts() & firm == 0
                    && !LockCheckConflicts(method, mode as c_int, lock.cast(), hold)
                {
                    GrantLock(lock.cast(), hold, mode as c_int);
                    ProcWakeup(
                        waiter.cast_mut().cast(),
                        pg_sys::ProcWaitStatus::PROC_WAIT_STATUS_OK,
                    );
                    self.restore_wait_start();
                    has_granted = true;
                    continue;
                }
                awaited |= mode.bit();
                if !wait_queues::identify(waiter).is_some_and(|it| yields(it, wait_start(waiter))) {
                    firm |= mode.bit();
                }
            }
            // Nobody can pass such a holder, and a vacuum that truncates lets go if it sees waiters.
            let is_exclusive = (*lock).grantMask as u32 & LockMode::AccessExclusive.bit() != 0;
            (*lock).waitMask = if is_exclusive { awaited } else { firm } as c_int;
        }
        has_granted
    }

    /// In older minor releases, `ProcWakeup` clears its caller's start in place of the waiter's.
    fn restore_wait_start(&self) {
        let since = if self.sleep.is_queued() { self.sleep.since() } else { 0 };
        // SAFETY: `own` is `MyProc`, and the field is an aligned word.
        unsafe { (&raw mut (*self.sleep.own).waitStart.value).write_volatile(since as u64) }
    }
}

/// # Safety
/// `waiter` is in a queue whose partition is held.
unsafe fn mode_of(waiter: *const PGPROC) -> LockMode {
    // SAFETY: the caller's promise. The server has refused any other mode.
    LockMode::from_raw(unsafe { (*waiter).waitLockMode }).unwrap_or(LockMode::AccessExclusive)
}

/// # Safety
/// `proc` points into `allProcs`.
unsafe fn wait_start(proc: *const PGPROC) -> Timestamp {
    // SAFETY: the caller's promise; the field is an aligned word.
    unsafe { (&raw const (*proc).waitStart.value).read_volatile() as Timestamp }
}
