//! The steps of loading that differ between versions.

use pgrx::pg_sys;

use super::process::global;

pub fn is_preloading() -> bool {
    global!(process_shared_preload_libraries_in_progress)
}

/// Makes a misspelt `pglockext.` setting an error, or on 14 a warning.
pub fn reserve_setting_prefix() {
    // SAFETY: the prefix is a static string.
    unsafe {
        #[cfg(feature = "pg14")]
        pg_sys::EmitWarningsOnPlaceholders(c"pglockext".as_ptr());
        #[cfg(not(feature = "pg14"))]
        pg_sys::MarkGUCPrefixReserved(c"pglockext".as_ptr());
    }
}

/// Defines a module whose `install(callback)` chains `callback` onto a hook without arguments.
macro_rules! chained_hook {
    ($module:ident, $hook:ident) => {
        mod $module {
            use std::sync::OnceLock;

            type Hook = Option<unsafe extern "C-unwind" fn()>;
            static CHAIN: OnceLock<(Hook, fn())> = OnceLock::new();

            pub fn install(callback: fn()) {
                // SAFETY: hooks are set while the postmaster loads its libraries, in one thread.
                unsafe {
                    if CHAIN.set((pgrx::pg_sys::$hook, callback)).is_ok() {
                        pgrx::pg_sys::$hook = Some(run);
                    }
                }
            }

            unsafe extern "C-unwind" fn run() {
                let Some(&(previous, callback)) = CHAIN.get() else { return };
                // SAFETY: `previous` is the server's own value for this hook, and the guard turns
                // a panic into an error before it can reach C.
                unsafe {
                    if let Some(previous) = previous {
                        previous();
                    }
                    pgrx::pgrx_extern_c_guard(callback);
                }
            }
        }
    };
}

#[cfg(not(feature = "pg14"))]
chained_hook!(request_hook, shmem_request_hook);
chained_hook!(startup_hook, shmem_startup_hook);

/// Runs `request` when the server takes requests for shared memory.
pub fn on_shmem_request(request: fn()) {
    #[cfg(feature = "pg14")]
    request();
    #[cfg(not(feature = "pg14"))]
    request_hook::install(request);
}

/// Runs `create` when shared memory is made: after every library is loaded, and after each crash.
pub fn on_shmem_startup(create: fn()) {
    startup_hook::install(create);
}

pub fn system_identifier() -> u64 {
    // SAFETY: the control file is in shared memory by the time that extensions get theirs.
    unsafe { pg_sys::GetSystemIdentifier() }
}

/// Runs `save` in the postmaster at its exit, if the server has shut down cleanly.
pub fn on_clean_shutdown(save: fn()) {
    unsafe extern "C-unwind" fn exiting(code: std::ffi::c_int, save: pg_sys::Datum) {
        if code == 0 && has_shut_down() {
            // SAFETY: the argument is the function that was registered below, and the server calls
            // this frame.
            unsafe {
                super::protocol::MayRaise::new()
                    .guarded(std::mem::transmute::<usize, fn()>(save.value()))
            };
        }
    }
    // SAFETY: the callback has the server's signature. Children drop the postmaster's callbacks.
    unsafe { pg_sys::on_shmem_exit(Some(exiting), (save as usize).into()) };
}

/// An immediate shutdown exits with 0 too, but its backends may have died holding our locks.
fn has_shut_down() -> bool {
    use pg_sys::DBState::{DB_SHUTDOWNED, DB_SHUTDOWNED_IN_RECOVERY};
    let control = std::fs::read("global/pg_control").unwrap_or_default();
    let state = control.get(std::mem::offset_of!(pg_sys::ControlFileData, state)..);
    let state = state.and_then(<[u8]>::first_chunk).map(|bytes| u32::from_ne_bytes(*bytes));
    matches!(state, Some(DB_SHUTDOWNED | DB_SHUTDOWNED_IN_RECOVERY))
}
