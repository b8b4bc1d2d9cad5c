//! Whether a backend that is about to lock a row queues for it first.

use std::hash::{DefaultHasher, Hash, Hasher};

use pglockext_turns::{Key, overtaking};

use super::table::{self, Relation};
use crate::pg::process;
use crate::pg::row_locking::{Row, Sighting, Standing, sleep, transaction};

/// In microseconds: about what it costs to sleep and be woken.
const SPIN_TIME: u64 = 30;

/// The queue to join, and how the row stood. `None` to go ahead as with the setting off.
pub fn queue_for(row: &Row) -> Option<(Key, Sighting)> {
    let relation = Relation::new(process::database(), row.relid());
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
        && overtaking::is_worth_spinning(table::status(key), sleep::now())
        && transaction::may_end_within(holder, SPIN_TIME)
    {
        sighting = row.look_again(sighting);
    }
    let must_queue = match sighting.standing {
        Standing::HeldBy(_) => overtaking::must_queue_for_held_row,
        Standing::Free => overtaking::must_queue_for_free_row,
        Standing::Mine | Standing::Gone => return None,
    };
    must_queue(table::status(key), sleep::now()).then_some((key, sighting))
}

fn key_of(relation: Relation, row: &Row) -> Option<Key> {
    let mut hasher = DefaultHasher::new();
    row.hash_primary_key(&mut hasher)?;
    // Two queues, or an UPDATE could be stuck behind a DELETE that waits for a foreign key's lock.
    (relation, row.excludes_key_sharers()).hash(&mut hasher);
    relation.key(hasher.finish())
}
