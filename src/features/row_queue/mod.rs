//! The row queue: those who want a contended row go to it one at a time, in order of arrival.
//!
//! Without it, every commit wakes all who wait for the row, and all but one go back to sleep.
//! With it, one of them has the *turn* and waits in the server's own code; the others sleep on
//! their latches.
//!
//! The queue only ever *delays* a backend, between finding a row and locking it, as the kernel's
//! scheduler might. It grants nothing and changes neither row nor snapshot, so every outcome is one
//! that the server could have had without it. What remains is to keep each delay finite, and short
//! when the row is stuck: see `wait`.
//!
//! Errors pass through all of this module, so nothing in it holds a destructor across a server call.

mod arrival;
pub mod pg;
mod turns;
mod wait;

use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

use pglockext_core::tag::LockTag;
use pglockext_turns::{Joined, Key};
use pgrx::{GucContext, GucFlags, GucRegistry};

use crate::capture::outside_wait;
use crate::features::row_queue::pg::{Row, Ticket, Watcher, setting};
use crate::pg::{clock, process};

pub use crate::store::row_queues::{Queued, queued};

/// The index of `pglockext.row_queue` among its choices.
static METHOD: AtomicI32 = AtomicI32::new(OFF);
const OFF: i32 = 0;
const KEY_LOCK: i32 = 1;

pub fn init() {
    setting::define_choice(
        c"pglockext.row_queue",
        c"Queues the transactions that want the same row, so that a commit wakes only one.",
        &[c"off", c"key_lock", c"chain"],
        &METHOD,
    );
    GucRegistry::define_int_guc(
        c"pglockext.row_queue_patience",
        c"Sets how long a row may keep one holder before its queue is dissolved.",
        c"Those who were queued then wait as usual. At most a twentieth of deadlock_timeout is used.",
        &wait::PATIENCE,
        1,
        i32::MAX,
        GucContext::Userset,
        GucFlags::UNIT_MS,
    );
    crate::store::row_queues::request();
}

#[inline]
pub fn enabled() -> bool {
    METHOD.load(Relaxed) != OFF
}

/// Makes a query queue for the contended rows that it locks.
pub struct RowQueue;

// SAFETY: the only destructor in this module is that of the table's lock, which is dropped before
// any call that can raise.
#[allow(unsafe_code)]
unsafe impl Watcher for RowQueue {
    fn before_lock(row: &Row) -> Option<Ticket> {
        let (key, sighting) = arrival::queue_for(row)?;
        let has_slept = turns::join(key, row) == Joined::Waiting;
        if has_slept {
            let (block, offset) = row.ctid();
            let tuple = LockTag::tuple(process::database(), row.relid(), block, offset);
            outside_wait::begin(tuple, clock::now());
            wait::for_turn(key, row, sighting);
            outside_wait::end();
        }
        Some(Ticket { id: key, has_slept })
    }

    fn after_lock(key: Key, locked: bool) {
        // This is all that the methods differ in: `key_lock` keeps the turn as long as the row.
        if !(locked && METHOD.load(Relaxed) == KEY_LOCK) {
            turns::leave(key);
        }
    }
}
