//! The views and plain functions. Their columns are declared in schema/.

pub mod activity;
pub mod blockers;
pub mod counters;
pub mod fastpath;
pub mod gids;
pub mod lock_table;
pub mod locks;
pub mod predicate_locks;
pub mod strong_locks;
pub mod waits;
