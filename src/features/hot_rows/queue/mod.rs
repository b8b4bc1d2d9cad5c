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
mod turns;
mod wait;
mod wanted;

use std::sync::Once;

use pglockext_core::Oid;
use pglockext_core::tag::LockTag;
use pglockext_turns::{Joined, QueueKey};

use super::settings::{self, Method};
use crate::capture::outside_wait;
use crate::pg::protocol::MayRaise;
use crate::pg::{clock, process, query_hooks};
use crate::store::row_queues;
use pg::{ContendedRow, MaySleep, Ticket, Upsert, Watcher};
use wanted::{UnseenRow, Wanted};

pub fn init() {
    row_queues::request();
}

pub fn watch_queries() {
    static REGISTERED: Once = Once::new();
    REGISTERED.call_once(|| query_hooks::after_start(started));
}

/// # Safety
/// `query` has just been started.
#[allow(unsafe_code)]
unsafe fn started(query: *mut pgrx::pg_sys::QueryDesc, _frame: MayRaise) {
    if settings::method() != Method::Off {
        // SAFETY: the caller's promise.
        unsafe { pg::watch::<RowQueue>(query) };
    }
}

/// Makes a query queue for the contended rows that it locks.
pub struct RowQueue;

// SAFETY: the only destructor in this module is that of the table's lock, which is dropped before
// any call that can raise.
#[allow(unsafe_code)]
unsafe impl Watcher for RowQueue {
    fn before_lock(frame: MaySleep, row: &ContendedRow) -> Option<Ticket> {
        let (key, sighting) = arrival::queue_for(row)?;
        let (block, offset) = row.ctid();
        let tuple = LockTag::tuple(process::database(), row.relid(), block, offset);
        Some(Ticket { id: key, has_slept: take_turn(frame, key, tuple, row, sighting) })
    }

    fn after_lock(key: QueueKey, locked: bool) {
        // This is all that the methods differ in: `key_lock` keeps the turn as long as the row.
        if !(locked && settings::method() == Method::KeyLock) {
            turns::leave(key);
        }
    }

    /// An upsert keeps its turn under either method: without an owner there is no queue to find.
    fn before_upsert(frame: MaySleep, upsert: &Upsert) -> Option<QueueKey> {
        let key = arrival::key_of_upsert(upsert)?;
        if let Some(holder) = arrival::upsert_joins(upsert, key) {
            take_turn(frame, key, some_row_of(upsert.relid()), &UnseenRow, holder);
        }
        Some(key)
    }

    fn after_contended_upsert(key: QueueKey, relid: Oid) {
        if row_queues::status(key).is_none()
            && turns::join(key, some_row_of(relid)) == Joined::Waiting
        {
            turns::leave(key);
        }
    }
}

fn some_row_of(relid: Oid) -> LockTag {
    LockTag::tuple(process::database(), relid, 0, 0)
}

/// True if it had to sleep.
fn take_turn<R: Wanted>(
    frame: MaySleep,
    key: QueueKey,
    tuple: LockTag,
    row: &R,
    sighting: R::Sighting,
) -> bool {
    let must_sleep = turns::join(key, tuple) == Joined::Waiting;
    if must_sleep {
        outside_wait::begin(tuple, clock::now());
        wait::for_turn(frame, key, row, sighting);
        outside_wait::end();
    }
    must_sleep
}
