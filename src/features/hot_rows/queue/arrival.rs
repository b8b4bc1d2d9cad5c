//! Whether a backend that is about to lock a row queues for it first.
//!
//! A running newcomer is done with a tiny transaction before a sleeper is even awake, so strict
//! order would leave the row idle for a context switch each time. Order comes first only once a
//! turn is overdue.

use std::hash::{Hash, Hasher};

use pglockext_core::TransactionId;
use pglockext_turns::{QueueKey, QueueStatus};
use rustc_hash::FxHasher;

use super::pg::{ContendedRow, RowSighting, Standing, Upsert, transaction};
use super::wanted::UnseenRow;
use crate::pg::clock;
use crate::pg::process;
use crate::store::row_queues::{self, RelationHash};

/// How long newcomers may take a free row from under whoever has the turn, in microseconds: more
/// than that one may have to wait for a busy core.
const OVERTAKING_TIME: u64 = 10_000;
/// How long a newcomer waits on the processor for a running holder: about the cost of a sleep.
const SPIN_TIME: u64 = 30;

/// Each has queues of its own, or an UPDATE could be stuck behind a DELETE that waits for a foreign key's lock.
#[derive(Hash)]
enum Claim {
    WithKey,
    WithoutKey,
    Upsert,
}

/// The queue to join, and how the row stood. `None` to go ahead as with the setting off.
pub fn queue_for(row: &ContendedRow) -> Option<(QueueKey, RowSighting)> {
    let relation = RelationHash::new(process::database(), row.relid());
    let may_have_queue = relation.may_have_queue();
    if row.is_known_free() && !may_have_queue {
        return None;
    }
    let mut sighting = row.look();
    let key = match sighting.standing {
        Standing::HeldBy(_) => key_of(relation, row)?,
        Standing::Free if may_have_queue => key_of(relation, row)?,
        _ => return None,
    };
    if let Standing::HeldBy(holder) = sighting.standing
        && row_queues::status(key).is_none_or(|queue| !is_overdue(queue))
        && transaction::may_end_within(holder, SPIN_TIME)
    {
        sighting = row.look_again(sighting);
    }
    // Whoever has to sleep gets a place: in the lock manager it could lose every round.
    match sighting.standing {
        Standing::HeldBy(_) => true,
        Standing::Free => row_queues::status(key).is_some_and(is_overdue),
        Standing::Mine | Standing::Gone => false,
    }
    .then_some((key, sighting))
}

/// An upsert cannot see whether its row is held, so it joins only a queue that exists, and judges the row
/// by that queue's owner. The result is the row's holder, as far as the queue shows.
pub fn upsert_joins(upsert: &Upsert, key: QueueKey) -> Option<Option<TransactionId>> {
    // The key's bucket is seldom in the cache.
    RelationHash::new(process::database(), upsert.relid()).may_have_queue().then_some(())?;
    let queue = row_queues::status(key)?;
    let holder = UnseenRow::holder_in(queue);
    let is_soon_free = || holder.is_none_or(|xid| transaction::may_end_within(xid, SPIN_TIME));
    let goes_ahead =
        holder.is_some_and(transaction::is_own) || !is_overdue(queue) && is_soon_free();
    (!goes_ahead).then_some(holder)
}

pub fn key_of_upsert(upsert: &Upsert) -> Option<QueueKey> {
    let relation = RelationHash::new(process::database(), upsert.relid());
    key(relation, Claim::Upsert, |hasher| upsert.hash_key(hasher))
}

fn is_overdue(queue: QueueStatus) -> bool {
    clock::monotonic_micros().saturating_sub(queue.since) > OVERTAKING_TIME
}

fn key_of(relation: RelationHash, row: &ContendedRow) -> Option<QueueKey> {
    let claim = if row.excludes_key_sharers() { Claim::WithKey } else { Claim::WithoutKey };
    key(relation, claim, |hasher| row.hash_key(hasher))
}

fn key(
    relation: RelationHash,
    claim: Claim,
    feed: impl FnOnce(&mut FxHasher) -> Option<()>,
) -> Option<QueueKey> {
    let mut hasher = FxHasher::default();
    // These go first, since this hasher ignores leading zeros.
    (relation, claim).hash(&mut hasher);
    feed(&mut hasher)?;
    relation.key(hasher.finish())
}
