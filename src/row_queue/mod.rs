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

mod table;
mod turns;
mod wait;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

use pglockext_core::tag::LockTag;
use pglockext_turns::{Joined, Key};
use pgrx::{GucContext, GucFlags, GucRegistry};

use crate::hook::outside_wait;
use crate::pg::row_locking::{Row, Standing, Ticket, Watcher, setting, sleep};
use crate::pg::{clock, process};

pub use table::{Queued, queued};

/// The index of `pglockext.row_queue` among its choices.
static METHOD: AtomicI32 = AtomicI32::new(OFF);
const OFF: i32 = 0;
const KEY_LOCK: i32 = 1;

/// How long newcomers may take a free row from under whoever has the turn, in microseconds.
///
/// A running newcomer is done before a sleeper is even awake, so strict order would leave the row
/// idle for a context switch each time. After this long, order comes first.
const OVERTAKING_TIME: u64 = 2_000;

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
    table::request();
}

#[inline]
pub fn enabled() -> bool {
    METHOD.load(Relaxed) != OFF
}

/// Makes a query queue for the contended rows that it locks.
pub struct RowQueue;

impl Watcher for RowQueue {
    fn before_lock(row: &Row) -> Option<Ticket> {
        let relation = table::Relation::new(process::database(), row.relid());
        let may_have_queue = relation.may_have_queue();
        if row.is_known_free() && !may_have_queue {
            return None;
        }
        let sighting = row.look();
        let key = match sighting.standing {
            Standing::HeldBy(_) => key_of(relation, row)?,
            Standing::Free if may_have_queue => {
                key_of(relation, row).filter(|&key| is_overdue(key))?
            }
            _ => return None,
        };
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

fn key_of(relation: table::Relation, row: &Row) -> Option<Key> {
    let mut hasher = DefaultHasher::new();
    row.hash_primary_key(&mut hasher)?;
    // Two queues, or an UPDATE could be stuck behind a DELETE that waits for a foreign key's lock.
    (relation, row.excludes_key_sharers()).hash(&mut hasher);
    relation.key(hasher.finish())
}

fn is_overdue(key: Key) -> bool {
    table::status(key)
        .is_some_and(|queue| sleep::now().saturating_sub(queue.since) > OVERTAKING_TIME)
}
