//! What the rules know: rows of the views, as the reader may see them. Times are in milliseconds.

use serde::Deserialize;

/// A relation's database and OID.
pub type RelationKey = (u32, u32);

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Evidence {
    pub server: Server,
    pub relations: Vec<Relation>,
    /// Those that missed the fast path or waited.
    pub statements: Vec<Statement>,
    /// Relations that some backend holds outside the fast path now, in an eligible mode.
    pub overflowing: Vec<Subject>,
    /// What this database's catalog adds about tables that missed; `None` while it is locked.
    pub tables: Option<Vec<Table>>,
    pub strong_locks: Vec<StrongLock>,
    /// Those in progress, and those of the last day.
    pub waits: Vec<Wait>,
    /// Of the last day.
    pub deadlocks: Vec<DeadlockMember>,
    pub frozenid: Vec<FrozenId>,
    pub predicate_locks: Vec<PredicateLock>,
    pub lock_table: LockTable,
    /// The commonest kind of lock of the lock table's top holder, if the table is nearly full.
    pub hoard: Option<Hoard>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Server {
    pub major: u32,
    pub dbid: u32,
    pub fastpath_groups: u32,
    pub max_locks_per_transaction: u32,
    pub max_pred_locks_per_page: u32,
    pub max_pred_locks_per_transaction: u32,
    pub row_queue_is_on: bool,
}

/// A relation or a database, with the names that the reader may see. An OID is 0 where there is none.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Subject {
    pub dbid: u32,
    pub datname: Option<String>,
    pub relid: u32,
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
pub struct Relation {
    #[serde(flatten)]
    pub subject: Subject,
    pub relkind: Option<char>,
    pub root_relid: u32,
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
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Statement {
    #[serde(flatten)]
    pub database: Subject,
    pub queryid: Option<i64>,
    pub query: Option<String>,
    pub executions: u64,
    pub peak_relations: u64,
    pub missed_group_full: u64,
    pub waits: u64,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Table {
    pub relid: u32,
    pub partition_key: Vec<String>,
    /// Never scanned, and backing no constraint, replica identity or clustering.
    pub unused_indexes: Vec<u32>,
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

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Wait {
    #[serde(flatten)]
    pub subject: Subject,
    pub object: Option<String>,
    pub locktype: String,
    pub mode: String,
    pub wait_reason: Option<String>,
    pub pid: i32,
    pub queryid: Option<i64>,
    pub query: Option<String>,
    /// Since the epoch.
    pub started: f64,
    pub wait_time: f64,
    /// `None` while it lasts.
    pub outcome: Option<String>,
    pub blocker_pid: Option<i32>,
    pub root_pid: Option<i32>,
    pub root_state: Option<String>,
    pub root_usename: Option<String>,
    pub root_application_name: Option<String>,
    pub root_lock_queryid: Option<i64>,
    pub root_lock_query: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct DeadlockMember {
    #[serde(flatten)]
    pub subject: Subject,
    pub deadlock_id: i64,
    pub locktype: Option<String>,
    pub victim: bool,
    pub queryid: Option<i64>,
    pub query: Option<String>,
}

/// A database's row of `stat_locks` for its frozen XID.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct FrozenId {
    #[serde(flatten)]
    pub database: Subject,
    pub acquired: u64,
    pub waits: u64,
    pub total_wait_time: f64,
    pub total_hold_time: Option<f64>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct PredicateLock {
    #[serde(flatten)]
    pub subject: Subject,
    pub virtualtransaction: Option<String>,
    pub relkind: Option<char>,
    pub page_locks: u64,
    pub whole_relation: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct LockTable {
    pub nominal_capacity: u64,
    pub used_percent: f64,
    pub top_pid: Option<i32>,
    pub top_gid: Option<String>,
    pub top_count: Option<u64>,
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
