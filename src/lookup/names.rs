//! Names for OIDs, without ever waiting. A name that cannot be had is `None`.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use pglockext_archive::labels::LabelKey;
use pglockext_core::row_key::RowKey;
use pglockext_core::saved::RelationIdentity;
use pglockext_core::{Oid, RelationKey};

use super::privileges::{ForOthers, Viewer};
use crate::pg::catalog::{self, Catalogs};
use crate::pg::{key_words, process, text};
use crate::store::{cells, databases, relations};

pub type Name = Option<Rc<str>>;

/// How many relations are looked up under one hold of the catalogs, which keeps that hold brief.
const BATCH: usize = 256;

#[derive(Clone)]
struct Relation {
    name: Name,
    entry: CatalogEntry,
}

/// What this database's pg_class says of a relation.
#[derive(Clone, Copy, PartialEq, Eq)]
enum CatalogEntry {
    /// It is another database's, or the catalog could not be read.
    Unknown,
    Missing,
    Kind(u8),
}

/// Looks each name up once. Make one for each read of a view.
///
/// This database's catalog comes first. What backends have published in shared memory serves for
/// other databases, dropped objects and locked catalogs.
pub struct Names {
    viewer: Viewer,
    relations: RefCell<HashMap<RelationKey, Relation>>,
    databases: RefCell<HashMap<u32, Name>>,
    dropped_databases: RefCell<HashMap<u32, bool>>,
    roles: RefCell<HashMap<u32, Name>>,
    row_keys: RefCell<HashMap<(Oid, RowKey), Name>>,
    last_resort: Box<dyn Fn(LabelKey) -> Name>,
}

impl Names {
    pub fn new(viewer: Viewer) -> Self {
        Self {
            viewer,
            relations: RefCell::default(),
            databases: RefCell::default(),
            dropped_databases: RefCell::default(),
            roles: RefCell::default(),
            row_keys: RefCell::default(),
            last_resort: Box::new(|_| None),
        }
    }

    /// Adds a source for the relations and databases that have no other name.
    #[must_use]
    pub fn with_last_resort(self, source: impl Fn(LabelKey) -> Name + 'static) -> Self {
        Self { last_resort: Box::new(source), ..self }
    }

    /// The names that the current user may see.
    pub fn for_current_user() -> Self {
        Self::new(Viewer::current())
    }

    pub fn viewer(&self) -> &Viewer {
        &self.viewer
    }

    /// Whether the reader may see the names of this database's relations.
    pub fn sees_database(&self, dbid: Oid) -> bool {
        is_local(dbid) || self.viewer.sees_all()
    }

    /// Schema-qualified, and quoted where needed. A shared catalog has `dbid` 0.
    pub fn relation(&self, dbid: Oid, relid: Oid) -> Name {
        let last_resort = || (self.last_resort)(LabelKey::Relation((dbid, relid)));
        self.sees_database(dbid).then(|| self.look_up(dbid, relid).name.or_else(last_resort))?
    }

    /// As `(id)=(42)`, if the current user could select it here. It is a constant, so not for a report.
    pub fn row_key(&self, table: Option<RelationKey>, key: Option<RowKey>) -> Name {
        let (_, relid) = table.filter(|it| it.0 == process::database() && !ForOthers::is_on())?;
        let describe =
            |(relid, key): &(Oid, RowKey)| key_words::describe(*relid, key).map(Rc::from);
        self.row_keys.borrow_mut().entry((relid, key?)).or_insert_with_key(describe).clone()
    }

    /// `pg_class.relkind`, which is known for this database alone.
    pub fn relkind(&self, dbid: Oid, relid: Oid) -> Option<char> {
        match self.look_up(dbid, relid).entry {
            CatalogEntry::Kind(kind) => Some(kind.into()),
            CatalogEntry::Unknown | CatalogEntry::Missing => None,
        }
    }

