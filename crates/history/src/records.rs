//! What is remembered. Records hold OIDs, not names, so that each reader's rights apply.
//!
//! They are stored on disk too: see `pglockext_archive::events` before changing one.

use std::net::IpAddr;

use pglockext_core::Oid;
use pglockext_core::counters::Outcome;
use pglockext_core::row_key::RowKey;
use pglockext_core::tag::{LockMode, LockTag};
use pglockext_core::words::About;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::Timestamp;
use crate::shelf::Shelved;

/// The most bytes of a statement's text.
pub const MAX_QUERY: usize = 1021;
/// The most bytes of an application's name or a prepared transaction's.
pub const MAX_LABEL: usize = 200;
/// The most bytes of an encoded [`Blame`].
pub const MAX_BLAME: usize = 5400;
/// The most bytes of an encoded [`Incident`].
pub const MAX_INCIDENT: usize = 4288;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LockRecord {
    pub tag: LockTag,
    pub mode: LockMode,
    pub about: Option<About>,
    /// As `wait_reason`.
    pub reason: String,
    #[serde(default)]
    pub key: Option<RowKey>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StatementRecord {
    pub queryid: Option<i64>,
    pub text: Option<String>,
}

/// A backend or a prepared transaction.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Party {
    pub pid: Option<i32>,
    pub gid: Option<String>,
    /// Whose privileges show its queries; 0 for none.
    pub role: Oid,
    pub application_name: Option<String>,
    pub client_addr: Option<IpAddr>,
    pub state: Option<String>,
    pub xact_start: Option<Timestamp>,
    /// Its running or latest statement.
    pub query: StatementRecord,
    /// The statement by which it was in somebody's way.
    pub lock_query: StatementRecord,
}

/// Who held a waiter up.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Blame {
    pub awaited: LockRecord,
    pub blocker: Party,
    /// `None` if the blocker is the root.
    pub root: Option<Party>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WaitRecord {
    pub incident_id: Option<u64>,
    pub started_at: Timestamp,
    pub duration: u64,
    pub outcome: Option<Outcome>,
    pub lock: LockRecord,
    pub waiter: Party,
    pub blocker: Option<Party>,
    /// `None` if the blocker is the root.
    pub root: Option<Party>,
}

/// A root, and the lock by which it held up the most, in the mode that it held.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Culprit {
    pub lock: Option<LockRecord>,
    pub party: Party,
    pub queued: Option<QueuedRequest>,
}

/// A request for a strong lock on a table that waits for the root, with others in the queue behind it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct QueuedRequest {
    pub pid: i32,
    pub role: Oid,
    pub application_name: Option<String>,
    pub query: StatementRecord,
    pub mode: LockMode,
    /// How long it had waited when it was seen.
    pub waited: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Incident {
    pub id: u64,
    pub started_at: Timestamp,
    pub last_seen: Timestamp,
    pub ended_at: Option<Timestamp>,
    pub peak_waiters: usize,
    pub total_wait: u64,
    pub root_changes: u64,
    pub culprit: Culprit,
    pub is_ended_by_timeout: bool,
}

impl Shelved for Incident {
    fn id(&self) -> u64 {
        self.id
    }

    fn total_wait(&self) -> u64 {
        self.total_wait
    }

    fn has_ended(&self) -> bool {
        self.ended_at.is_some()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Deadlock {
    pub detected_at: Timestamp,
    /// The victim, then each one's blocker, with what each waited for.
    pub members: Vec<(Party, Option<LockRecord>)>,
}

/// One of a transaction's statements.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PastStatement {
    pub seq: u32,
    pub started_at: Option<Timestamp>,
    /// `None` while it runs, and where the end was not noted.
    pub ended_at: Option<Timestamp>,
    pub is_running: bool,
    pub query: StatementRecord,
    pub took_lock: bool,
}

/// What the transaction of an incident's root had done. An incident can have several: the last counts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RootStory {
    pub incident_id: u64,
    pub seen_at: Timestamp,
    pub pid: i32,
    pub role: Oid,
    pub xact_start: Option<Timestamp>,
    pub statements: Vec<PastStatement>,
}

impl RootStory {
    pub fn is_of(&self, root: &Party) -> bool {
        (Some(self.pid), self.xact_start) == (root.pid, root.xact_start)
    }
}

pub fn encode(record: &impl Serialize) -> Vec<u8> {
    // Writing these types to a vector cannot fail.
    postcard::to_stdvec(record).unwrap_or_default()
}

/// Ignores what follows the record.
pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    postcard::from_bytes(bytes).ok()
}

/// The whole characters of `text` that fit in `max` bytes.
pub fn clip(text: &str, max: usize) -> String {
    text[..text.floor_char_boundary(max)].to_owned()
}
