//! Counts a request that gave up at once, and later notes whether its statement found other work.
//! That tells a queue which skips from one which has stopped.

use pglockext_core::RelationKey;
use pglockext_core::counters::Path;
use pglockext_core::tag::{LockMode, LockTag, LockType};

use super::attach::Backend;
use super::{locals, skipped_rows, statement};
use crate::pg::{clock, process};
use crate::store::refusals::{self, RefusalPlace, RefusedLock};

const ROOM: usize = 256;

locals! {
    /// What has refused this statement, whether that is an advisory key, and [`gains`] at the time.
    static MET: [Option<(RefusalPlace, bool, u64)>; ROOM] = None;
    static COUNT: usize = 0;
}

/// Runs in a lock callback.
#[cold]
pub fn note(backend: Backend, tag: LockTag, mode: LockMode, relation: Option<RelationKey>) {
    if tag.is(LockType::Relation) {
        super::errors::relation_refused(tag, mode);
    }
    // Autovacuum gives way all the time.
    if !process::serves_statements() {
        return;
    }
    let lock = RefusedLock { tag, mode, place: relation.unwrap_or((process::database(), 0)) };
    let row = skipped_rows::row().filter(|_| tag.is(LockType::Transaction));
    if let (Some(place), Some(free)) = (refusals::count(lock, row), MET.get(COUNT.get())) {
        let is_key = tag.is(LockType::Advisory);
        free.set(Some((place, is_key, gains(backend, is_key))));
        COUNT.set(COUNT.get() + 1);
        statement::defer_work();
    }
}

/// Grows when the backend gets an advisory key, or the XID that comes with its first row lock.
fn gains(backend: Backend, of_keys: bool) -> u64 {
    let kind = if of_keys { LockType::Advisory } else { LockType::Transaction };
    let cell = backend.slot.locks.cell(kind as u8, LockMode::Exclusive as u8);
    cell.map_or(0, |cell| cell.counters.grants[Path::Ineligible as usize].get())
}

/// Runs after `statement::defer_work`.
pub fn follow_up(backend: Backend) {
    for (place, is_key, before) in MET.iter().take(COUNT.take()).filter_map(|it| it.get()) {
        if gains(backend, is_key) > before {
            place.served(clock::now());
        }
    }
}
