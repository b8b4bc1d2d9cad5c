//! Walking a started query's plan, without a guard.

use std::ffi::c_void;

use pgrx::pg_sys::PlanState;

pub type Visit = unsafe extern "C-unwind" fn(*mut PlanState, *mut c_void) -> bool;

unsafe extern "C-unwind" {
    /// Visits the node's children and subplans. It raises if the stack is too deep.
    #[cfg_attr(any(feature = "pg14", feature = "pg15"), link_name = "planstate_tree_walker")]
    #[cfg_attr(
        not(any(feature = "pg14", feature = "pg15")),
        link_name = "planstate_tree_walker_impl"
    )]
    pub fn walk_children(node: *mut PlanState, visit: Visit, argument: *mut c_void) -> bool;
}
