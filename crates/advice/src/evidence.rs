//! What the rules know, as the reader may see it. Counts are those of the advice window alone.
//! Durations are in milliseconds.

use pglockext_core::Oid;
pub use pglockext_core::RelationKey;
use pglockext_core::Timestamp;
pub use pglockext_history::causes::RootKind;
use serde::Deserialize;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Evidence {
    /// It is of a past span, for which there are no counters.
    pub is_of_span: bool,
    pub server: Server,
    pub relations: Vec<RelationEvidence>,
    pub statements: Vec<StatementEvidence>,
    /// Relations that some backend holds outside the fast path now, in an eligible mode.
    pub overflowing: Vec<Subject>,
    /// What this database's catalog adds about tables that missed; `None` while it is locked.
    pub tables: Option<Vec<TableDesign>>,
    pub strong_locks: Vec<StrongLock>,
    pub causes: Vec<CauseEvidence>,
    pub timeouts: Vec<Timeouts>,
    pub deadlocks: Vec<DeadlockMember>,
    pub stuck_holds: Vec<crate::failures::StuckHold>,
    pub serialization_failures: Vec<crate::failures::FailureEvidence>,
    pub frozenid: Vec<FrozenId>,
    pub predicate_locks: Vec<PredicateLock>,
    pub lock_table: LockTable,
    /// The commonest kind of lock of the lock table's top holder, if the table is nearly full.
    pub hoard: Option<Hoard>,
    pub sampled: Vec<SampledEvidence>,
    /// All the sampled time of active sessions.
    pub active_time: f64,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, Deserialize)]
pub enum LightWait {
    #[default]
    LockManager,
    BufferContent,
    BufferPin,
}

/// The sampled time of one kind of wait on one relation.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct SampledEvidence {
    #[serde(flatten)]
    pub subject: Subject,
    pub event: LightWait,
    pub relkind: Option<char>,
    pub time: f64,
    pub last_seen: Timestamp,
    pub is_ongoing: bool,
    /// The statement that lost the most.
    pub statement: PartyEvidence,
    /// The page that has at least half of the time, if one does.
    pub page: Option<u32>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Server {
    pub now: Timestamp,
    pub major: u32,
    pub dbid: Oid,
    pub fastpath_groups: u32,
    pub max_locks_per_transaction: u32,
    pub max_pred_locks_per_page: u32,
    pub max_pred_locks_per_transaction: u32,
    pub releases_early: bool,
    /// Since when this database's index scans have been counted.
    pub scans_since: Option<String>,
}

/// A relation or a database, with the names that the reader may see. An OID is 0 where there is none.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Subject {
    pub dbid: Oid,
    pub datname: Option<String>,
    pub relid: Oid,
    pub relation_name: Option<String>,
}

impl Subject {
    pub fn key(&self) -> RelationKey {
        (self.dbid, self.relid)
    }

