//! Who last let go of a lock that others waited for.
//!
//! On a saturated machine a wait can be long and still meet no sample: the sampler is late, or the
//! waiter was woken at once and then waited for a processor. Its row can still name who woke it.

use pglockext_core::tag::{LockMode, LockTag};
use pglockext_lockfree::release::LastRelease;

use crate::pg::clock::{self, Timestamp};
use crate::pg::process;
use crate::store::segment::Segment;

const PLACES: usize = 4096;

static RELEASES: Segment<LastRelease> = Segment::new(c"pglockext wait enders");

pub fn request() {
    RELEASES.request(|| PLACES);
}

/// Safe in lock callbacks.
pub fn note(tag: LockTag, mode: LockMode) {
    LastRelease::of(RELEASES.items(), tag)
        .inspect(|release| release.note(tag, mode, process::pid(), clock::now()));
}

/// The pid that ended a wait for `wanted` which began at `start`. Safe in lock callbacks.
pub fn ender(tag: LockTag, wanted: LockMode, start: Timestamp) -> Option<i32> {
    LastRelease::of(RELEASES.items(), tag)?.ender(tag, wanted, start)
}
