//! The settings. Until one is first turned on, a process runs none of the code behind it.

#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};

use pgrx::{GucContext, GucFlags, GucRegistry, GucSetting, PostgresGucEnum};

use crate::pg::local::locals;

#[derive(Clone, Copy, PartialEq, Eq, PostgresGucEnum)]
pub enum Method {
    #[name = c"off"]
    Off,
    #[name = c"key_lock"]
    KeyLock,
    #[name = c"chain"]
    Chain,
    #[name = c"auto"]
    Auto,
}

static RELEASES_EARLY: GucSetting<bool> = GucSetting::<bool>::new(false);
static METHOD: GucSetting<Method> = GucSetting::<Method>::new(Method::Auto);
/// In milliseconds.
pub static PATIENCE: GucSetting<i32> = GucSetting::<i32>::new(50);

locals! {
    static BEFORE_EARLY_RELEASE: fn() = || {};
    static BEFORE_QUEUE: fn() = || {};
}

/// `GucSetting::get` has a check that can panic, and there is no guard above the callers.
pub fn releases_early() -> bool {
    // SAFETY: only this thread writes the value.
    unsafe { *RELEASES_EARLY.as_ptr() }
}

/// Never `Auto`.
pub fn method() -> Method {
    // SAFETY: only this thread writes the value, which is the variant's position.
    match unsafe { *METHOD.as_ptr() } {
        it if it == Method::Chain as c_int => Method::Chain,
        it if it == Method::KeyLock as c_int => Method::KeyLock,
        it if it == Method::Auto as c_int && releases_early() => Method::KeyLock,
        _ => Method::Off,
    }
}

/// The callbacks run whenever their part is turned on.
pub fn define(before_early_release: fn(), before_queue: fn()) {
    BEFORE_EARLY_RELEASE.set(before_early_release);
    BEFORE_QUEUE.set(before_queue);
    // SAFETY: the hooks raise only if the server has no memory for a callback, and hold no destructor.
    unsafe {
        GucRegistry::define_bool_guc_with_hooks(
            c"pglockext.early_lock_release",
            c"Releases a transaction's locks before its commit is durable.",
            c"Other sessions can then read its data a moment before that. COMMIT returns no sooner.",
            &RELEASES_EARLY,
            GucContext::Userset,
            GucFlags::default(),
            None,
            Some(assign_early_release),
            None,
        );
        GucRegistry::define_enum_guc_with_hooks(
            c"pglockext.row_queue",
            c"Queues the transactions that want the same row, so that a commit wakes only one.",
            c"With \"key_lock\" the turn is kept as long as the row; with \"chain\" it passes on at once. \
              \"auto\" follows pglockext.early_lock_release.",
            &METHOD,
            GucContext::Userset,
            GucFlags::default(),
            None,
            Some(assign_method),
            None,
        );
    }
    GucRegistry::define_int_guc(
        c"pglockext.row_queue_patience",
        c"Sets how long a row may keep one holder before its queue is dissolved.",
        c"Those who were queued then wait as usual. At most a twentieth of deadlock_timeout is used.",
        &PATIENCE,
        1,
        i32::MAX,
        GucContext::Userset,
        GucFlags::UNIT_MS,
    );
}

extern "C-unwind" fn assign_early_release(is_on: bool, _extra: *mut c_void) {
    if is_on {
        BEFORE_EARLY_RELEASE.get()();
        BEFORE_QUEUE.get()();
    }
}

extern "C-unwind" fn assign_method(method: c_int, _extra: *mut c_void) {
    if method == Method::KeyLock as c_int || method == Method::Chain as c_int {
        BEFORE_QUEUE.get()();
    }
}
