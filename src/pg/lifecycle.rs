//! The start and the end of a backend, and the moment after a commit.

use std::ffi::{c_int, c_void};

use pgrx::pg_sys;

use super::process::global;
use super::protocol::MayRaise;

pub trait BackendObserver {
    /// The server has just released a transaction's locks; the first time, those of the login.
    fn between_transactions(frame: MayRaise);
    /// Its last transaction has aborted, and its `PGPROC` is not yet freed.
    fn exiting(frame: MayRaise);
}

pub trait CommitObserver {
    /// A commit has released its locks. It has not yet removed files, sent notifications or answered.
    fn unlocked(frame: MayRaise);
}

/// For this process, and those that it forks. Out of memory, it raises without unwinding.
pub fn watch_commits<O: CommitObserver>() {
    unsafe extern "C-unwind" fn released<O: CommitObserver>(
        phase: pg_sys::ResourceReleasePhase::Type,
        is_commit: bool,
        is_top_level: bool,
        _: *mut c_void,
    ) {
        if has_unlocked(phase, is_commit, is_top_level) {
            // SAFETY: the server calls this frame.
            O::unlocked(unsafe { MayRaise::new() });
        }
    }
    unsafe extern "C-unwind" {
        fn RegisterResourceReleaseCallback(callback: *const c_void, argument: *mut c_void);
    }
    // SAFETY: the callback has the server's signature, and this library is never unloaded.
    unsafe {
        RegisterResourceReleaseCallback(released::<O> as *const c_void, std::ptr::null_mut())
    };
}

/// For the postmaster; every backend inherits the callback.
pub fn watch_resources<O: BackendObserver>() {
    // SAFETY: the callback has the server's signature, and the postmaster has one thread.
    unsafe { pg_sys::RegisterResourceReleaseCallback(Some(released::<O>), std::ptr::null_mut()) };
    CALLBACK.set(Some(released::<O>));
}

super::local::locals! {
    /// The very address that was registered: a generic function can have several.
    static CALLBACK: pg_sys::ResourceReleaseCallback = None;
}

/// Spares each later statement six calls.
///
/// # Safety
/// No resource release callback is running: 14 and 15 would go on to read freed memory.
pub unsafe fn stop_watching_resources() {
    // SAFETY: the caller's promise.
    unsafe { pg_sys::UnregisterResourceReleaseCallback(CALLBACK.get(), std::ptr::null_mut()) };
}

pub fn watch_exit<O: BackendObserver>() {
    unsafe extern "C-unwind" fn exiting<O: BackendObserver>(_code: c_int, _: pg_sys::Datum) {
        // SAFETY: the server calls this frame.
        O::exiting(unsafe { MayRaise::new() });
    }
    // SAFETY: the callback has the server's signature.
    unsafe { pg_sys::on_shmem_exit(Some(exiting::<O>), 0.into()) };
}

unsafe extern "C-unwind" fn released<O: BackendObserver>(
    phase: pg_sys::ResourceReleasePhase::Type,
    is_commit: bool,
    is_top_level: bool,
    _: *mut c_void,
) {
    if has_unlocked(phase, is_commit, is_top_level) && !global!(proc_exit_inprogress) {
        // SAFETY: the server calls this frame.
        O::between_transactions(unsafe { MayRaise::new() });
    }
}

#[inline(always)]
fn has_unlocked(phase: pg_sys::ResourceReleasePhase::Type, is_commit: bool, is_top: bool) -> bool {
    is_commit
        && is_top
        && phase == pg_sys::ResourceReleasePhase::RESOURCE_RELEASE_AFTER_LOCKS
        && global!(CurrentResourceOwner) == global!(TopTransactionResourceOwner)
}
