//! The settings. Until a timeout is first set, a process runs none of this feature's code.

#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::sync::Once;
use std::sync::atomic::Ordering::Relaxed;

use pgrx::{GucContext, GucFlags, GucRegistry, GucSetting, PostgresGucEnum};

use super::{blocker, complaint};
use crate::pg::{process, query_hooks, signal, transaction_events, waiting};
use crate::store::blocking::Manners;
use crate::{capture, sampler};

#[derive(Clone, Copy, PostgresGucEnum)]
enum Action {
    #[name = c"end"]
    End,
    #[name = c"log"]
    Log,
}

static TIMEOUT: GucSetting<i32> = GucSetting::<i32>::new(0);
static ACTION: GucSetting<Action> = GucSetting::<Action>::new(Action::End);

pub fn define() {
    // SAFETY: the hooks raise only if the server has no memory for a callback, and hold no destructor.
    unsafe {
        GucRegistry::define_int_guc_with_hooks(
            c"pglockext.blocking_timeout",
            c"Sets the longest that others may wait behind this session.",
            c"Its statement is then cancelled or, if it is idle, the session is ended. 0 is off.",
            &TIMEOUT,
            0,
            i32::MAX,
            GucContext::Userset,
            GucFlags::UNIT_MS,
            None,
            Some(assign_timeout),
            None,
        );
        GucRegistry::define_enum_guc_with_hooks(
            c"pglockext.blocking_action",
            c"Sets what happens when pglockext.blocking_timeout has passed.",
            c"\"log\" only writes a line to the server log.",
            &ACTION,
            GucContext::Userset,
            GucFlags::default(),
            None,
            Some(assign_action),
            None,
        );
    }
}

/// A hook runs before its setting has the new value.
fn current() -> (c_int, c_int) {
    // SAFETY: only this thread writes the values. `GucSetting::get` has a check that can panic.
    unsafe { (*TIMEOUT.as_ptr(), *ACTION.as_ptr()) }
}

extern "C-unwind" fn assign_timeout(timeout: c_int, _extra: *mut c_void) {
    static INSTALLED: Once = Once::new();
    if timeout > 0 && !INSTALLED.is_completed() {
        transaction_events::register::<blocker::Commits>();
        query_hooks::before_commit_command(blocker::begin_commit);
        waiting::on_interrupt(blocker::reword);
        capture::after_attach(|| publish(current()));
        // SAFETY: the listener reads shared memory, and calls the server's own signal handlers.
        INSTALLED.call_once(|| unsafe { signal::listen(blocker::on_signal) });
    }
    publish((timeout, current().1));
}

extern "C-unwind" fn assign_action(action: c_int, _extra: *mut c_void) {
    publish((current().0, action));
}

fn publish((timeout, action): (c_int, c_int)) {
    let Some(own) = Manners::own().filter(|_| process::is_client()) else { return };
    own.only_logs.store(action == Action::Log as c_int, Relaxed);
    own.timeout.store(timeout.unsigned_abs(), Relaxed);
    if timeout > 0 && complaint::begin_use() {
        sampler::wake();
    }
}