    pub fn name(&self) -> String {
        match (&self.relation_name, &self.datname) {
            (Some(name), _) => name.clone(),
            _ if self.relid != 0 => format!("relation with OID {}", self.relid),
            (_, Some(name)) => format!("database {name}"),
            _ => format!("database with OID {}", self.dbid),
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct RelationEvidence {
    #[serde(flatten)]
    pub subject: Subject,
    pub relkind: Option<char>,
    pub root_relid: Oid,
    pub root_relation_name: Option<String>,
    /// Grants in a mode that the fast path can serve.
    pub eligible: u64,
    pub ineligible: u64,
    pub missed_group_full: u64,
    pub missed_collision: u64,
    pub row_waits: u64,
    pub row_wait_time: f64,
    /// Its strong-lock counter, if it collided or may have caused a collision.
    pub counter: Option<u32>,
    pub is_dropped: bool,
    pub missed: LastTrouble,
    pub waited: LastTrouble,
    /// The `max_locks_per_transaction` at which a transaction that missed on it would have fitted.
    pub needed_size: Option<u32>,
}

/// When a relation last had some trouble, and with which statement.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default)]
pub struct LastTrouble {
    pub at: Option<Timestamp>,
    /// A position in [`Evidence::statements`].
    pub statement: Option<usize>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct StatementEvidence {
    #[serde(flatten)]
    pub database: Subject,
    pub queryid: Option<i64>,
    pub query: Option<String>,
    /// The parameters in `query` beyond this many stand for constants.
    pub parameters: u32,
    pub executions: u64,
    pub peak_relations: u64,
    pub missed_group_full: u64,
    pub waits: u64,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct TableDesign {
    pub relid: Oid,
    pub partition_key: Vec<String>,
    /// Never scanned, and backing no constraint, replica identity or clustering.
    pub unused_indexes: Vec<Oid>,
}

/// One that is held now.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct StrongLock {
    #[serde(flatten)]
    pub subject: Subject,
    pub counter: u32,
    pub mode: String,
    pub pid: Option<i32>,
}

/// A session, and a statement of it.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct PartyEvidence {
    pub usename: Option<String>,
    pub application_name: Option<String>,
    pub queryid: Option<i64>,
    pub query: Option<String>,
}

/// A root that stayed in the way, or all those that took turns at one table or key.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct CauseEvidence {
    /// The relation or database of what the root held.
    #[serde(flatten)]
    pub subject: Subject,
    pub object: String,
    pub locktype: String,
    pub mode: String,
    pub is_on_rows: bool,
    pub is_stall: bool,
    pub is_ongoing: bool,
    pub incident_id: Option<u64>,
    pub last_seen: Timestamp,
    pub longest_wait: f64,
    pub time_lost: f64,
    pub peak_waiters: u64,
    /// The part of `time_lost` that was spent waiting for the rows of each table.
    pub for_rows: Vec<(RelationKey, f64)>,
    pub root_kind: RootKind,
    /// With the statement that took the lock.
    pub root: PartyEvidence,
    pub queued: Option<QueuedEvidence>,
    pub waiter: PartyEvidence,
}

/// A request for a strong lock that stood between a root and others.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct QueuedEvidence {
    pub party: PartyEvidence,
    pub mode: String,
    pub waited: f64,
}

/// Attempts at DDL on a relation that have all timed out.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Timeouts {
    #[serde(flatten)]
    pub subject: Subject,
    pub count: u64,
    pub last: LastTrouble,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct DeadlockMember {
    #[serde(flatten)]
    pub subject: Subject,
    pub deadlock_id: u64,
    pub detected_at: Timestamp,
    pub locktype: Option<String>,
    /// With the statement that waited. The victim comes first.
    pub party: PartyEvidence,
    pub lock_query: Option<String>,
}

/// The locks on a database's frozen XID.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct FrozenId {
    #[serde(flatten)]
    pub database: Subject,
    pub acquired: u64,
    pub waits: u64,
    pub total_wait_time: f64,
    pub total_hold_time: f64,
    pub last_wait: Option<Timestamp>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct PredicateLock {
    #[serde(flatten)]
    pub subject: Subject,
    pub virtualtransaction: Option<String>,
    pub whole_relation: bool,
    pub promoted: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct LockTable {
    pub nominal_capacity: u64,
    pub used_percent: f64,
    pub top_pid: Option<i32>,
    pub top_gid: Option<String>,
    pub top_count: Option<u64>,
    pub failures: Option<Failures>,
}

/// Requests that found the lock table full, if the last was in the window.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Failures {
    pub count: u64,
    pub last_at: Timestamp,
    pub last: PartyEvidence,
    pub peak_percent: f64,
}

impl LockTable {
    pub fn is_nearly_full(&self) -> bool {
        self.used_percent >= 80.0
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Hoard {
    pub locktype: String,
    pub count: u64,
    pub queryid: Option<i64>,
    pub query: Option<String>,
}
