//! Counts on relations. One that the shared table does not know yet is queued for `naming`.

use pglockext_core::Oid;
use pglockext_core::counters::{Failure, Path, Tally};
use pglockext_core::tag::LockMode;
use pglockext_lockfree::cache::CacheCell;

use super::attach::Backend;
use super::{locals, statement, transaction, witness};
use crate::pg::{activity, process};
use crate::store::relations::{self, TABLE, TEMPORARY};
use crate::store::table::TableEntry;

/// Enough for one statement's first visit to every relation that the default table has room for.
/// Pages that are never used take no memory.
const QUEUE_LENGTH: usize = 65_536;
const KNOWN_TEMPORARIES: usize = 1024;
const KNOWN_TRANSIENTS: usize = 4096;
const SHORTCUTS: usize = 1024;
const KNOWN_NEW: usize = 16_384;

#[derive(Clone, Copy)]
pub struct RelationEvent {
    pub dbid: Oid,
    pub relid: Oid,
    pub tally: Tally,
    pub is_for_row: bool,
    /// The mode, if the request was for the relation in one that DDL uses.
    pub ddl_mode: Option<LockMode>,
}

/// Where the grants on a relation of this database are counted, for as long as `entry` is current.
#[derive(Clone, Copy)]
struct Shortcut {
    relid: Oid,
    entry: TableEntry,
    cell: &'static CacheCell,
}

locals! {
    static SHORTCUT: [Option<Shortcut>; SHORTCUTS] = None;
    static QUEUE: [std::mem::MaybeUninit<RelationEvent>; QUEUE_LENGTH] = std::mem::MaybeUninit::uninit();
    static QUEUED: usize = 0;
    static TEMPORARIES: [u32; KNOWN_TEMPORARIES] = 0;
    /// The relations that this transaction has made to rewrite a table, each with that table.
    static TRANSIENTS: [(u32, u32); KNOWN_TRANSIENTS] = (0, 0);
    static HAS_TRANSIENTS: bool = false;
    /// Relations that this backend has made, each with the local ID of the transaction.
    static NEW: [(u32, u32); KNOWN_NEW] = (0, 0);
}

/// [`count_grant`] for a relation of this database that has a shortcut. False if it did nothing.
#[inline(always)]
pub fn try_count(relid: Oid, path: Path) -> bool {
    let Some(it) = SHORTCUT[relid as usize % SHORTCUTS].get() else { return false };
    let is_counted =
        it.relid == relid && it.entry.is_current() && it.cell.try_add_one(path as usize);
    if is_counted {
        witness::granted(it.entry, path);
    }
    is_counted
}

/// [`count_grant`] for a relation of this database, which gets a shortcut if it can.
#[inline(always)]
pub fn count_and_remember(backend: Backend, relid: Oid, path: Path) {
    let dbid = process::database();
    let Some(entry) = find(dbid, relid) else { return count_grant(backend, dbid, relid, path) };
    if let Some(cell) = backend.slot.relations.cells().cell_for(entry) {
        SHORTCUT[relid as usize % SHORTCUTS].set(Some(Shortcut { relid, entry, cell }));
    }
    add_grant(backend, entry, path);
}

/// Empties this backend's cache, whose cells then go to other relations.
pub fn fold(backend: Backend) {
    TABLE.fold(backend.slot);
    SHORTCUT.iter().for_each(|shortcut| shortcut.set(None));
}

#[inline(always)]
fn find(dbid: Oid, relid: Oid) -> Option<TableEntry> {
    let key = relations::key(dbid, relid);
    TABLE.find_at_home(key).or_else(|| TABLE.find(key)).filter(TableEntry::is_described)
}

#[inline(never)]
pub fn count_grant(backend: Backend, dbid: Oid, relid: Oid, path: Path) {
    match find(dbid, relid) {
        Some(entry) => add_grant(backend, entry, path),
        None => count(
            backend,
            RelationEvent {
                dbid,
                relid,
                tally: Tally { path: Some(path), ..Tally::NOTHING },
                is_for_row: false,
                ddl_mode: None,
            },
        ),
    }
}

#[inline(always)]
fn add_grant(backend: Backend, entry: TableEntry, path: Path) {
    witness::granted(entry, path);
    if !TABLE.add_one(backend.slot, entry, path as usize) {
        statement::cache_is_full();
    }
}

pub fn count(backend: Backend, event: RelationEvent) {
    match TABLE.find(relations::key(event.dbid, counted_as(event.dbid, event.relid))) {
        Some(entry) if entry.is_described() => add(backend, entry, &event),
        _ => enqueue(backend, event),
    }
}

pub fn add(backend: Backend, entry: TableEntry, event: &RelationEvent) {
    match event.tally.path {
        Some(path) => add_grant(backend, entry, path),
        None => TABLE.add_shared(entry, &event.tally.counters()),
    }
    if let Some(micros) = event.tally.wait.filter(|_| event.is_for_row) {
        TABLE.add_row_wait(entry, micros);
        witness::waited_for_row(entry);
    }
    if let (Some(mode), Some(Failure::Timeout)) = (event.ddl_mode, event.tally.failure) {
        witness::ddl_timed_out(entry, mode);
    }
}

pub fn enqueue(backend: Backend, event: RelationEvent) {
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
pub fn drain(visit: impl FnMut(RelationEvent)) {
    let events = QUEUE.iter().take(QUEUED.take());
    // SAFETY: `enqueue` has written every place below `QUEUED`.
    events.map(|event| unsafe { event.get().assume_init() }).for_each(visit);
}

/// The relation itself, [`TEMPORARY`], or the table that it was made to rewrite.
pub fn counted_as(dbid: Oid, relid: Oid) -> Oid {
    match TRANSIENTS[relid as usize % KNOWN_TRANSIENTS].get() {
        _ if dbid != process::database() => relid,
        _ if TEMPORARIES[relid as usize % KNOWN_TEMPORARIES].get() == relid => TEMPORARY,
        (transient, table) if transient == relid => table,
        _ => relid,
    }
}

pub fn remember_transient(relid: Oid, table: Oid) {
    TRANSIENTS[relid as usize % KNOWN_TRANSIENTS].set((relid, table));
    HAS_TRANSIENTS.set(true);
    transaction::end_in_full();
}

/// A transient TOAST table can go on as the real one.
pub fn forget_transients() {
    if HAS_TRANSIENTS.take() {
        TRANSIENTS.iter().filter(|it| it.get().0 != 0).for_each(|it| it.set((0, 0)));
    }
}

pub fn remember_temporary(relid: Oid) {
    TEMPORARIES[relid as usize % KNOWN_TEMPORARIES].set(relid);
}

pub fn remember_new(relid: Oid) {
    NEW[relid as usize % KNOWN_NEW].set((relid, activity::own_local_xid()));
}

/// Whether no other session can use a relation: it is temporary, or this transaction has made it.
/// Where that has been forgotten, the answer is no.
pub fn is_private(dbid: Oid, relid: Oid) -> bool {
    let is_new = NEW[relid as usize % KNOWN_NEW].get() == (relid, activity::own_local_xid());
    dbid == process::database() && (is_new || counted_as(dbid, relid) == TEMPORARY)
}
