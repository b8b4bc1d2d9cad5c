//! Which locks a statement takes: `explain_locks()`, `fastpath_fit()` and `EXPLAIN (LOCKS)`.
//!
//! `trial` runs the statement and rolls it back, while `ledger` turns the hook's events into a
//! list of locks. `held` supplies those that make no event because they were held already.

mod fit;
mod held;
mod holders;
mod ledger;
mod listing;
mod pg;
mod summary;
mod trial;

/// Nothing here needs shared memory.
pub fn init() {}

/// The option also works after `LOAD`.
pub fn install_option() {
    crate::features::explain::pg::explain_option::install(summary::begin);
}

/// Events in one phase of one statement. Memory is touched only as it fills.
const TRACE_CAPACITY: usize = 1 << 20;
