//! Publishes this backend's [`Milestones`](crate::store::milestones::Milestones).

use std::sync::atomic::Ordering::Relaxed;

use pglockext_core::Oid;

use super::attach::{self, Backend};
use super::locals;
use crate::pg::activity;
use crate::pg::clock::{self, Timestamp};

locals! {
    static MAINTAINING_SINCE: Timestamp = 0;
}

#[inline(always)]
pub fn committing() {
    if let Some(backend) = attach::backend() {
        backend.slot.milestones.committing.store(activity::own_local_xid(), Relaxed);
    }
}

/// Runs in a lock callback, at a request for a relation in ShareUpdateExclusive mode.
#[cold]
pub fn maintaining(backend: Backend, relid: Oid) {
    let milestones = &backend.slot.milestones;
    let [first, second] = &milestones.maintained;
    if MAINTAINING_SINCE.replace(clock::message_start()) != clock::message_start() {
        second.store(0, Relaxed);
        first.store(relid, Relaxed);
        milestones.maintained_in.store(activity::own_local_xid(), Relaxed);
    } else if second.load(Relaxed) == 0 && first.load(Relaxed) != relid {
        second.store(relid, Relaxed);
    }
}
