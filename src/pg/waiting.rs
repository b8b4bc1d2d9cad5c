//! What the server knows of this backend's sleep on a lock, and of the error that ends one.
//! All but [`RowWaitCallback::find`] and [`OpenReport`] are safe in lock callbacks.

use std::cell::UnsafeCell;
use std::ffi::{c_char, c_int, c_void};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use pglockext_core::counters::Outcome;
use pglockext_core::row_key::RowKey;
use pglockext_core::tag::{AwaitedRow, FIRST_USER_OID, LockMode, LockTag, RowOperation};
use pgrx::PgSqlErrorCode as Code;
use pgrx::pg_sys::{self, ErrorContextCallback};
use zerocopy::FromZeros;

use super::clock::{self, Timestamp};
use super::local::locals;
use super::process::global;
use super::protocol::MayRaise;
use super::{awaited_key, catalog, text};

// From utils/timeout.h, which pgrx does not bind.
const DEADLOCK_TIMEOUT: c_int = 1;
pub const STATEMENT_TIMEOUT: c_int = 3;
/// 25P04, from 17 on.
const TRANSACTION_TIMEOUT: c_int = 2 | 5 << 6 | 32 << 12 | 4 << 24;

unsafe extern "C" {
    fn get_timeout_start_time(timeout: c_int) -> Timestamp;
    fn get_timeout_finish_time(timeout: c_int) -> Timestamp;
    fn geterrcode() -> c_int;
    #[cfg(feature = "pg18")]
    safe fn GetAwaitedLock() -> *const c_void;
    #[cfg(not(feature = "pg18"))]
    safe fn IsWaitingForLock() -> bool;
}

/// When this backend last went to sleep on a lock. Nothing else arms the deadlock timer.
#[inline]
pub fn last_sleep_start() -> Timestamp {
    // SAFETY: the timeout exists, and the function only reads its record.
    unsafe { get_timeout_start_time(DEADLOCK_TIMEOUT) }
}

pub fn is_asleep() -> bool {
    #[cfg(feature = "pg18")]
    return !GetAwaitedLock().is_null();
    #[cfg(not(feature = "pg18"))]
    IsWaitingForLock()
}

/// A callback that stays at the far end of `error_context_stack`, and so sees each report before
/// anyone can catch it.
pub struct ErrorWatch(UnsafeCell<ErrorContextCallback>);

// SAFETY: a backend has one thread.
unsafe impl Sync for ErrorWatch {}

impl ErrorWatch {
    pub const fn new<O: ErrorObserver>() -> Self {
        let (previous, arg) = (std::ptr::null_mut(), std::ptr::null_mut());
        Self(UnsafeCell::new(ErrorContextCallback {
            previous,
            callback: Some(on_report::<O>),
            arg,
        }))
    }

    /// Error recovery drops the callback, so each lock request renews it.
    #[inline]
    pub fn renew(&'static self) {
        let own = self.0.get();
        let mut link = &raw mut pg_sys::error_context_stack;
        // SAFETY: every link is the global or a field of a callback whose frame is live. Whoever
        // pushed the last one restores the stack from that field, which leaves ours, a static, on top.
        unsafe {
            while *link != own {
                if (*link).is_null() {
                    *link = own;
                    return;
                }
                link = &raw mut (**link).previous;
            }
        }
    }

    /// [`Self::renew`] for a signal handler, in which the stack may hold callbacks that have gone.
    pub fn renew_if_alone(&'static self) {
        // SAFETY: ours is a static with nothing below it. If the interrupted code is pushing a
        // callback, it only drops ours again.
        unsafe {
            let top = &raw mut pg_sys::error_context_stack;
            if top.read_volatile().is_null() {
                top.write_volatile(self.0.get());
            }
        }
    }

    /// The top of the stack, to compare with later.
    #[inline]
    pub fn mark(&'static self) -> usize {
        self.renew();
        global!(error_context_stack).addr()
    }

