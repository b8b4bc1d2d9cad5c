//! Cancels the statement on trial when time is up, another session has waited behind it, or the
//! lock table is filling.
//!
//! A timer looks every millisecond, from a signal handler, so it takes no lock. A wrong reading
//! either ends the check early or is put right a millisecond later.

use std::mem::offset_of;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU8, AtomicU32, AtomicU64};

use pglockext_core::tag::{LockMode, LockTag};
use pglockext_core::{Oid, Timestamp};
use pgrx::pg_sys::{self, LOCK, PGPROC, PROCLOCK, dlist_node};

use crate::pg::process::global;
use crate::pg::timer::Timer;
use crate::pg::{clock, lock_status, lock_table_fill, process, text};
use crate::store::blocking::Manners;

/// How much longer than the budget others may queue behind a request of low priority. It holds them
/// back for the whole budget on purpose, and must get the time to let them pass.
const QUEUE_SLACK_MICROS: i64 = 20_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interruption {
    TimeLimit = 1,
    TimeLimitInLockWait,
    Waiter,
    LockTableFilling,
}

// SAFETY: `tick` only reads and writes single words, reads the clock and sets the latch.
static TIMER: Timer = unsafe { Timer::new(tick) };
static IS_RUNNING: AtomicBool = AtomicBool::new(false);
static DEADLINE: AtomicI64 = AtomicI64::new(0);
static BUDGET_MICROS: AtomicI64 = AtomicI64::new(0);
static MOST_LOCKS: AtomicU64 = AtomicU64::new(0);
static INTERRUPTION: AtomicU8 = AtomicU8::new(0);
static AWAITED: AtomicU32 = AtomicU32::new(0);
static MAY_CANCEL: AtomicBool = AtomicBool::new(false);
static HAS_CANCELED: AtomicBool = AtomicBool::new(false);

/// Watches until it is dropped.
pub struct Watchdog(());

impl Watchdog {
    pub fn start(deadline: Timestamp) -> Self {
        let name = c"pglockext.lock_priority_budget";
        // SAFETY: the name is terminated, and the value is null or terminated.
        let budget =
            unsafe { text::from_c_string(pg_sys::GetConfigOption(name.as_ptr(), true, false)) };
        BUDGET_MICROS.store(budget.and_then(|ms| ms.parse().ok()).unwrap_or(10_i64) * 1000, SeqCst);
        DEADLINE.store(deadline, SeqCst);
        // The script's commits release nothing here, and a full table would fail other sessions.
        let used = lock_table_fill::used().unwrap_or(0);
        let room = (lock_status::nominal_capacity() as u64).saturating_sub(used);
        MOST_LOCKS.store(used + room / 2, SeqCst);
        INTERRUPTION.store(0, SeqCst);
        AWAITED.store(0, SeqCst);
        IS_RUNNING.store(true, SeqCst);
        TIMER.start(1);
        Self(())
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        IS_RUNNING.store(false, SeqCst);
        TIMER.stop();
        forbid_cancel();
    }
}

pub fn interruption() -> Option<Interruption> {
    use Interruption::*;
    let all = [TimeLimit, TimeLimitInLockWait, Waiter, LockTableFilling];
    all.into_iter().find(|&it| it as u8 == INTERRUPTION.load(SeqCst))
}

/// The relation whose lock was being waited for at the interruption.
pub fn awaited() -> Option<Oid> {
    Some(AWAITED.load(SeqCst)).filter(|&relid| relid != 0)
}

pub fn allow_cancel() {
    MAY_CANCEL.store(true, SeqCst);
}

/// Also withdraws a cancel of ours that has not been acted on.
pub fn forbid_cancel() {
    MAY_CANCEL.store(false, SeqCst);
    if HAS_CANCELED.swap(false, SeqCst) {
        // SAFETY: the flag is made to be written at any time.
        unsafe { (&raw mut pg_sys::QueryCancelPending).write_volatile(0) };
    }
}

/// Call it also when a subtransaction aborts: a block that catches the cancel then gets another
/// in its handler, where it cannot catch it.
pub fn cancel_if_interrupted() {
    if MAY_CANCEL.load(SeqCst) && interruption().is_some() {
        HAS_CANCELED.store(true, SeqCst);
        // SAFETY: this is what the server's handler of SIGINT does. The timer's sets the latch.
        unsafe {
            (&raw mut pg_sys::QueryCancelPending).write_volatile(1);
            (&raw mut pg_sys::InterruptPending).write_volatile(1);
        }
    }
}

