//! The settings. Until the priority is first low, a process runs none of this feature's code.

#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::sync::Once;

use pgrx::{GucContext, GucFlags, GucRegistry, GucSetting, PostgresGucEnum};

use crate::capture;
use crate::pg::signal;
use crate::store::blocking::Manners;

#[derive(Clone, Copy, PostgresGucEnum)]
enum Priority {
    #[name = c"normal"]
    Normal,
    #[name = c"low"]
    Low,
}

static PRIORITY: GucSetting<Priority> = GucSetting::<Priority>::new(Priority::Normal);
static BUDGET: GucSetting<i32> = GucSetting::<i32>::new(10);

/// In microseconds.
pub fn budget() -> u64 {
    // SAFETY: only this thread writes the value. `GucSetting::get` has a check that can panic.
    u64::from(unsafe { *BUDGET.as_ptr() }.unsigned_abs()) * 1000
}

pub fn define() {
    // SAFETY: the hook cannot raise.
    unsafe {
        GucRegistry::define_enum_guc_with_hooks(
            c"pglockext.lock_priority",
            c"Sets whether this session's requests for relation locks let later ones pass.",
            c"With \"low\", a request that must wait does not make others queue behind it.",
            &PRIORITY,
            GucContext::Userset,
            GucFlags::default(),
            None,
            Some(assign),
            None,
        );
    }
    GucRegistry::define_int_guc(
        c"pglockext.lock_priority_budget",
        c"Sets the longest that a low-priority request holds others back at a time.",
        c"It does so to let short transactions drain, so this must be longer than they are.",
        &BUDGET,
        1,
        i32::MAX,
        GucContext::Userset,
        GucFlags::UNIT_MS,
    );
}

extern "C-unwind" fn assign(priority: c_int, _extra: *mut c_void) {
    static LISTENING: Once = Once::new();
    let is_low = priority == Priority::Low as c_int;
    if is_low {
        // SAFETY: the listener calls the server only while that sleeps; see `pg::Sleep`.
        LISTENING.call_once(|| unsafe { signal::listen(super::on_signal) });
    }
    Manners::own().inspect(|own| own.begin_request(false));
    capture::before_relation_request(is_low.then_some(super::requesting));
}
