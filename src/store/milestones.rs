//! How far a backend has come in its statement and transaction, where the server does not say.
//! Only the backend writes, and each word stands alone, so nothing is locked.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use zerocopy::FromZeros;

use super::slot;

/// Transactions are named by their local ID, as in a virtual transaction ID.
#[derive(FromZeros)]
pub struct Milestones {
    /// The latest transaction that has begun to commit or prepare.
    pub committing: AtomicU32,
    /// The first two relations that the latest statement to ask for any wanted in
    /// ShareUpdateExclusive mode. For a `CONCURRENTLY` command: its table, then its index or
    /// partition. `DETACH PARTITION` holds no lock on either while it waits.
    pub maintained: [AtomicU32; 2],
    /// The transaction that asked for the first of those.
    pub maintained_in: AtomicU32,
}

impl Milestones {
    /// `None` for a process without the hook.
    pub fn of(proc: usize, pid: i32) -> Option<&'static Self> {
        slot::all().get(proc).filter(|it| it.pid.load(Relaxed) == pid).map(|it| &it.milestones)
    }

    pub fn maintained(&self) -> [Option<u32>; 2] {
        self.maintained.each_ref().map(|it| Some(it.load(Relaxed)).filter(|&relid| relid != 0))
    }
}
