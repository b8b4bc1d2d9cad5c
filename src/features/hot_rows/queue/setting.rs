//! The row queue's settings. Until it is first turned on, a process runs none of its code.

#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::sync::Once;

use pgrx::{GucContext, GucFlags, GucRegistry, GucSetting, PostgresGucEnum, pg_sys};

use super::{RowQueue, pg, wait};
use crate::pg::protocol::MayRaise;
use crate::pg::query_hooks;

#[derive(Clone, Copy, PartialEq, Eq, PostgresGucEnum)]
pub enum Method {
    #[name = c"off"]
    Off,
    #[name = c"key_lock"]
    KeyLock,
    #[name = c"chain"]
    Chain,
}

static METHOD: GucSetting<Method> = GucSetting::<Method>::new(Method::Off);

/// `GucSetting::get` has a check that can panic, and there is no guard above the callers.
pub fn is(method: Method) -> bool {
    // SAFETY: only this thread writes the value, which is the variant's position.
    unsafe { *METHOD.as_ptr() == method as c_int }
}

pub fn define() {
    // SAFETY: the hook cannot raise.
    unsafe {
        GucRegistry::define_enum_guc_with_hooks(
            c"pglockext.row_queue",
            c"Queues the transactions that want the same row, so that a commit wakes only one.",
            c"With \"key_lock\" the turn is kept as long as the row; with \"chain\" it passes on at once.",
            &METHOD,
            GucContext::Userset,
            GucFlags::default(),
            None,
            Some(assign),
            None,
        );
    }
    GucRegistry::define_int_guc(
        c"pglockext.row_queue_patience",
        c"Sets how long a row may keep one holder before its queue is dissolved.",
        c"Those who were queued then wait as usual. At most a twentieth of deadlock_timeout is used.",
        &wait::PATIENCE,
        1,
        i32::MAX,
        GucContext::Userset,
        GucFlags::UNIT_MS,
    );
}

extern "C-unwind" fn assign(method: c_int, _extra: *mut c_void) {
    static REGISTERED: Once = Once::new();
    if method != Method::Off as c_int {
        REGISTERED.call_once(|| query_hooks::after_start(started));
    }
}

/// # Safety
/// `query` has just been started.
unsafe fn started(query: *mut pg_sys::QueryDesc, _frame: MayRaise) {
    if !is(Method::Off) {
        // SAFETY: the caller's promise.
        unsafe { pg::watch::<RowQueue>(query) };
    }
}
