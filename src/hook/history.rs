//! Hands finished waits and deadlocks to the history.

use pglockext_core::counters::Outcome;
use pglockext_core::tag::{AwaitedRow, LockMode, LockTag};

use crate::pg::clock::Timestamp;

#[derive(Clone, Copy)]
pub struct FinishedWait {
    pub tag: LockTag,
    pub mode: LockMode,
    pub row: Option<AwaitedRow>,
    pub started_at: Timestamp,
    pub ended_at: Timestamp,
    pub outcome: Outcome,
}

/// Runs in a lock callback, perhaps before the statement has an id.
pub fn wait_ended(_wait: &FinishedWait) {}

/// Runs in the victim's error callback, while the other members still wait.
pub fn deadlock_found(_tag: LockTag, _mode: LockMode, _row: Option<AwaitedRow>) {}

/// Runs after `statement::defer_work`, once the statement is named or has failed. It may lock.
pub fn flush() {}
