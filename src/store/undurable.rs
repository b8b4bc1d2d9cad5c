//! How many commits may be visible and not yet durable, because they release their locks early.
//!
//! The server has no hook between writing a commit record and making it visible, so its position
//! cannot be published in time. A commit is counted instead, from before the record until it is durable.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use zerocopy::FromZeros;

use super::segment::SharedCell;

/// What a commit waits for. Each level includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Durability {
    LocalFlush,
    RemoteWrite,
    RemoteFlush,
}

/// A server has fewer than 2^18 processes.
const BITS_PER_LEVEL: u32 = 20;

/// A count for each level, the highest in the highest bits.
#[derive(FromZeros)]
#[repr(align(128))]
struct Counts(AtomicU64);

static COUNTS: SharedCell<Counts> = SharedCell::new(c"pglockext undurable commits");

pub fn request() {
    COUNTS.request();
}

impl Durability {
    fn unit(self) -> u64 {
        1 << (self as u32 * BITS_PER_LEVEL)
    }
}

pub fn add(level: Durability) {
    COUNTS.get().inspect(|counts| _ = counts.0.fetch_add(level.unit(), SeqCst));
}

pub fn remove(level: Durability) {
    COUNTS.get().inspect(|counts| _ = counts.0.fetch_sub(level.unit(), SeqCst));
}

#[inline(always)]
fn counts() -> u64 {
    COUNTS.get().map_or(0, |counts| counts.0.load(SeqCst))
}

#[inline(always)]
pub fn any() -> bool {
    counts() != 0
}

/// The most that any of them still waits for.
pub fn highest() -> Option<Durability> {
    use Durability::*;
    let counts = counts();
    [RemoteFlush, RemoteWrite, LocalFlush].into_iter().find(|level| counts >= level.unit())
}
