//! Puts the guards into the server's chains of hooks, and takes them out again.

use std::cell::Cell;

use pgrx::pg_sys;

use super::guards::{accessed, looked_up, utility};
use super::queries::{planned, planning, run, start};
use crate::pg::local::Local;
use crate::pg::process::global;

macro_rules! hooks {
    ($($previous:ident, $hook:ident: $type:ident = $ours:ident;)*) => {
        // The outer `Some` says that ours is in the chain.
        $(pub static $previous: Local<Cell<Option<pg_sys::$type>>> = Local::new(Cell::new(None));)*

        pub fn chain() {
            $(if $previous.get().is_none() {
                $previous.set(Some(global!($hook)));
                // SAFETY: a backend has one thread.
                unsafe { pg_sys::$hook = Some($ours) };
            })*
        }

        /// One that a library has chained onto meanwhile stays, and does nothing.
        pub fn unchain() {
            $(if global!($hook).is_some_and(|first| first as usize == $ours as *const () as usize) {
                // SAFETY: as in `chain`.
                unsafe { pg_sys::$hook = $previous.take().flatten() };
            })*
        }
    };
}

hooks! {
    ACCESS, object_access_hook: object_access_hook_type = accessed;
    LOOKUP, needs_fmgr_hook: needs_fmgr_hook_type = looked_up;
    INFO, get_relation_info_hook: get_relation_info_hook_type = planning;
    PATHS, set_rel_pathlist_hook: set_rel_pathlist_hook_type = planned;
    START, ExecutorStart_hook: ExecutorStart_hook_type = start;
    RUN, ExecutorRun_hook: ExecutorRun_hook_type = run;
    UTILITY, ProcessUtility_hook: ProcessUtility_hook_type = utility;
}
