//! The columns that say which lock a row is about.

use std::borrow::Cow;

use pglockext_core::Oid;
use pglockext_core::tag::{LockMode, LockTag};
pub use pglockext_core::words::About;
use pglockext_core::words::{self, Naming};

use super::names::{self, Name, Names};
use crate::pg::{objects, process, text};
use crate::sql::Row;

const ROLE_CLASS: Oid = 1260;

/// The `lock` group of columns, with `datname`. Making one never waits.
#[derive(Clone, Debug)]
pub struct Described {
    pub locktype: Cow<'static, str>,
    pub mode: &'static str,
    pub dbid: Option<Oid>,
    pub datname: Name,
    pub relid: Option<Oid>,
    pub relation_name: Name,
    pub object: String,
}

impl Described {
    /// `about` supplies the relation and the words for a lock on a transaction.
    pub fn new(tag: &LockTag, mode: LockMode, about: Option<About>, names: &Names) -> Self {
        Self::with_mode(tag, mode.name(), about, names)
    }

    /// A predicate lock, whose target is given as the tag of a relation, page or tuple.
    pub fn predicate(target: &LockTag, names: &Names) -> Self {
        Self::with_mode(target, "SIReadLock", None, names)
    }

    fn with_mode(tag: &LockTag, mode: &'static str, about: Option<About>, names: &Names) -> Self {
        let own_relation = tag.relation_key();
        let about = about.filter(|_| own_relation.is_none());
        let relation = own_relation.or(about.map(About::relation_key));
        let dbid = relation.map(|(dbid, _)| dbid).or(words::database_of(tag));
        let unknown = || match *tag {
            LockTag::SAFE_SNAPSHOT => "safe_snapshot".into(),
            _ => format!("unknown {}", tag.kind).into(),
        };
        Self {
            locktype: tag.lock_type().map_or_else(unknown, |kind| kind.name().into()),
            mode,
            dbid,
            datname: dbid.and_then(|dbid| names.database(dbid)),
            relid: relation.map(|(_, relid)| relid),
            relation_name: relation.and_then(|(dbid, relid)| names.relation(dbid, relid)),
            object: words::object(tag, about, names),
        }
    }

    /// Fills the columns. A view that also shows activity sets that afterwards, for its `datname`.
    pub fn set(&self, row: &mut Row<'_>) {
        set_lock(row, Some(self));
    }
}

/// Fills the columns, with NULLs if there is no lock.
pub fn set_lock(row: &mut Row<'_>, lock: Option<&Described>) {
    row.set("locktype", lock.map(|lock| &*lock.locktype));
    row.set("mode", lock.map(|lock| lock.mode));
    row.set("dbid", lock.and_then(|lock| lock.dbid));
    row.set("datname", lock.and_then(|lock| lock.datname.as_deref()));
    row.set("relid", lock.and_then(|lock| lock.relid));
    row.set("relation_name", lock.and_then(|lock| lock.relation_name.as_deref()));
    row.set("object", lock.map(|lock| &lock.object));
}

impl Naming for Names {
    fn relation(&self, dbid: Oid, relid: Oid) -> Option<String> {
        Names::relation(self, dbid, relid).map(|name| String::from(&*name))
    }

    fn database(&self, dbid: Oid) -> Option<String> {
        Names::database(self, dbid).map(|name| text::quote_identifier(&name))
    }

    fn object(&self, dbid: Oid, classid: Oid, objid: Oid) -> Option<String> {
        if classid == ROLE_CLASS {
            return self.role(objid).map(|name| text::quote_identifier(&name));
        }
        if dbid != 0 && dbid != process::database() {
            return None;
        }
        let found = objects::name(classid, objid)?;
        let name = text::decode_local(&found.name);
        Some(match found.schema {
            Some(schema) => names::qualified(&text::decode_local(&schema), &name),
            None => text::quote_identifier(&name),
        })
    }
}
