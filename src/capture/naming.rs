//! Publishes the names of relations and databases. `renames` keeps them true.
//!
//! This reads the catalog and takes our locks, so it runs only from statement hooks and transaction
//! callbacks, and only when something is new.

use std::cell::RefCell;
use std::sync::atomic::Ordering::Relaxed;

use pglockext_core::Oid;
use pglockext_core::counters::Tally;
use pglockext_core::saved::{RelationIdentity, Text};
use pglockext_core::tag::{FIRST_USER_OID, LockType};

use super::attach::Backend;
use super::relations::{self as queue, RelationEvent};
use super::statement::{self, records};
use super::{Local, locals, request};
use crate::pg::catalog::{self, Catalogs, NewRelation};
use crate::pg::protocol::MayRaise;
use crate::pg::{activity, lifecycle, memory, process, text};
use crate::store::databases;
use crate::store::relations::{self, TABLE, TEMPORARY};
use crate::store::table::TableEntry;

const PG_CLASS: Oid = 1259;
const PG_NAMESPACE: Oid = 2615;

locals! {
    static IS_INTRODUCED: bool = true;
    /// How many events the last pass left in the queue.
    static LEFT_QUEUED: usize = 0;
    static DOUBTS_NAMES: bool = false;
    /// The local ID of the transaction that asked for `RECHECKS`.
    static RECHECKS_FROM: u32 = 0;
}

static RECHECKS: Local<RefCell<Vec<u32>>> = Local::new(RefCell::new(Vec::new()));

pub fn introduce_soon() {
    IS_INTRODUCED.set(false);
    statement::defer_work();
}

/// Does what the lock callbacks left. Relations that cannot be named yet stay queued, unless `is_final`.
pub fn catch_up(backend: Backend, is_final: bool) {
    if !IS_INTRODUCED.get() && process::in_live_transaction() {
        IS_INTRODUCED.set(introduce());
    }
    // Passes over a queue that cannot shrink must not add up to a quadratic cost.
    if queue::queued() > if is_final { 0 } else { 2 * LEFT_QUEUED.get() } {
        let mut catalogs = LazyCatalogs::default();
        let mut has_room = true;
        queue::drain(|event| place(backend, event, &mut catalogs, &mut has_room, is_final));
        LEFT_QUEUED.set(queue::queued());
    }
    if process::in_live_transaction() {
        if DOUBTS_NAMES.take() {
            check_own_names(backend);
        }
        if RECHECKS_FROM.get() != activity::own_local_xid() {
            let mut catalogs = LazyCatalogs::default();
            for relid in RECHECKS.take() {
                catalogs.get().and_then(|catalogs| publish(catalogs, process::database(), relid));
            }
        }
    }
    if queue::queued() > 0 || !IS_INTRODUCED.get() || !RECHECKS.borrow().is_empty() {
        statement::defer_work();
    }
}

#[allow(unsafe_code)]
fn introduce() -> bool {
    // SAFETY: deferred work runs in statement hooks and transaction callbacks alone.
    unsafe { lifecycle::stop_watching_resources() };
    let dbid = process::database();
    if databases::name(dbid).is_none() {
        publish_database(dbid);
    }
    request::find_row_wait_callback()
}

pub(super) fn publish_database(dbid: Oid) {
    if let Some(name) = Catalogs::try_open(catalog::DATABASES).and_then(|open| open.database(dbid))
    {
        databases::publish(dbid, &local_text(name));
    }
}

#[derive(Default)]
pub(super) struct LazyCatalogs(Option<Option<Catalogs>>);

impl LazyCatalogs {
    pub fn get(&mut self) -> Option<&Catalogs> {
        self.0.get_or_insert_with(|| Catalogs::try_open(catalog::RELATION_LINEAGE)).as_ref()
    }
}

fn place(
    backend: Backend,
    event: RelationEvent,
    catalogs: &mut LazyCatalogs,
    has_room: &mut bool,
    is_final: bool,
) {
    let (dbid, relid) = (event.dbid, queue::counted_as(event.dbid, event.relid));
    let event = RelationEvent { relid, ..event };
    let known = TABLE.find(relations::key(dbid, relid));
    if let Some(entry) = known.filter(TableEntry::is_described) {
        return queue::add(backend, entry, &event);
    }
    // Only a relation that met a conflict gets into a crowded table.
    if known.is_none() && event.tally.path.is_some() {
        *has_room = *has_room && !TABLE.is_crowded();
        if !*has_room {
            return backend.slot.dropped.add_own(1);
        }
    }
    let is_visible = dbid == 0 || dbid == process::database();
    let named = if relid == TEMPORARY {
        publish_temporary()
    } else {
        is_visible.then(|| publish(catalogs.get()?, dbid, relid)).flatten()
    };
    if named.is_none() && !is_final {
        return queue::enqueue(backend, event);
    }
    if named.is_none() && is_visible && !process::in_live_transaction() {
        // The statement has failed. It is counted now, and named by the next.
        queue::enqueue(backend, RelationEvent { tally: Tally::NOTHING, ..event });
    }
    match named.or(known).or_else(|| TABLE.edit().ok()?.enter(relations::key(dbid, relid))) {
        Some(entry) => queue::add(backend, entry, &event),
        None => backend.slot.dropped.add_own(1),
    }
}

