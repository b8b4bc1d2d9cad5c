//! Evidence of requests and transactions that fail without waiting. Durations are in milliseconds.

use pglockext_core::Timestamp;
use pglockext_history::failures::{ConflictCause, Granularity};
use serde::Deserialize;

use crate::evidence::{PartyEvidence, Subject};

/// Rows or an advisory key that are being refused now, because their holder is stuck.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct StuckHold {
    #[serde(flatten)]
    pub subject: Subject,
    pub object: String,
    pub refusals: u64,
    pub last_at: Timestamp,
    /// With the statement that took the lock.
    pub holder: PartyEvidence,
    pub pid: Option<i32>,
    pub gid: Option<String>,
    pub is_running: bool,
    pub is_session_lock: bool,
    /// How long it has been idle, or in its statement.
    pub still_for: f64,
    pub remedy_sql: Option<String>,
}

/// A serialization failure.
#[derive(Deserialize)]
pub struct FailureEvidence {
    #[serde(flatten)]
    pub subject: Subject,
    pub failure_id: u64,
    pub failed_at: Timestamp,
    pub granularity: Granularity,
    pub cause: ConflictCause,
    pub party: PartyEvidence,
    pub other_query: Option<String>,
}
