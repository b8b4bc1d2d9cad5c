//! Counts on relations. One that the shared table does not know yet is queued for `naming`.

use pglockext_core::counters::{Path, Tally};

use super::attach::Backend;
use super::{locals, statement};
use crate::pg::process;
use crate::shmem::relations::{self, TABLE, TEMPORARY};
use crate::shmem::table::Handle;

/// Enough for one statement's first visit to every relation that the default table has room for.
/// Pages that are never used take no memory.
const QUEUE_LENGTH: usize = 65_536;
const KNOWN_TEMPORARIES: usize = 1024;

#[derive(Clone, Copy)]
pub struct Event {
    pub dbid: u32,
    pub relid: u32,
    pub tally: Tally,
    pub is_for_row: bool,
}

locals! {
    static QUEUE: [std::mem::MaybeUninit<Event>; QUEUE_LENGTH] = std::mem::MaybeUninit::uninit();
    static QUEUED: usize = 0;
    static TEMPORARIES: [u32; KNOWN_TEMPORARIES] = 0;
}

#[inline(always)]
pub fn count_grant(backend: Backend, dbid: u32, relid: u32, path: Path) {
    let entry = TABLE.find_at_home(relations::key(dbid, relid)).filter(Handle::is_described);
    match entry {
        Some(entry) => add_grant(backend, entry, path),
        None => count_grant_away_from_home(backend, dbid, relid, path),
    }
}

#[inline(never)]
fn count_grant_away_from_home(backend: Backend, dbid: u32, relid: u32, path: Path) {
    match TABLE.find(relations::key(dbid, relid)).filter(Handle::is_described) {
        Some(entry) => add_grant(backend, entry, path),
        None => count(
            backend,
            Event {
                dbid,
                relid,
                tally: Tally { path: Some(path), ..Tally::NOTHING },
                is_for_row: false,
            },
        ),
    }
}

#[inline(always)]
fn add_grant(backend: Backend, entry: Handle, path: Path) {
    if !TABLE.add_one(backend.slot, entry, path as usize) {
        statement::cache_is_full();
    }
}

pub fn count(backend: Backend, event: Event) {
    let relid = if is_temporary(event.dbid, event.relid) { TEMPORARY } else { event.relid };
    match TABLE.find(relations::key(event.dbid, relid)) {
        Some(entry) if entry.is_described() => add(backend, entry, &event),
        _ => enqueue(backend, event),
    }
}

pub fn add(backend: Backend, entry: Handle, event: &Event) {
    match event.tally.path {
        Some(path) => add_grant(backend, entry, path),
        None => TABLE.add_shared(entry, &event.tally.counters()),
    }
    if let Some(micros) = event.tally.wait.filter(|_| event.is_for_row) {
        TABLE.add_row_wait(entry, micros);
    }
}

pub fn enqueue(backend: Backend, event: Event) {
    match QUEUE.get(QUEUED.get()) {
        Some(place) => {
            place.set(std::mem::MaybeUninit::new(event));
            QUEUED.set(QUEUED.get() + 1);
            statement::defer_work();
        }
        None => backend.slot.dropped.add_own(1),
    }
}

pub fn queued() -> usize {
    QUEUED.get()
}

/// Empties the queue. `visit` may queue the event that it is given again, and no other.
#[allow(unsafe_code)]
pub fn drain(visit: impl FnMut(Event)) {
    let events = QUEUE.iter().take(QUEUED.take());
    // SAFETY: `enqueue` has written every place below `QUEUED`.
    events.map(|event| unsafe { event.get().assume_init() }).for_each(visit);
}

pub fn is_temporary(dbid: u32, relid: u32) -> bool {
    TEMPORARIES[relid as usize % KNOWN_TEMPORARIES].get() == relid && dbid == process::database()
}

pub fn remember_temporary(relid: u32) {
    TEMPORARIES[relid as usize % KNOWN_TEMPORARIES].set(relid);
}
