//! The error with which a worker ends, which would otherwise reach only the server's log.

use std::cell::RefCell;

use pglockext_load::fault::Fault;
use pgrx::pg_sys;

use super::session::fault_of;

type Listener = Box<dyn FnOnce(Fault)>;

thread_local! {
    static LISTENER: RefCell<Option<Listener>> = const { RefCell::new(None) };
}
static mut NEXT_HOOK: pg_sys::emit_log_hook_type = None;

/// An error that is caught is never logged, so the first that is logged ends the process.
/// Call this once.
pub fn listen(listener: impl FnOnce(Fault) + 'static) {
    LISTENER.set(Some(Box::new(listener)));
    // SAFETY: the process has one thread, and the hook passes each message on.
    unsafe {
        NEXT_HOOK = pg_sys::emit_log_hook;
        pg_sys::emit_log_hook = Some(on_message);
    }
}

pub fn stop_listening() {
    LISTENER.take();
}

unsafe extern "C-unwind" fn on_message(message: *mut pg_sys::ErrorData) {
    // SAFETY: the server passes the message that it is about to log. Once the exit has begun, the
    // listener's shared memory may be gone.
    unsafe {
        if (*message).elevel >= pg_sys::PGERROR as i32
            && !crate::pg::process::is_exiting()
            && let Some(listener) = LISTENER.take()
        {
            pgrx::pgrx_extern_c_guard(|| listener(fault_of(&*message)));
        }
        if let Some(next) = NEXT_HOOK {
            next(message);
        }
    }
}
