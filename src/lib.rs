//! Lock diagnostics for PostgreSQL. This file is start-up and wiring alone.
//!
//! Each module imports only from those before it: `pg`, `sql`, `store`, `lookup`, `archive`, `graph`,
//! `capture`, `sampler`, and then the features, of which none imports another. See docs/internals.

// Some of what the layers offer has no user but the load generators.
#![cfg_attr(not(feature = "load"), allow(dead_code))]

mod archive;
mod capture;
mod graph;
mod lookup;
mod pg;
mod sampler;
mod sql;
mod store;

/// Declares each folder of src/features, and calls its `init` when the library is preloaded.
macro_rules! features {
    ($($(#[$attribute:meta])* $name:ident,)*) => {
        mod features {
            $($(#[$attribute])* pub mod $name;)*

            pub fn init() {
                $($name::init();)*
            }
        }
    };
}

features! {
    live,
    stats,
    waits,
    history,
    timeline,
    story,
    failures,
    explain,
    migration,
    advice,
    why,
    hot_rows,
    lock_priority,
    blocking_timeout,
    malloc,
    #[cfg_attr(not(feature = "load"), path = "load/absent.rs")]
    load,
}

pgrx::pg_module_magic!();

#[allow(unsafe_code)]
#[pgrx::pg_guard]
pub extern "C-unwind" fn _PG_init() {
    features::explain::install_option();
    if pg::startup::is_preloading() {
        store::request();
        capture::install();
        sampler::register();
        archive::init();
        features::init();
        pg::startup::reserve_setting_prefix();
        store::segment::install();
    }
}
