//! Publishes a serializable transaction's coarse scans, whose predicate locks look like promoted ones.

use pgrx::pg_sys;

use super::attach;
use crate::pg::{activity, coarse_scans, lifecycle};

/// # Safety
/// `query` has been started, and no frame up to the server holds a destructor.
#[cold]
#[allow(unsafe_code)]
pub unsafe fn started(query: *const pg_sys::QueryDesc) {
    let Some(scans) = attach::backend().map(|backend| &backend.slot.scans) else { return };
    scans.begin(activity::own_local_xid());
    // SAFETY: the caller's promises.
    unsafe {
        lifecycle::guarded(|| coarse_scans::of(query, &mut |relid, scan| scans.add(relid, scan)))
    };
}
