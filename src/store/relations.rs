//! Counters and names by relation.

use std::sync::atomic::Ordering::Relaxed;

use pglockext_core::saved::{RelationIdentity, RelationRow};
use pglockext_core::{Oid, RelationKey};
use pglockext_lockfree::witness::{Testimony, Witness};
use zerocopy::FromZeros;

use super::cells::FixedName;
use super::segment::Segment;
use super::settings;
use super::slot::Slot;
use super::table::{Cells, CounterTable, Editor, EntryDescription, EntryKey, TableEntry};
use crate::sql::error::Result;

/// Stands for all temporary relations of a database.
pub const TEMPORARY: Oid = 0;

#[derive(FromZeros)]
pub struct Identity {
    pub namespace: Oid,
    /// 0 until the relation has been named.
    pub root: Oid,
    kind: u8,
    pub schema: FixedName,
    pub name: FixedName,
}

impl Identity {
    pub fn get(&self) -> Option<RelationIdentity> {
        let (schema, name) = (self.schema.get()?, self.name.get()?);
        Some(RelationIdentity {
            namespace: self.namespace,
            root: self.root,
            kind: self.kind,
            schema,
            name,
        })
    }
}

impl EntryDescription for Identity {
    const FIRST_IS_WHOLE_KEY: bool = true;

    #[inline]
    fn cache(slot: &Slot) -> Cells<'_> {
        slot.relations.cells()
    }

    fn depends_on(&self, own: EntryKey) -> Option<EntryKey> {
        (self.root != 0).then(|| key(split(own).0, self.root))
    }
}

pub static TABLE: CounterTable<Identity> = CounterTable::new([
    c"pglockext_relations",
    c"pglockext relations header",
    c"pglockext relations index",
    c"pglockext relations keys",
    c"pglockext relations totals",
]);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Trouble {
    /// A lock missed the fast path. The figure is the `max_locks_per_transaction` that its
    /// transaction needed.
    Missed,
    RowWait,
    /// A request for a mode that DDL uses timed out. The figure is a [`Streak`].
    DdlTimeout,
}

/// How many such requests have timed out since one was granted, and the mode of the last.
#[derive(Clone, Copy)]
pub struct Streak(pub u32);

impl Streak {
    pub fn count(self) -> u32 {
        self.0 >> 8
    }

    pub fn mode(self) -> u8 {
        self.0 as u8
    }

    pub fn plus_one(self, mode: u8) -> Self {
        Self(self.0.saturating_add(1 << 8) & !0xFF | u32::from(mode))
    }
}

static WITNESSES: Segment<[Witness; 3]> = Segment::new(c"pglockext relations witnesses");

#[inline(always)]
pub fn witness(entry: TableEntry, trouble: Trouble) -> Option<&'static Witness> {
    Some(&WITNESSES.items().get(entry.position as usize)?[trouble as usize])
}

pub fn testimony(key: EntryKey, trouble: Trouble) -> Option<Testimony> {
    let entry = TABLE.find(key)?;
    witness(entry, trouble)?.testimony(entry)
}

pub fn request() {
    WITNESSES.request(|| settings::MAX_RELATIONS.get() as usize);
    TABLE.request(settings::MAX_RELATIONS.get());
}

#[inline]
pub fn key(dbid: Oid, relid: Oid) -> EntryKey {
    EntryKey { first: u64::from(dbid) << 32 | u64::from(relid), second: 0, kind: 1 }
}

/// The database and relation in a key.
pub fn split(key: EntryKey) -> RelationKey {
    ((key.first >> 32) as u32, key.first as u32)
}

/// What a backend last published about a relation.
pub fn identity(dbid: Oid, relid: Oid) -> Option<RelationIdentity> {
    TABLE.describe(key(dbid, relid), Identity::get)
}

/// As [`identity`], but `None` rather than a wait.
pub fn try_identity(dbid: Oid, relid: Oid) -> Option<RelationIdentity> {
    TABLE.try_describe(key(dbid, relid), Identity::get)
}

pub fn set_identity(
    editor: &mut Editor<'_, Identity>,
    entry: TableEntry,
    identity: &RelationIdentity,
) {
    entry.head.is_table.store(matches!(identity.kind, b'r' | b'm'), Relaxed);
    let shared = editor.description(entry);
    (shared.namespace, shared.root, shared.kind) =
        (identity.namespace, identity.root, identity.kind);
    shared.schema.restore(&identity.schema);
    shared.name.restore(&identity.name);
}

/// Every known relation, also those that are there for their names alone.
pub fn rows() -> Result<Vec<RelationRow>> {
    let rows = TABLE.rows(Identity::get)?.into_iter().map(|row| {
        let (dbid, relid) = split(row.key);
        RelationRow { dbid, relid, identity: row.description, totals: row.totals }
    });
    Ok(rows.collect())
}

pub fn restore(row: &RelationRow) {
    let Ok(mut editor) = TABLE.edit() else { return };
    let entry = editor.restore(key(row.dbid, row.relid), &row.totals);
    if let (Some(entry), Some(identity)) = (entry, &row.identity) {
        set_identity(&mut editor, entry, identity);
    }
}
