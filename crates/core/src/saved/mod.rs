//! The statistics that outlive a clean restart. They hold no query text.
//!
//! To change any type here, raise [`FORMAT_VERSION`] and keep a reader for each older version.

mod file;

use serde::{Deserialize, Serialize};

use crate::Oid;
use crate::counters::{Counters, LockTotals};

pub use file::{FORMAT_VERSION, Part, Unreadable, read};

pub const OTHER_DATABASES: Oid = u32::MAX;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Saved {
    /// The cluster whose OIDs these are.
    pub system_identifier: u64,
    pub stats_reset: i64,
    pub evicted: u64,
    pub dropped: u64,
    pub databases: Vec<(u32, Text)>,
    pub locks: Vec<LockRow>,
    #[serde(serialize_with = "file::write_statements")]
    pub statements: Vec<StatementRow>,
    pub relations: Vec<RelationRow>,
}

/// A name in the encoding of its database.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Text {
    pub bytes: Vec<u8>,
    pub encoding: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LockRow {
    /// [`OTHER_DATABASES`] in a row that adds up those that had to make room.
    pub dbid: Oid,
    pub lock_type: u8,
    pub mode: u8,
    pub totals: LockTotals,
    /// Its database was dropped.
    pub is_obsolete: bool,
}

/// What a statement or a relation has counted. Each leaves the other's fields at zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Totals {
    pub counters: Counters,
    pub executions: u64,
    pub peak_relations: u32,
    pub blocking_time: u64,
    /// In the file it follows a statement's row, from version 2 on.
    #[serde(skip)]
    pub root_blocking_time: u64,
    pub row_waits: u64,
    pub row_wait_time: u64,
    pub since: i64,
    /// Its database or relation was dropped.
    pub is_obsolete: bool,
}

impl Totals {
    pub fn is_empty(&self) -> bool {
        self.counters.is_zero()
            && self.executions == 0
            && self.blocking_time + self.root_blocking_time == 0
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct StatementKey {
    pub userid: Oid,
    pub dbid: Oid,
    /// 0 for a statement that has none.
    pub queryid: i64,
    pub toplevel: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StatementRow {
    pub key: StatementKey,
    pub totals: Totals,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RelationRow {
    pub dbid: Oid,
    pub relid: Oid,
    pub identity: Option<RelationIdentity>,
    pub totals: Totals,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RelationIdentity {
    pub namespace: Oid,
    pub root: Oid,
    /// As in `pg_class.relkind`.
    pub kind: u8,
    pub schema: Text,
    pub name: Text,
}
