//! Publishes the names of relations and databases, and keeps them true.
//!
//! This reads the catalog and takes our locks, so it runs only from statement hooks and transaction
//! callbacks, and only when something is new.

use std::cell::RefCell;

use pglockext_core::counters::Tally;
use pglockext_core::saved::{RelationIdentity, Text};

use super::attach::{self, Backend};
use super::relations::{self as queue, Event};
use super::{Local, locals, request, statement};
use crate::pg::catalog::{self, Catalogs};
use crate::pg::{lifecycle, memory, process, text};
use crate::shmem::relations::{self, TABLE, TEMPORARY};
use crate::shmem::table::Handle;
use crate::shmem::{self, databases};

/// A catalog change that alters what has been published.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Change {
    Relation(u32),
    Schema(u32),
    Database(u32),
    /// This relation was attached to a parent, or detached.
    Parent(u32),
    DroppedRelation(u32),
    DroppedDatabase(u32),
}

locals! {
    static IS_INTRODUCED: bool = true;
    /// How many events the last pass left in the queue.
    static LEFT_QUEUED: usize = 0;
    static HAS_CHANGES: bool = false;
    /// A rollback to a savepoint may have undone some of them.
    static ARE_CHANGES_DOUBTFUL: bool = false;
}

static CHANGES: Local<RefCell<Vec<Change>>> = Local::new(RefCell::new(Vec::new()));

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
    if queue::queued() > 0 || !IS_INTRODUCED.get() {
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

fn publish_database(dbid: u32) {
    if let Some(name) = Catalogs::try_open(catalog::DATABASES).and_then(|open| open.database(dbid))
    {
        databases::publish(dbid, &local_text(name));
    }
}

#[derive(Default)]
struct LazyCatalogs(Option<Option<Catalogs>>);

impl LazyCatalogs {
    fn get(&mut self) -> Option<&Catalogs> {
        self.0.get_or_insert_with(|| Catalogs::try_open(catalog::RELATION_LINEAGE)).as_ref()
    }
}

fn place(
    backend: Backend,
    event: Event,
    catalogs: &mut LazyCatalogs,
    has_room: &mut bool,
    is_final: bool,
) {
    let Event { dbid, relid, .. } = event;
    let counted_as = if queue::is_temporary(dbid, relid) { TEMPORARY } else { relid };
    let known = TABLE.find(relations::key(dbid, counted_as));
    if let Some(entry) = known.filter(Handle::is_described) {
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
    let named = if counted_as == TEMPORARY {
        publish_temporary()
    } else {
        is_visible.then(|| publish(catalogs.get()?, dbid, relid)).flatten()
    };
    if named.is_none() && !is_final {
        return queue::enqueue(backend, event);
    }
    if named.is_none() && is_visible && !process::in_live_transaction() {
        // The statement has failed. It is counted now, and named by the next.
        queue::enqueue(backend, Event { tally: Tally::NOTHING, ..event });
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
fn publish(catalogs: &Catalogs, dbid: u32, relid: u32) -> Option<Handle> {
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

fn is_published(dbid: u32, relid: u32) -> bool {
    TABLE.find(relations::key(dbid, relid)).is_some_and(|entry| entry.is_described())
}

fn publish_temporary() -> Option<Handle> {
    let dbid = process::database();
    TABLE.find(relations::key(dbid, TEMPORARY)).filter(Handle::is_described).or_else(|| {
        let (schema, name) = (local_text(b"pg_temp".to_vec()), local_text(b"*".to_vec()));
        store(
            dbid,
            TEMPORARY,
            &RelationIdentity { namespace: 0, root: TEMPORARY, kind: 0, schema, name },
        )
    })
}

fn store(dbid: u32, relid: u32, identity: &RelationIdentity) -> Option<Handle> {
    let mut editor = TABLE.edit().ok()?;
    let entry = editor.enter(relations::key(dbid, relid))?;
    relations::set_identity(&mut editor, entry, identity);
    Some(entry)
}

/// So that its counts find their row even if it never becomes visible.
pub fn created_temporary(relid: u32) {
    queue::remember_temporary(relid);
}

/// The last chance to read this relation's name.
#[allow(unsafe_code)]
pub fn dropping(relid: u32) {
    let dbid = process::database();
    if attach::backend().is_none() || queue::is_temporary(dbid, relid) {
        return;
    }
    changed(Change::DroppedRelation(relid));
    if is_published(dbid, relid) {
        return;
    }
    request::settle();
    // SAFETY: the object access hook calls this, and neither holds a destructor.
    unsafe {
        lifecycle::guarded(|| {
            let catalogs = Catalogs::try_open(catalog::RELATION_LINEAGE)?;
            (!TABLE.is_crowded() || catalogs.relation(relid)?.is_temporary)
                .then(|| publish(&catalogs, dbid, relid))
        })
    };
}

/// Changes are published at commit, so that one that is rolled back never shows.
pub fn changed(change: Change) {
    if let (Some(_), Ok(mut changes)) = (attach::backend(), CHANGES.try_borrow_mut())
        && changes.last() != Some(&change)
        && memory::try_reserve(&mut changes, 1)
    {
        changes.push(change);
        HAS_CHANGES.set(true);
    }
}

pub fn doubt_changes() {
    ARE_CHANGES_DOUBTFUL.set(HAS_CHANGES.get());
}

#[inline]
pub fn forget_changes() {
    if HAS_CHANGES.take() {
        ARE_CHANGES_DOUBTFUL.set(false);
        CHANGES.take();
    }
}

#[inline(always)]
pub fn has_changes() -> bool {
    HAS_CHANGES.get()
}

#[allow(unsafe_code)]
pub fn publish_changes() {
    if HAS_CHANGES.take() {
        // SAFETY: the commit callback calls this, and holds no destructor.
        unsafe { lifecycle::guarded(|| republish(CHANGES.take())) };
    }
}

#[cold]
fn republish(mut changes: Vec<Change>) -> Option<()> {
    let are_doubtful = ARE_CHANGES_DOUBTFUL.take();
    let mut catalogs = LazyCatalogs::default();
    let dbid = process::database();
    changes.sort_unstable();
    changes.dedup();
    let (mut stale, mut schemas, mut roots) = (Vec::new(), Vec::new(), Vec::new());
    for change in changes {
        match change {
            Change::Relation(relid) => stale.push(relid),
            Change::Database(altered) => publish_database(altered),
            Change::Schema(namespace) => schemas.push(namespace),
            Change::DroppedDatabase(dropped) => shmem::database_dropped(dropped),
            Change::DroppedRelation(relid) => {
                let mut is_gone = || catalogs.get().is_some_and(|it| it.relation(relid).is_none());
                TABLE
                    .find(relations::key(dbid, relid))
                    .filter(|_| !are_doubtful || is_gone())
                    .inspect(Handle::mark_obsolete);
            }
            Change::Parent(relid) => {
                let old_root = relations::identity(dbid, relid).map(|identity| identity.root);
                let is_stale =
                    |&root: &u32| catalogs.get().is_some_and(|it| it.root(relid) != root);
                roots.extend(old_root.filter(is_stale));
            }
        }
    }
    if !schemas.is_empty() || !roots.is_empty() {
        let mut editor = TABLE.edit().ok()?;
        let affected = editor
            .descriptions()
            .filter(|(_, it)| schemas.contains(&it.namespace) || roots.contains(&it.root));
        let affected = affected
            .map(|(key, _)| relations::split(key))
            .filter(|&(database, _)| database == dbid);
        stale.extend(affected.map(|(_, relid)| relid));
    }
    for relid in stale.into_iter().filter(|&relid| relid != TEMPORARY && is_published(dbid, relid))
    {
        publish(catalogs.get()?, dbid, relid);
    }
    Some(())
}
