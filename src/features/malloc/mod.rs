//! The setting `malloc_top_pad`. By default glibc gives memory back to the kernel after each large
//! statement, and faults it in again for the next.

#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};

use pgrx::{GucContext, GucFlags, GucRegistry, GucSetting};

use crate::pg::memory;

const UNSET: c_int = -1;
const MAX_KB: c_int = 1024 * 1024;

static PAD_KB: GucSetting<i32> = GucSetting::<i32>::new(UNSET);

pub fn init() {
    // SAFETY: the hook cannot raise.
    unsafe {
        GucRegistry::define_int_guc_with_hooks(
            c"pglockext.malloc_top_pad",
            c"Sets how much freed memory glibc's malloc keeps for reuse.",
            c"-1 leaves malloc alone.",
            &PAD_KB,
            UNSET,
            if cfg!(target_env = "gnu") { MAX_KB } else { UNSET },
            GucContext::Suset,
            GucFlags::UNIT_KB,
            None,
            Some(assign),
            None,
        );
    }
}

extern "C-unwind" fn assign(kilobytes: c_int, _extra: *mut c_void) {
    memory::set_top_pad((kilobytes != UNSET).then(|| kilobytes * 1024));
}
