//! What the hook has published about a process. Without the hook, nothing is known.

use pglockext_core::tag::{AwaitedRow, LockMode, LockTag};

use super::wait::Wait;
use crate::pg::wait_queues::Process;

/// The statement that took a lock.
#[derive(Clone, Debug)]
pub struct LockQuery {
    pub queryid: Option<i64>,
    pub text: Option<String>,
    /// False if another statement of the transaction could have been the one.
    pub exact: bool,
}

pub fn awaited_row(_waiter: Process, _tag: &LockTag) -> Option<AwaitedRow> {
    None
}

/// The statement by which `holder`, which holds the awaited lock in `mode`, got in the way of `wait`.
pub fn lock_query(_holder: Process, _mode: LockMode, _wait: &Wait) -> Option<LockQuery> {
    None
}

/// Whether the process is inside a savepoint, so that an error would keep its earlier locks.
pub fn in_savepoint(_process: Process) -> Option<bool> {
    None
}

/// Whether the lock outlasts its holder's transaction.
pub fn is_session_lock(_holder: Process, _tag: &LockTag, _mode: LockMode) -> Option<bool> {
    None
}
