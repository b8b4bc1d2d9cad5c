//! A request that the server has refused as a deadlock, and that is therefore in no queue.

use pglockext_core::tag::{LockMode, LockTag};

use super::hooked::{self, LockQuery};
use super::wait::Wait;
use crate::pg::wait_queues::{ProcWaiter, Process};
use crate::store::holdings;

impl Wait {
    pub fn refused(
        process: Process,
        tag: LockTag,
        mode: LockMode,
        blocker: Option<Process>,
    ) -> Self {
        let waiter = ProcWaiter { process, leader: process, mode, since: 0, clue: None };
        Self::in_lock_manager(tag, &waiter, blocker)
    }

    /// The statement by which `blocker` is in the way of a refused request. `is_queued` says that
    /// it waits for the same lock, and so may hold none of it.
    pub fn refused_by(&self, blocker: Process, is_queued: bool) -> Option<LockQuery> {
        let holdings = holdings::of(blocker.proc)?;
        let conflicts = || LockMode::in_mask(self.mode.conflicts()).rev();
        let listed = conflicts().find(|&mode| holdings.find(self.tag, mode).is_some());
        match listed.or(conflicts().next().filter(|_| !is_queued)) {
            Some(mode) => hooked::lock_query(blocker, mode, self),
            None => hooked::waiting_query(blocker),
        }
    }
}
