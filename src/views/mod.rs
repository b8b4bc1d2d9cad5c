//! The views and plain functions. Their columns are declared in schema/.

pub mod activity;
pub mod blockers;
pub mod counters;
pub mod fastpath;
pub mod gids;
pub mod history;
pub mod info;
pub mod lock_table;
pub mod locks;
pub mod predicate_locks;
pub mod stat_backends;
pub mod stat_locks;
pub mod stat_relations;
pub mod stat_statements;
pub mod strong_locks;
pub mod waits;
