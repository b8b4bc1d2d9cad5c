//! The views and plain functions. Their columns are declared in schema/.

mod blockers;
pub mod counters;
mod fastpath;
mod history;
mod info;
mod lock_table;
mod locks;
mod predicate_locks;
mod stat_backends;
mod stat_locks;
mod stat_relations;
mod stat_statements;
mod strong_locks;
mod waits;
