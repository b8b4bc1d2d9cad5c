//! A statement can wait for a table before it has a query id, and its slices are stored by then.
//! So the id follows in a record of its own, and readers move the time.

use pglockext_core::{Oid, RelationKey, Timestamp};
use serde::{Deserialize, Serialize};

use crate::events::{PastEvent, Sieve};
use crate::frame::RecordStamp;
use crate::labels::LabelKey;
use crate::series::Series;

/// Time that the slices have without a query id, and whose it was.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Unnamed {
    /// As in the slices.
    pub login: Oid,
    pub dbid: Oid,
    pub relation: Option<RelationKey>,
    pub event: (String, String),
    pub userid: Oid,
    pub queryid: i64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LateId {
    pub of: Unnamed,
    pub micros: u64,
    pub start: Timestamp,
    pub end: Timestamp,
}

impl PastEvent for LateId {
    const SERIES: Series = Series::LATE_IDS;

    fn stamp(&self, id: u64) -> RecordStamp {
        RecordStamp { id, start: self.start, end: self.end, weight: self.micros }
    }

    fn pass(&mut self, sieve: &mut Sieve) {
        sieve.labels.insert(LabelKey::Statement(self.of.userid, self.of.dbid, self.of.queryid));
    }
}