    /// Whether the catalog could be read, and has no such relation.
    pub fn is_missing(&self, dbid: Oid, relid: Oid) -> bool {
        self.look_up(dbid, relid).entry == CatalogEntry::Missing
    }

    /// Looks up many `(dbid, relid)` ahead of their use, since locking the catalogs costs more
    /// than reading a name.
    pub fn prefetch(&self, keys: impl IntoIterator<Item = RelationKey>) {
        let mut known = self.relations.borrow_mut();
        let is_wanted = |key: &RelationKey| is_local(key.0) && !known.contains_key(key);
        let mut wanted: Vec<_> = keys.into_iter().filter(is_wanted).collect();
        wanted.sort_unstable();
        wanted.dedup();
        for batch in wanted.chunks(BATCH) {
            pgrx::check_for_interrupts!();
            let catalogs = Catalogs::try_open(catalog::RELATION_NAMES);
            known.extend(batch.iter().map(|&key| (key, Relation::read(catalogs.as_ref(), key))));
        }
    }

    fn look_up(&self, dbid: Oid, relid: Oid) -> Relation {
        let read = || {
            let catalogs = is_local(dbid).then(|| Catalogs::try_open(catalog::RELATION_NAMES));
            Relation::read(catalogs.flatten().as_ref(), (dbid, relid))
        };
        self.relations.borrow_mut().entry((dbid, relid)).or_insert_with(read).clone()
    }

    pub fn database(&self, dbid: Oid) -> Name {
        let find = || {
            let name = Catalogs::try_open(catalog::DATABASES).and_then(|open| open.database(dbid));
            let name = name.map(|name| text::decode_local(&name).into_owned());
            let name = name.or_else(|| Some(cells::decode(&databases::name(dbid)?)));
            name.map(Rc::from).or_else(|| (self.last_resort)(LabelKey::Database(dbid)))
        };
        (dbid != 0).then(|| self.databases.borrow_mut().entry(dbid).or_insert_with(find).clone())?
    }

    /// Whether this database is known to have been dropped.
    pub fn is_dropped_database(&self, dbid: Oid) -> bool {
        let look = || match Catalogs::try_open(catalog::DATABASES) {
            Some(open) => open.database(dbid).is_none(),
            None => databases::is_dropped(dbid),
        };
        dbid != 0 && *self.dropped_databases.borrow_mut().entry(dbid).or_insert_with(look)
    }

    pub fn role(&self, role: Oid) -> Name {
        let find = || {
            let name = Catalogs::try_open(catalog::ROLES).and_then(|open| open.role(role));
            name.map(|name| Rc::from(text::decode_local(&name)))
        };
        (role != 0).then(|| self.roles.borrow_mut().entry(role).or_insert_with(find).clone())?
    }
}

impl Relation {
    fn read(catalogs: Option<&Catalogs>, (dbid, relid): RelationKey) -> Self {
        let entry = match catalogs.map(|open| open.relation(relid)) {
            Some(Some(facts)) => {
                let name =
                    qualified(&text::decode_local(&facts.schema), &text::decode_local(&facts.name));
                return Self { name: Some(name.into()), entry: CatalogEntry::Kind(facts.kind) };
            }
            Some(None) => CatalogEntry::Missing,
            None => CatalogEntry::Unknown,
        };
        Self { name: relations::identity(dbid, relid).map(|it| published(&it).into()), entry }
    }
}

fn is_local(dbid: Oid) -> bool {
    dbid == 0 || dbid == process::database()
}

pub fn qualified(schema: &str, name: &str) -> String {
    format!("{}.{}", text::quote_identifier(schema), text::quote_identifier(name))
}

/// The name in what a backend has published.
pub fn published(identity: &RelationIdentity) -> String {
    if identity.root == relations::TEMPORARY {
        return "pg_temp.*".to_owned();
    }
    qualified(&cells::decode(&identity.schema), &cells::decode(&identity.name))
}
