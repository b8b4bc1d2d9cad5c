//! Waits in the row queue, which the lock manager knows nothing of.

use pglockext_core::tag::LockTag;

/// A backend that waits for its turn at a row.
#[derive(Clone, Copy, Debug)]
pub struct Turn {
    /// `PGPROC` numbers.
    pub waiter: usize,
    pub ahead: usize,
    /// The row, as the tag of a tuple lock.
    pub row: LockTag,
    pub since: i64,
}

/// Every such wait. Takes no lock while there is none.
pub fn all() -> Vec<Turn> {
    Vec::new()
}
