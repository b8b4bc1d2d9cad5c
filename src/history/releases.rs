//! Who last let go of a lock that others waited for.
//!
//! On a saturated machine a wait can be long and still meet no sample: the sampler is late, or the
//! waiter was woken at once and then waited for a processor. Its row can still name who woke it.

use std::sync::atomic::{AtomicI64, AtomicU64, Ordering::Relaxed};

use pglockext_core::tag::{LockMode, LockTag};
use zerocopy::FromZeros;

use crate::pg::clock::{self, Timestamp};
use crate::pg::process;
use crate::shmem::segment::Segment;

const PLACES: usize = 4096;
const MODE_BITS: u32 = 0xF;

#[derive(FromZeros)]
struct Release {
    /// The pid, and below it the tag's hash with the mode in its lowest bits.
    what: AtomicU64,
    at: AtomicI64,
}

static RELEASES: Segment<Release> = Segment::new(c"pglockext wait enders");

pub fn request() {
    RELEASES.request(|| PLACES);
}

fn place(tag: LockTag) -> Option<(&'static Release, u32)> {
    let hash = tag.hash_with(0);
    Some((RELEASES.items().get(hash as usize % PLACES)?, hash & !MODE_BITS))
}

/// Safe in lock callbacks.
pub fn note(tag: LockTag, mode: LockMode) {
    if let Some((release, hash)) = place(tag) {
        let pid = u64::from(process::pid().unsigned_abs());
        release.what.store(pid << 32 | u64::from(hash | mode as u32), Relaxed);
        release.at.store(clock::now(), Relaxed);
    }
}

/// The pid that ended a wait for `wanted` which began at `start`. Safe in lock callbacks.
pub fn ender(tag: LockTag, wanted: LockMode, start: Timestamp) -> Option<i32> {
    let (release, hash) = place(tag)?;
    let what = release.what.load(Relaxed);
    let held = LockMode::from_raw((what as u32 & MODE_BITS) as i32)?;
    let fits = what as u32 & !MODE_BITS == hash && wanted.conflicts_with(held);
    Some((what >> 32) as i32).filter(|_| fits && release.at.load(Relaxed) >= start)
}
