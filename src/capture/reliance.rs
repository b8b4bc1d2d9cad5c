//! What early lock release must know of every backend, also of one that has never used it.

use pglockext_core::Oid;

use super::{attach, locals, written};
use crate::pg::activity;
use crate::pg::protocol::MayRaise;
use crate::store::undurable;

locals! {
    /// The local ID of the latest transaction that asked for an advisory lock.
    static ADVISORY_IN: u32 = 0;
    static BESIDE_UNDURABLE: Option<fn(MayRaise, bool)> = None;
}

/// Has `callback` called before the first commit or prepare of a process that finds another's commit
/// not yet durable. Its flag says that it is a prepare.
pub fn beside_undurable_commit(callback: fn(MayRaise, bool)) {
    BESIDE_UNDURABLE.set(Some(callback));
}

#[inline(always)]
pub(super) fn finishing(frame: MayRaise, is_prepare: bool) {
    if undurable::any()
        && let Some(callback) = BESIDE_UNDURABLE.get()
    {
        callback(frame, is_prepare);
        BESIDE_UNDURABLE.set(None);
    }
}

/// Runs in a lock callback. Every request for an advisory lock that is not yet held must come by here.
#[inline(always)]
pub(super) fn requesting_advisory() {
    ADVISORY_IN.set(activity::own_local_xid());
}

/// Whether this transaction has, though it may have released it. `None` without the hook.
pub fn asked_for_advisory_lock() -> Option<bool> {
    attach::backend().map(|_| ADVISORY_IN.get() == activity::own_local_xid())
}

/// Those that this transaction has unlocked since. `None` without the hook.
pub fn catalogs_opened_to_write() -> Option<impl Iterator<Item = Oid>> {
    attach::backend().map(|_| written::all())
}
