//! The two rules for code that the server calls without a guard.
//!
//! A lock callback never raises, panics, allocates or locks, and a frame that an error may jump
//! over holds no destructor. Code that needs a guard needs a [`MayRaise`], which no lock callback
//! is given. A debug build also checks the allocator and our locks.

use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering::Relaxed};

use pgrx::pg_sys;

static IS_IN_CALLBACK: AtomicBool = AtomicBool::new(false);
/// Ours do not nest, so only the latest can be held.
static LATEST_LOCK: AtomicPtr<pg_sys::LWLock> = AtomicPtr::new(std::ptr::null_mut());

/// Says that the caller runs inside a callback of the server's table of local locks.
#[derive(Clone, Copy)]
pub struct InLockCallback(());

/// Says that the caller is outside lock callbacks, and that an error may jump over every frame up to
/// the server. Whoever takes one holds no destructor while passing it on.
#[derive(Clone, Copy)]
pub struct MayRaise(());

impl MayRaise {
    /// # Safety
    /// The server has called this frame directly, and it holds no destructor.
    #[inline(always)]
    pub(super) unsafe fn new() -> Self {
        Self(())
    }

    /// Runs Rust code that calls the server, allocates or can panic. Interrupts wait, so that our
    /// work is never what a cancel fails.
    pub fn guarded<T>(self, work: impl FnOnce() -> T) -> T {
        assert_may_wait();
        // SAFETY: the token vouches for the frames that an error jumps over. An error zeroes the count.
        unsafe {
            pg_sys::InterruptHoldoffCount += 1;
            let result = pgrx::pgrx_extern_c_guard(std::panic::AssertUnwindSafe(work));
            pg_sys::InterruptHoldoffCount -= 1;
            result
        }
    }
}

/// Runs code that a lock callback reaches.
#[inline(always)]
pub fn in_lock_callback<T>(work: impl FnOnce(InLockCallback) -> T) -> T {
    if !cfg!(debug_assertions) {
        return work(InLockCallback(()));
    }
    require(!holds_own_lock(), "a lock of ours is held across the lock manager, which can wait");
    let was_in_callback = IS_IN_CALLBACK.swap(true, Relaxed);
    let result = work(InLockCallback(()));
    IS_IN_CALLBACK.store(was_in_callback, Relaxed);
    result
}

/// For what allocates, raises or locks. A panic allocates, so it is caught too.
#[inline(always)]
pub fn assert_outside_lock_callback() {
    if cfg!(debug_assertions) {
        require(
            !IS_IN_CALLBACK.load(Relaxed),
            "a lock callback allocates, raises, panics or locks",
        );
    }
}

/// For what can wait.
#[inline(always)]
pub fn assert_may_wait() {
    if cfg!(debug_assertions) {
        assert_outside_lock_callback();
        require(!holds_own_lock(), "a lock of ours is held across a wait, or taken under another");
    }
}

/// Call it before acquiring an LWLock of ours.
#[inline(always)]
pub fn taking(lock: *mut pg_sys::LWLock) {
    if cfg!(debug_assertions) {
        assert_may_wait();
        LATEST_LOCK.store(lock, Relaxed);
    }
}

/// Asks the server, since an error releases a lock without telling us.
fn holds_own_lock() -> bool {
    unsafe extern "C" {
        // It only compares the address with those that this process holds.
        safe fn LWLockHeldByMe(lock: *mut std::ffi::c_void) -> bool;
    }
    LWLockHeldByMe(LATEST_LOCK.load(Relaxed).cast())
}

/// A `debug_assert!` that fails as the server's `Assert` does: neither an allocator nor a lock
/// callback may unwind.
fn require(holds: bool, otherwise: &str) {
    if !holds {
        IS_IN_CALLBACK.store(false, Relaxed);
        eprintln!("TRAP: pglockext: {otherwise}\n{}", std::backtrace::Backtrace::force_capture());
        std::process::abort();
    }
}