extern "C" fn tick() {
    // A FATAL error drops nothing, and the exit takes shared memory away.
    if !IS_RUNNING.load(SeqCst) || process::is_exiting() {
        return;
    }
    if interruption().is_none() {
        let now = clock::now();
        // SAFETY: this process has a `PGPROC`.
        let own = unsafe { wait_of(global!(MyProc)) };
        let found = if is_in_the_way(now, own) {
            Some(Interruption::Waiter)
        } else if lock_table_fill::used() > Some(MOST_LOCKS.load(SeqCst)) {
            Some(Interruption::LockTableFilling)
        } else if now >= DEADLINE.load(SeqCst) {
            Some(own.map_or(Interruption::TimeLimit, |_| Interruption::TimeLimitInLockWait))
        } else {
            None
        };
        if let Some(found) = found {
            // SAFETY: the lock table's memory is never freed, and any bytes are a `LockTag`.
            let tag = own.map(|wait| unsafe { wait.lock.cast::<LockTag>().read_volatile() });
            AWAITED.store(tag.and_then(|tag| tag.relation_key()).map_or(0, |key| key.1), SeqCst);
            INTERRUPTION.store(found as u8, SeqCst);
        }
    }
    cancel_if_interrupted();
    TIMER.start(1);
}

#[derive(Clone, Copy)]
struct Request {
    lock: *const LOCK,
    mode: LockMode,
    since: Timestamp,
}

/// # Safety
/// `proc` points into `allProcs`.
unsafe fn wait_of(proc: *const PGPROC) -> Option<Request> {
    // SAFETY: the caller's promise. Each read is of one word.
    unsafe {
        let lock = (&raw const (*proc).waitLock).read_volatile().cast_const();
        let mode = LockMode::from_raw((&raw const (*proc).waitLockMode).read_volatile())?;
        let since = (&raw const (*proc).waitStart.value).read_volatile() as Timestamp;
        (!lock.is_null() && since != 0).then_some(Request { lock, mode, since })
    }
}

fn is_in_the_way(now: Timestamp, own: Option<Request>) -> bool {
    let count = process::pgprocs().len();
    let others = process::pgprocs().filter(|&it| it != global!(MyProc));
    // SAFETY: the pointers are into `allProcs`.
    let waits = others.filter_map(|proc| unsafe { wait_of(proc) });
    let (mut latest, budget) = ((std::ptr::null(), 0), BUDGET_MICROS.load(SeqCst));
    let manners = Manners::own();
    let own = own.filter(|own| manners.is_none_or(|it| it.yielding_wait.load(SeqCst) != own.since));
    let slack =
        if manners.is_some_and(|it| it.is_low.load(SeqCst)) { QUEUE_SLACK_MICROS } else { 0 };
    waits.filter(|wait| now - wait.since >= budget).any(|wait| {
        if latest.0 != wait.lock {
            // SAFETY: a `waitLock` is an entry of the lock table.
            latest = (wait.lock, unsafe { modes_held(wait.lock, 2 * count) });
        }
        let is_overdue = now - wait.since >= budget + slack;
        let ahead =
            own.filter(|own| is_overdue && own.lock == wait.lock && own.since <= wait.since);
        wait.mode.conflicts() & (latest.1 | ahead.map_or(0, |own| own.mode.bit())) != 0
    })
}

/// What this process holds of `lock`. The list may change meanwhile, hence the bound.
///
/// # Safety
/// `lock` is or was an entry of the lock table.
unsafe fn modes_held(lock: *const LOCK, bound: usize) -> u32 {
    // SAFETY: entries are reused but never freed, so a link is null or leads to a link in another
    // entry, well inside shared memory. The `SHM_QUEUE` of 14 and 15 is laid out as a `dlist_node`.
    unsafe {
        let head = (&raw const (*lock).procLocks).cast::<dlist_node>();
        let next = |&node: &*const dlist_node| {
            let next = (&raw const (*node).next).read_volatile().cast_const();
            (!next.is_null() && next != head).then_some(next)
        };
        let holds = std::iter::successors(next(&head), next).take(bound);
        holds
            .map(|node| node.wrapping_byte_sub(offset_of!(PROCLOCK, lockLink)).cast::<PROCLOCK>())
            .find(|&hold| (&raw const (*hold).tag.myProc).read_volatile() == global!(MyProc))
            .map_or(0, |hold| (&raw const (*hold).holdMask).read_volatile() as u32)
    }
}
