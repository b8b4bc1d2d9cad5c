//! What early lock release must know of every backend, also of one that has never used it.

use super::{attach, locals, written};
use crate::pg::activity;
use crate::pg::protocol::MayRaise;
use crate::store::undurable;

locals! {
    /// The local ID of the latest transaction that asked for an advisory lock.
    static ADVISORY_IN: u32 = 0;
    static BESIDE_UNDURABLE: Option<fn(MayRaise)> = None;
}

/// Has `callback` called before the first commit of a process that finds another's not yet durable.
pub fn beside_undurable_commit(callback: fn(MayRaise)) {
    BESIDE_UNDURABLE.set(Some(callback));
}

#[inline(always)]
pub(super) fn committing(frame: MayRaise) {
    if undurable::any()
        && let Some(callback) = BESIDE_UNDURABLE.take()
    {
        callback(frame);
    }
}

/// Runs in a lock callback. Every request for an advisory lock must come by here.
#[inline(always)]
pub(super) fn requesting_advisory() {
    ADVISORY_IN.set(activity::own_local_xid());
}

/// Whether this transaction has, though it may have released it. `None` without the hook.
pub fn asked_for_advisory_lock() -> Option<bool> {
    attach::backend().map(|_| ADVISORY_IN.get() == activity::own_local_xid())
}

/// Whether this transaction wrote a catalog that it has unlocked since. `None` without the hook.
pub fn wrote_catalog() -> Option<bool> {
    attach::backend().map(|_| written::any())
}
