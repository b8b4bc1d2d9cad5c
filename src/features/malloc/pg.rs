//! The setting `malloc_top_pad`. By default glibc gives memory back to the kernel after each large
//! statement, and faults it in again for the next.

#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering::Relaxed};

use pgrx::pg_sys;

const UNSET: c_int = -1;
const GLIBC_DEFAULT_KB: c_int = 128;
const MAX_KB: c_int = 1024 * 1024;

static PAD_KB: AtomicI32 = AtomicI32::new(UNSET);
static EVER_SET: AtomicBool = AtomicBool::new(false);

pub fn define() {
    // SAFETY: the strings and the variable are static, and the hook cannot raise.
    unsafe {
        pg_sys::DefineCustomIntVariable(
            c"pglockext.malloc_top_pad".as_ptr(),
            c"Sets how much freed memory glibc's malloc keeps for reuse.".as_ptr(),
            c"-1 leaves malloc alone.".as_ptr(),
            PAD_KB.as_ptr(),
            UNSET,
            UNSET,
            if cfg!(target_env = "gnu") { MAX_KB } else { UNSET },
            pg_sys::GucContext::PGC_SUSET,
            pg_sys::GUC_UNIT_KB as c_int,
            None,
            Some(assign),
            None,
        );
    }
}

/// What the user has asked malloc to keep.
#[cfg(target_env = "gnu")]
pub fn bytes() -> usize {
    PAD_KB.load(Relaxed).max(0) as usize * 1024
}

unsafe extern "C-unwind" fn assign(kilobytes: c_int, _extra: *mut c_void) {
    // Any call to mallopt stops glibc from adapting its thresholds, so none is made unasked.
    if kilobytes != UNSET {
        EVER_SET.store(true, Relaxed);
        set_top_pad(kilobytes);
    } else if EVER_SET.load(Relaxed) {
        set_top_pad(GLIBC_DEFAULT_KB);
    }
}

#[cfg(target_env = "gnu")]
fn set_top_pad(kilobytes: c_int) {
    // SAFETY: mallopt accepts any value, and the setting's range keeps the product in an int.
    unsafe { libc::mallopt(libc::M_TOP_PAD, kilobytes * 1024) };
}

#[cfg(not(target_env = "gnu"))]
fn set_top_pad(_kilobytes: c_int) {}
