//! When a sleeping backend woke.
//!
//! The hook runs next at the backend's next lock event, which can be long after a grant in the middle
//! of execution. So whoever releases an awaited lock stamps the time, and the sampler notes when it
//! last saw the backend asleep and first saw it awake.

use std::sync::atomic::{AtomicI64, AtomicU32, Ordering::Relaxed};

use zerocopy::FromZeros;

use super::segment::Segment;
use crate::pg::clock::{self, Timestamp};
use crate::pg::process;

const STAMPS: usize = 1024;

#[derive(FromZeros)]
struct Stamp {
    hashcode: AtomicU32,
    released_at: AtomicI64,
}

#[derive(FromZeros)]
struct Sighting {
    asleep_at: AtomicI64,
    awake_at: AtomicI64,
}

static RELEASES: Segment<Stamp> = Segment::new(c"pglockext releases");
static SIGHTINGS: Segment<Sighting> = Segment::new(c"pglockext sightings");

pub fn request() {
    RELEASES.request(|| STAMPS);
    SIGHTINGS.request(process::max_backends);
}

/// Notes that the lock with this hash code, which has waiters, may be released now.
#[cold]
pub fn stamp_release(hashcode: u32) {
    if let Some(stamp) = RELEASES.items().get(hashcode as usize % STAMPS) {
        stamp.hashcode.store(hashcode, Relaxed);
        stamp.released_at.store(clock::now(), Relaxed);
    }
}

/// For the sampler. `at` is a time from before it looked.
pub fn saw_asleep(proc: usize, at: Timestamp) {
    SIGHTINGS.items().get(proc).inspect(|seen| seen.asleep_at.store(at, Relaxed));
}

/// For the sampler, once, when a backend that it saw asleep is not. `at` is from after it looked.
pub fn saw_awake(proc: usize, at: Timestamp) {
    SIGHTINGS.items().get(proc).inspect(|seen| seen.awake_at.store(at, Relaxed));
}

/// The best estimate of when backend `proc`, asleep since `start`, was granted its lock.
pub fn granted_at(proc: usize, hashcode: u32, start: Timestamp, now: Timestamp) -> Timestamp {
    let (mut earliest, mut latest) = (start, now);
    if let Some(seen) = SIGHTINGS.items().get(proc) {
        let (asleep, awake) = (seen.asleep_at.load(Relaxed), seen.awake_at.load(Relaxed));
        if asleep >= start {
            earliest = asleep;
            latest = if awake >= asleep { awake.min(now) } else { now };
        }
    }
    let stamp = RELEASES.items().get(hashcode as usize % STAMPS);
    let stamp = stamp.filter(|stamp| stamp.hashcode.load(Relaxed) == hashcode);
    let released = stamp.map(|stamp| stamp.released_at.load(Relaxed));
    released.filter(|at| (earliest..=latest).contains(at)).unwrap_or(latest)
}