    /// How many callbacks have been pushed since `mark`, up to `limit`.
    #[inline]
    pub fn depth_since(&self, mark: usize, limit: usize) -> usize {
        // SAFETY: the callbacks on the stack are live.
        let previous =
            |callback: &*mut ErrorContextCallback| unsafe { Some(callback.as_ref()?.previous) };
        let callbacks = std::iter::successors(Some(global!(error_context_stack)), previous);
        let is_above = |it: &*mut ErrorContextCallback| {
            !it.is_null() && it.addr() != mark && *it != self.0.get()
        };
        callbacks.take(limit).take_while(is_above).count()
    }
}

pub trait ErrorObserver {
    /// The server is reporting something that can end a lock request. `None` is a full lock table.
    fn reported(outcome: Option<Outcome>, report: &OpenReport);
    /// The server is reporting SQLSTATE 40001.
    fn not_serializable(report: &OpenReport);
}

unsafe extern "C-unwind" fn on_report<O: ErrorObserver>(_: *mut c_void) {
    // SAFETY: context callbacks run while a report is open.
    let code = unsafe { geterrcode() };
    let is = |known: Code| code == known as c_int;
    let outcome = if is(Code::ERRCODE_T_R_DEADLOCK_DETECTED) {
        Some(Outcome::Deadlock)
    } else if is(Code::ERRCODE_LOCK_NOT_AVAILABLE) {
        Some(Outcome::LockTimeout)
    } else if is(Code::ERRCODE_QUERY_CANCELED) {
        Some(if statement_timed_out() { Outcome::StatementTimeout } else { Outcome::Canceled })
    } else if code == TRANSACTION_TIMEOUT {
        Some(Outcome::TransactionTimeout)
    } else if is(Code::ERRCODE_ADMIN_SHUTDOWN) {
        Some(Outcome::Terminated)
    } else if is(Code::ERRCODE_T_R_SERIALIZATION_FAILURE) {
        return O::not_serializable(&OpenReport(()));
    } else if is(Code::ERRCODE_OUT_OF_MEMORY) {
        None
    } else {
        return;
    };
    O::reported(outcome, &OpenReport(()));
    if let (Some(outcome), Some(callback)) = (outcome, ON_INTERRUPT.get()) {
        callback(outcome, &OpenReport(()));
    }
}

locals! {
    static ON_INTERRUPT: Option<fn(Outcome, &OpenReport)> = None;
}

/// From now on, `callback` too sees each report that can end a lock request.
pub fn on_interrupt(callback: fn(Outcome, &OpenReport)) {
    ON_INTERRUPT.set(Some(callback));
}

/// A timeout and a cancel share their SQLSTATE; the timer tells them apart in any language.
fn statement_timed_out() -> bool {
    // SAFETY: the timeout exists, and the function only reads its record.
    let due = unsafe { get_timeout_finish_time(STATEMENT_TIMEOUT) };
    global!(StatementTimeout) > 0 && (clock::message_start()..=clock::now()).contains(&due)
}

/// The report that the server is raising. It is only lent, to an [`ErrorObserver`].
pub struct OpenReport(());

impl OpenReport {
    /// The error callback is no lock callback, and holds no destructor.
    pub fn frame(&self) -> MayRaise {
        // SAFETY: only `on_report` lends a report, and the server calls that.
        unsafe { MayRaise::new() }
    }

    pub(super) fn copy(&self) -> Option<&pg_sys::ErrorData> {
        unsafe extern "C-unwind" {
            fn CopyErrorData() -> *mut pg_sys::ErrorData;
        }
        let transaction = global!(CurTransactionContext);
        // SAFETY: a report is open. The copy must be made outside ErrorContext, and goes with the
        // transaction or savepoint that the error aborts, after our callers have done with it. No frame
        // up to the server has a destructor.
        (!transaction.is_null()).then(|| unsafe {
            let caller = pg_sys::MemoryContextSwitchTo(transaction);
            let report = &*CopyErrorData();
            pg_sys::MemoryContextSwitchTo(caller);
            report
        })
    }