fn local_text(bytes: Vec<u8>) -> Text {
    Text { bytes, encoding: text::server_encoding() }
}

/// Publishes a relation as the catalog has it, and its root if that is new. Returns the entry that counts it.
pub(super) fn publish(catalogs: &Catalogs, dbid: Oid, relid: Oid) -> Option<TableEntry> {
    let facts = catalogs.relation(relid)?;
    if facts.is_temporary {
        queue::remember_temporary(relid);
        return publish_temporary();
    }
    let root = catalogs.root(relid);
    if root != relid && !is_published(dbid, root) {
        publish(catalogs, dbid, root);
    }
    let (schema, name) = (local_text(facts.schema), local_text(facts.name));
    store(
        dbid,
        relid,
        &RelationIdentity { namespace: facts.namespace, root, kind: facts.kind, schema, name },
    )
}

pub(super) fn is_published(dbid: Oid, relid: Oid) -> bool {
    TABLE.find(relations::key(dbid, relid)).is_some_and(|entry| entry.is_described())
}

fn publish_temporary() -> Option<TableEntry> {
    let dbid = process::database();
    TABLE.find(relations::key(dbid, TEMPORARY)).filter(TableEntry::is_described).or_else(|| {
        let (schema, name) = (local_text(b"pg_temp".to_vec()), local_text(b"*".to_vec()));
        store(
            dbid,
            TEMPORARY,
            &RelationIdentity { namespace: 0, root: TEMPORARY, kind: 0, schema, name },
        )
    })
}

fn store(dbid: Oid, relid: Oid, identity: &RelationIdentity) -> Option<TableEntry> {
    if relations::identity(dbid, relid).as_ref() == Some(identity) {
        return TABLE.find(relations::key(dbid, relid));
    }
    let mut editor = TABLE.edit().ok()?;
    let entry = editor.enter(relations::key(dbid, relid))?;
    relations::set_identity(&mut editor, entry, identity);
    Some(entry)
}

/// So that its counts find their row even if it never becomes visible.
pub fn created(relid: Oid, relation: &NewRelation) {
    let dbid = process::database();
    queue::remember_new(relid);
    let of_transient = relation.toast_owner.map(|owner| (owner, queue::counted_as(dbid, owner)));
    let rewritten = of_transient.filter(|(owner, table)| owner != table).map(|(_, table)| table);
    if relation.is_temporary {
        queue::remember_temporary(relid);
    } else if let Some(table) = rewritten.or(relation.rewrites) {
        queue::remember_transient(relid, table);
    }
}

/// The last chance to read this relation's name.
pub(super) fn publish_before_drop(frame: MayRaise, relid: Oid) {
    let dbid = process::database();
    if is_published(dbid, relid) {
        return;
    }
    request::settle();
    frame.guarded(|| {
        let catalogs = Catalogs::try_open(catalog::RELATION_LINEAGE)?;
        (!TABLE.is_crowded() || catalogs.relation(relid)?.is_temporary)
            .then(|| publish(&catalogs, dbid, relid))
    });
}

/// Runs in a lock callback. A standby replays a rename without our hooks, but whoever uses the
/// relation next must first read one of these catalogs again.
pub fn catalog_was_read(relid: Oid) {
    if matches!(relid, PG_CLASS | PG_NAMESPACE) && process::is_in_recovery() {
        DOUBTS_NAMES.set(true);
        statement::defer_work();
    }
}

/// Checks the names of the relations that the current statement has locked.
fn check_own_names(backend: Backend) -> Option<()> {
    let held = backend.slot.holdings.locks.iter();
    let own = held.filter(|lock| lock.record.load(Relaxed) == records::current());
    let tags = own.filter_map(|lock| lock.get()).filter(|(tag, _)| tag.is(LockType::Relation));
    let mut catalogs = LazyCatalogs::default();
    for (dbid, relid) in tags.filter_map(|(tag, _)| tag.relation_key()) {
        if relid >= FIRST_USER_OID && is_published(dbid, relid) {
            publish(catalogs.get()?, dbid, relid);
        }
    }
    Some(())
}

/// Has the next transaction read this relation's name again.
pub(super) fn check_later(relid: Oid) {
    RECHECKS_FROM.set(activity::own_local_xid());
    let mut rechecks = RECHECKS.borrow_mut();
    if memory::try_reserve(&mut rechecks, 1) {
        rechecks.push(relid);
    }
}
