//! Names for OIDs, without ever waiting. A name that cannot be had is `None`.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use pglockext_core::saved::RelationIdentity;

use crate::pg::catalog::{self, Catalogs};
use crate::pg::{process, text};
use crate::privileges::Viewer;
use crate::shmem::{cells, databases, relations};

pub type Name = Option<Rc<str>>;

/// Looks each name up once. Make one for each read of a view.
///
/// This database's catalog comes first. What backends have published in shared memory serves for
/// other databases, dropped objects and locked catalogs.
pub struct Names {
    viewer: Viewer,
    relations: RefCell<HashMap<(u32, u32), Name>>,
    databases: RefCell<HashMap<u32, Name>>,
    roles: RefCell<HashMap<u32, Name>>,
}

impl Names {
    pub fn new(viewer: Viewer) -> Self {
        Self {
            viewer,
            relations: RefCell::default(),
            databases: RefCell::default(),
            roles: RefCell::default(),
        }
    }

    /// The names that the current user may see.
    pub fn for_current_user() -> Self {
        Self::new(Viewer::current())
    }

    pub fn viewer(&self) -> &Viewer {
        &self.viewer
    }

    /// Whether the reader may see the names of this database's relations.
    pub fn sees_database(&self, dbid: u32) -> bool {
        is_local(dbid) || self.viewer.sees_all()
    }

    /// Schema-qualified, and quoted where needed. A shared catalog has `dbid` 0.
    pub fn relation(&self, dbid: u32, relid: u32) -> Name {
        if !self.sees_database(dbid) {
            return None;
        }
        let find = || {
            let local = is_local(dbid).then(|| relation_in_catalog(relid)).flatten();
            local.or_else(|| Some(published(&relations::identity(dbid, relid)?))).map(Rc::from)
        };
        self.relations.borrow_mut().entry((dbid, relid)).or_insert_with(find).clone()
    }

    pub fn database(&self, dbid: u32) -> Name {
        let find = || {
            let name = Catalogs::try_open(catalog::DATABASES).and_then(|open| open.database(dbid));
            let name = name.map(|name| text::decode_local(&name).into_owned());
            name.or_else(|| Some(cells::decode(&databases::name(dbid)?))).map(Rc::from)
        };
        (dbid != 0).then(|| self.databases.borrow_mut().entry(dbid).or_insert_with(find).clone())?
    }

    pub fn role(&self, role: u32) -> Name {
        let find = || {
            let name = Catalogs::try_open(catalog::ROLES).and_then(|open| open.role(role));
            name.map(|name| Rc::from(text::decode_local(&name)))
        };
        (role != 0).then(|| self.roles.borrow_mut().entry(role).or_insert_with(find).clone())?
    }
}

fn is_local(dbid: u32) -> bool {
    dbid == 0 || dbid == process::database()
}

fn relation_in_catalog(relid: u32) -> Option<String> {
    let facts = Catalogs::try_open(catalog::RELATION_NAMES)?.relation(relid)?;
    Some(qualified(&text::decode_local(&facts.schema), &text::decode_local(&facts.name)))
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