    /// Replaces the message and the detail. It needs a guard above it.
    pub fn reword(&self, message: &str, detail: &str) {
        unsafe extern "C-unwind" {
            fn errmsg_internal(format: *const c_char, ...) -> c_int;
            fn errdetail_internal(format: *const c_char, ...) -> c_int;
        }
        let (message, detail) = (text::to_c_string(message), text::to_c_string(detail));
        let (message, detail) = (message.as_ptr(), detail.as_ptr());
        // SAFETY: a report is open, and the server copies the strings. The closure owns nothing.
        unsafe {
            pg_sys::ffi::pg_guard_ffi_boundary(|| {
                errmsg_internal(c"%s".as_ptr(), message);
                errdetail_internal(c"%s".as_ptr(), detail);
            });
        }
    }

    pub fn is_deadlock(&self) -> bool {
        self.raised().is_some_and(|error| error.function == b"DeadLockReport")
    }

    /// The pids in the deadlock report that is being raised: the victim, then each one's blocker.
    pub fn deadlock_members(&self, mut member: impl FnMut(i32)) {
        let Some(detail) = self.raised().map(|error| error.detail) else { return };
        // In every translation, a line's first number is the pid of the process that it describes.
        for line in detail.to_bytes().split(|&byte| byte == b'\n') {
            let digits =
                line.split(|byte| !byte.is_ascii_digit()).find(|digits| !digits.is_empty());
            digits.and_then(|digits| str::from_utf8(digits).ok()?.parse().ok()).map(&mut member);
        }
    }
}

/// lmgr.c's private `XactLockTableWaitInfo`, the same from 14 to 18.
#[repr(C)]
struct RowWaitInfo {
    operation: u32,
    relation: pg_sys::Relation,
    ctid: pg_sys::ItemPointer,
}

/// The address of the newest error context callback.
fn top_callback() -> usize {
    // SAFETY: the callbacks on the stack are live.
    let top = unsafe { global!(error_context_stack).as_ref() };
    top.and_then(|top| top.callback).map_or(0, |callback| callback as usize)
}

static IS_FINDING_CALLBACK: AtomicBool = AtomicBool::new(false);

/// The address of the server's error context callback for row waits; 0 until it is found. Only
/// this file can set it, since the callback's argument is read as a [`RowWaitInfo`].
#[derive(FromZeros)]
pub struct RowWaitCallback(AtomicUsize);

impl RowWaitCallback {
    /// Makes the server push the callback that describes row waits, and look a lock up while it is there.
    /// The lock is that of a transaction that ended long ago. False if the lock table is full.
    pub fn find(&self) -> bool {
        if self.0.load(Relaxed) != 0 {
            return true;
        }
        let frozen = pg_sys::FrozenTransactionId;
        let Some(_held) =
            catalog::Catalogs::try_hold(LockTag::transaction(frozen.into()), LockMode::Share)
        else {
            return false;
        };
        let mut relation = pg_sys::RelationData::default();
        let mut ctid = pg_sys::ItemPointerData { ip_posid: 1, ..Default::default() };
        IS_FINDING_CALLBACK.store(true, Relaxed);
        // SAFETY: the lock is held already, so the call neither waits nor fails, and only a report would
        // read the relation.
        unsafe {
            pg_sys::XactLockTableWait(
                frozen,
                &mut relation,
                &mut ctid,
                pg_sys::XLTW_Oper::XLTW_Lock,
            )
        };
        IS_FINDING_CALLBACK.store(false, Relaxed);
        true
    }

    /// For the hook, at each lookup of a held lock.
    #[inline]
    pub fn note_lookup(&self) {
        if IS_FINDING_CALLBACK.load(Relaxed) {
            self.0.store(top_callback(), Relaxed);
        }
    }

