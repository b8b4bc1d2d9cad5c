//! When a sleeping backend woke.
//!
//! The hook runs next at the backend's next lock event, which can be long after a grant in the middle
//! of execution. So whoever releases an awaited lock stamps the time, and the sampler notes when it
//! last saw the backend asleep and first saw it awake.

use pglockext_lockfree::wakeup::{SleepSighting, Stamp};

use super::segment::Segment;
use crate::pg::clock::{self, Timestamp};
use crate::pg::process;

const STAMPS: usize = 1024;

static RELEASES: Segment<Stamp> = Segment::new(c"pglockext releases");
static SIGHTINGS: Segment<SleepSighting> = Segment::new(c"pglockext sightings");

pub fn request() {
    RELEASES.request(|| STAMPS);
    SIGHTINGS.request(process::max_backends);
}

/// Notes that the lock with this hash code, which has waiters, may be released now.
#[cold]
pub fn stamp_release(hashcode: u32) {
    stamp_of(hashcode).inspect(|stamp| stamp.set(hashcode, clock::now()));
}

/// For the sampler. `at` is a time from before it looked.
pub fn saw_asleep(proc: usize, at: Timestamp) {
    SIGHTINGS.items().get(proc).inspect(|seen| seen.saw_asleep(at));
}

/// For the sampler, once, when a backend that it saw asleep is not. `at` is from after it looked.
pub fn saw_awake(proc: usize, at: Timestamp) {
    SIGHTINGS.items().get(proc).inspect(|seen| seen.saw_awake(at));
}

/// The best estimate of when backend `proc`, asleep since `start`, was granted its lock.
pub fn granted_at(proc: usize, hashcode: u32, start: Timestamp, now: Timestamp) -> Timestamp {
    let released = stamp_of(hashcode).and_then(|stamp| stamp.get(hashcode));
    SIGHTINGS.items().get(proc).map_or(now, |seen| seen.granted_at(released, start, now))
}

fn stamp_of(hashcode: u32) -> Option<&'static Stamp> {
    RELEASES.items().get(hashcode as usize % STAMPS)
}
