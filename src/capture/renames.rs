//! Keeps published names true, through renames, moves, attaches and drops.

use std::cell::RefCell;

use pglockext_core::Oid;

use super::naming::{self, LazyCatalogs, is_published, publish, publish_database};
use super::{Local, attach, locals, relations as counting, statement, transaction};
use crate::pg::invalidation::{self, Invalidated};
use crate::pg::object_access::Change;
use crate::pg::protocol::MayRaise;
use crate::pg::{memory, process};
use crate::store::relations::{self, Identity, TABLE, TEMPORARY};
use crate::store::table::TableEntry;
use crate::store::{self};

locals! {
    static HAS_CHANGES: bool = false;
    /// A rollback to a savepoint may have undone some of them.
    static ARE_CHANGES_DOUBTFUL: bool = false;
}

static CHANGES: Local<RefCell<Vec<Change>>> = Local::new(RefCell::new(Vec::new()));

pub fn dropping(frame: MayRaise, relid: Oid) {
    if attach::backend().is_some() && counting::counted_as(process::database(), relid) == relid {
        changed(Change::DroppedRelation(relid));
        naming::publish_before_drop(frame, relid);
    }
}

pub fn committed_prepared(frame: MayRaise) {
    let note = |invalidated| match invalidated {
        Invalidated::Relation(relid) => {
            changed(Change::Relation(relid));
            changed(Change::Parent(relid));
        }
        Invalidated::Unknown => changed(Change::Unknown),
    };
    frame.guarded(|| invalidation::receive().into_iter().for_each(note));
}

/// Changes are published at commit, so that one that is rolled back never shows.
pub fn changed(change: Change) {
    if let (Some(_), Ok(mut changes)) = (attach::backend(), CHANGES.try_borrow_mut())
        && changes.last() != Some(&change)
        && memory::try_reserve(&mut changes, 1)
    {
        changes.push(change);
        HAS_CHANGES.set(true);
        transaction::end_in_full();
    }
}

pub fn doubt_changes() {
    ARE_CHANGES_DOUBTFUL.set(HAS_CHANGES.get());
}

/// If the transaction was the first to use a relation, it may have published a name that nobody
/// else sees. So the next one checks.
pub fn forget_changes() {
    if HAS_CHANGES.take() {
        ARE_CHANGES_DOUBTFUL.set(false);
        for change in CHANGES.take() {
            if let Change::Relation(relid) | Change::Parent(relid) = change
                && is_published(process::database(), relid)
            {
                naming::check_later(relid);
                statement::defer_work();
            }
        }
    }
}

pub fn publish_changes(frame: MayRaise) {
    if HAS_CHANGES.take() {
        frame.guarded(|| republish(CHANGES.take()));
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
    let (mut is_all_stale, mut rebuilt) = (false, Vec::new());
    for change in changes {
        match change {
            Change::Unknown => is_all_stale = true,
            Change::Relation(relid) => stale.push(relid),
            Change::Database(altered) => publish_database(altered),
            Change::Schema(namespace) => schemas.push(namespace),
            Change::DroppedDatabase(dropped) => store::database_dropped(dropped),
            Change::DroppedRelation(relid) => {
                let index = relations::identity(dbid, relid).filter(|it| it.kind == b'i');
                rebuilt.extend(index.map(|index| index.root));
                let mut is_gone = || catalogs.get().is_some_and(|it| it.relation(relid).is_none());
                TABLE
                    .find(relations::key(dbid, relid))
                    .filter(|_| !are_doubtful || is_gone())
                    .inspect(TableEntry::mark_obsolete);
            }
            Change::Parent(relid) => {
                let old_root = relations::identity(dbid, relid).map(|identity| identity.root);
                let is_stale =
                    |&root: &u32| catalogs.get().is_some_and(|it| it.root(relid) != root);
                roots.extend(old_root.filter(is_stale));
            }
        }
    }
    if is_all_stale || !schemas.is_empty() || !roots.is_empty() || !rebuilt.is_empty() {
        rebuilt.sort_unstable();
        // REINDEX CONCURRENTLY gives its new index the old one's name, and calls no hook for that.
        let is_successor = |it: &Identity| {
            rebuilt.binary_search(&it.root).is_ok()
                && it.name.bytes().windows(6).any(|it| it == b"_ccnew")
        };
        let mut editor = TABLE.edit().ok()?;
        let affected = editor.descriptions().filter(|(_, it)| {
            is_all_stale
                || schemas.contains(&it.namespace)
                || roots.contains(&it.root)
                || is_successor(it)
        });
        let affected = affected
            .map(|(key, _)| relations::split(key))
            .filter(|&(database, _)| database == dbid);
        stale.extend(affected.map(|(_, relid)| relid));
    }
    // A rewrite renames the transient TOAST table that it keeps.
    let is_wanted = |&relid: &u32| {
        let counted_as = counting::counted_as(dbid, relid);
        counted_as != TEMPORARY && (counted_as != relid || is_published(dbid, relid))
    };
    for relid in stale.into_iter().filter(is_wanted) {
        let catalogs = catalogs.get()?;
        if publish(catalogs, dbid, relid).is_none() && catalogs.relation(relid).is_none() {
            TABLE.find(relations::key(dbid, relid)).inspect(TableEntry::mark_obsolete);
        }
    }
    Some(())
}
