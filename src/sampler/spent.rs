//! What a look at the active sessions yields.

use pglockext_core::{Oid, RelationKey};

use crate::pg::buffers::Page;
use crate::pg::clock::Timestamp;
use crate::pg::wait_event::WaitEvent;

/// One active session, for one tick.
#[derive(Clone, Copy, Debug)]
pub struct Spent {
    /// Up to two seconds ago: a sample is held back until its statement has an id.
    pub at: Timestamp,
    pub micros: u64,
    pub userid: Oid,
    pub dbid: Oid,
    /// 0 for none.
    pub queryid: i64,
    pub relation: Option<RelationKey>,
    pub event: WaitEvent,
    pub page: Option<Page>,
}

/// Samples that went out with no query id, and whose statement has one now.
#[derive(Clone, Copy)]
pub struct Renamed {
    /// Their sum, as they went out.
    pub spent: Spent,
    pub samples: u64,
    pub userid: Oid,
    pub queryid: i64,
}

#[derive(Default)]
pub struct Harvest {
    pub spent: Vec<Spent>,
    pub renamed: Vec<Renamed>,
}