    /// The primary key of [`Self::awaited_row`], where that can be had.
    pub fn awaited_key(&self) -> Option<RowKey> {
        use RowOperation::{Delete, FetchUpdated, Lock, LockUpdated, Update};
        let operation = self.awaited_row()?.operation;
        // SAFETY: as in `awaited_row`. For these operations heapam passes the `t_self` of a tuple. It
        // keeps the buffer pinned, except for the last and for an update of a catalog in place.
        unsafe {
            let info = &*(*global!(error_context_stack)).arg.cast::<RowWaitInfo>();
            let is_heap = std::ptr::eq((*info.relation).rd_tableam, GetHeapamTableAmRoutine());
            (is_heap && matches!(operation, Update | Delete | Lock | LockUpdated | FetchUpdated))
                .then_some(())?;
            let offset = std::mem::offset_of!(pg_sys::HeapTupleData, t_self);
            let tuple = &*info.ctid.byte_sub(offset).cast::<pg_sys::HeapTupleData>();
            let is_catalog = (*info.relation).rd_id.to_u32() < FIRST_USER_OID;
            awaited_key::read(&*info.relation, tuple, operation != FetchUpdated && !is_catalog)
        }
    }

    /// The row that the current request for a transaction's lock is about, if the callback is on top.
    pub fn awaited_row(&self) -> Option<AwaitedRow> {
        let callback = self.0.load(Relaxed);
        if callback == 0 || top_callback() != callback {
            return None;
        }
        // SAFETY: XactLockTableWait() pushed this callback, so its argument is live, with an open
        // relation and a valid ctid.
        unsafe {
            let info = (*global!(error_context_stack)).arg.cast::<RowWaitInfo>().as_ref()?;
            let operation = RowOperation::from_raw(info.operation)?;
            let (id, ctid) = (info.relation.as_ref()?.rd_lockInfo.lockRelId, info.ctid.as_ref()?);
            Some(AwaitedRow {
                operation,
                dbid: id.dbId.to_u32(),
                relid: id.relId.to_u32(),
                block: u32::from(ctid.ip_blkid.bi_hi) << 16 | u32::from(ctid.ip_blkid.bi_lo),
                offset: ctid.ip_posid,
                multixact: multixact(info, operation),
            })
        }
    }
}

/// # Safety
/// `info` is that of a running `XactLockTableWait()`.
unsafe fn multixact(info: &RowWaitInfo, operation: RowOperation) -> Option<u32> {
    use RowOperation::{Delete, Lock, LockUpdated, Update};
    // SAFETY: for these operations heapam passes the `t_self` of a tuple whose buffer it keeps pinned.
    // The header is read only if it does lie in shared buffers, where a stale value does no harm.
    unsafe {
        let is_heap = std::ptr::eq((*info.relation).rd_tableam, GetHeapamTableAmRoutine());
        if !is_heap || !matches!(operation, Update | Delete | Lock | LockUpdated) {
            return None;
        }
        let offset = std::mem::offset_of!(pg_sys::HeapTupleData, t_self);
        let header = (*info.ctid.byte_sub(offset).cast::<pg_sys::HeapTupleData>()).t_data;
        let place = header.addr().checked_sub(pg_sys::BufferBlocks.addr())?;
        if place >= pg_sys::NBuffers as usize * pg_sys::BLCKSZ as usize || !header.is_aligned() {
            return None;
        }
        let is_multi = u32::from((&raw const (*header).t_infomask).read_volatile())
            & pg_sys::HEAP_XMAX_IS_MULTI
            != 0;
        is_multi.then(|| (&raw const (*header).t_choice.t_heap.t_xmax).read_volatile().into())
    }
}

unsafe extern "C" {
    safe fn GetHeapamTableAmRoutine() -> *const pg_sys::TableAmRoutine;
}
