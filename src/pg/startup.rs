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
