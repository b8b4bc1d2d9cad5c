//! What the caller may see of the evidence, and what of it is recent.

use std::ops::Range;

use pglockext_advice::evidence::{PartyEvidence, Subject};
use pglockext_core::Oid;
use pglockext_history::records::StatementRecord;

use crate::archive::past;
use crate::lookup::names::Names;
use crate::pg::clock::{self, Timestamp};
use crate::store::relations::{self, TABLE};

/// Counters have stopped growing after this share of the window without a count.
const PAUSE_SHARE: u64 = 10;
/// Their times are a second coarse, in microseconds.
const SHORTEST_PAUSE: u64 = 3_000_000;

pub struct Reader {
    pub names: Names,
    pub now: Timestamp,
}

impl Reader {
    pub fn new() -> Self {
        Self { names: past::names(), now: clock::now() }
    }

    pub fn window(&self) -> Range<Timestamp> {
        self.now.saturating_sub_unsigned(super::window::length())..Timestamp::MAX
    }

    pub fn is_recent(&self, time: Timestamp) -> bool {
        clock::elapsed(time, self.now) < super::window::length()
    }

    /// For counters that last grew at `time`.
    pub fn still_grows(&self, time: Timestamp) -> bool {
        clock::elapsed(time, self.now) < (super::window::length() / PAUSE_SHARE).max(SHORTEST_PAUSE)
    }

    /// `None` if the database or the relation has been dropped. `relid` is 0 for the database itself.
    pub fn subject(&self, dbid: Oid, relid: Oid) -> Option<Subject> {
        let entry = TABLE.find(relations::key(dbid, relid)).filter(|_| relid != 0);
        if self.names.is_dropped_database(dbid) || entry.is_some_and(|entry| entry.is_obsolete()) {
            return None;
        }
        let relation_name = (relid != 0).then(|| self.names.relation(dbid, relid)).flatten();
        Some(Subject {
            dbid,
            datname: self.names.database(dbid).map(|name| name.to_string()),
            relid,
            relation_name: relation_name.map(|name| name.to_string()),
        })
    }

    pub fn query(&self, role: Oid, text: Option<&str>) -> Option<String> {
        let viewer = self.names.viewer();
        viewer.query(role, text).filter(|_| viewer.sees_role(role)).map(Into::into)
    }

    /// As [`Self::query`], for text that stands for many executions.
    pub fn example(&self, role: Oid, text: Option<&str>) -> Option<String> {
        let viewer = self.names.viewer();
        viewer.example(role, text).filter(|_| viewer.sees_role(role)).map(Into::into)
    }

    pub fn queryid(&self, role: Oid, queryid: Option<i64>) -> Option<i64> {
        queryid.filter(|&id| id != 0 && self.names.viewer().sees_role(role))
    }

    pub fn party(
        &self,
        role: Oid,
        application: &Option<String>,
        statement: &StatementRecord,
    ) -> PartyEvidence {
        PartyEvidence {
            usename: self.names.role(role).map(|name| name.to_string()),
            application_name: application.clone(),
            queryid: self.queryid(role, statement.queryid),
            query: self.query(role, statement.text.as_deref()),
        }
    }
}
