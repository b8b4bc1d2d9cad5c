//! The scans of a plan that take predicate locks on more than rows, whatever the limits are.

use std::ffi::c_void;

use pgrx::pg_sys::{self, NodeTag};

use super::plan_walk::walk_children;
use super::process::global;

#[derive(Clone, Copy)]
pub enum CoarseScan {
    /// An index-only scan locks the table's pages.
    Pages,
    Relation,
}

#[inline(always)]
pub fn is_serializable() -> bool {
    global!(XactIsoLevel) == pg_sys::XACT_SERIALIZABLE as i32
}

/// Calls `found` with the table of each. Frames are small, since a plan can be as deep as the stack allows.
///
/// # Safety
/// `query` has been started, and an error may jump over the caller.
pub unsafe fn of(query: *const pg_sys::QueryDesc, found: &dyn Fn(u32, CoarseScan)) {
    unsafe extern "C-unwind" fn visit(state: *mut pg_sys::PlanState, found: *mut c_void) -> bool {
        // SAFETY: the walker passes live nodes, whose tags say that they start with a `ScanState`,
        // and the context that it was given.
        unsafe {
            let scan = match (*state).type_ {
                NodeTag::T_IndexOnlyScanState => Some(CoarseScan::Pages),
                NodeTag::T_SeqScanState
                | NodeTag::T_SampleScanState
                | NodeTag::T_TidRangeScanState => Some(CoarseScan::Relation),
                _ => None,
            };
            if let Some(scan) = scan
                && let Some(table) =
                    (*state.cast::<pg_sys::ScanState>()).ss_currentRelation.as_ref()
            {
                (*found.cast::<&dyn Fn(u32, CoarseScan)>())(table.rd_id.to_u32(), scan);
            }
            walk_children(state, visit, found)
        }
    }
    // SAFETY: the caller's promise.
    unsafe { visit((*query).planstate, (&raw const found).cast_mut().cast()) };
}
