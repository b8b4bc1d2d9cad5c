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
mod pg;
mod setting;
mod turns;
mod wait;

use pglockext_core::tag::LockTag;
use pglockext_turns::{Joined, QueueKey};

use crate::capture::outside_wait;
use crate::pg::{clock, process};
use crate::store::row_queues;
use pg::{ContendedRow, Ticket, Watcher};
use setting::Method;

pub fn init() {
    setting::define();
    row_queues::request();
}

/// Makes a query queue for the contended rows that it locks.
pub struct RowQueue;

// SAFETY: the only destructor in this module is that of the table's lock, which is dropped before
// any call that can raise.
#[allow(unsafe_code)]
unsafe impl Watcher for RowQueue {
    fn before_lock(row: &ContendedRow) -> Option<Ticket> {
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

    fn after_lock(key: QueueKey, locked: bool) {
        // This is all that the methods differ in: `key_lock` keeps the turn as long as the row.
        if !(locked && setting::is(Method::KeyLock)) {
            turns::leave(key);
        }
    }
}
