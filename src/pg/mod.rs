//! Every version difference, raw extern and private layout, behind safe functions.

#![allow(unsafe_code)]

pub mod activity;
pub mod catalog;
pub mod clock;
pub mod coarse_scans;
pub mod fastpath_state;
pub mod invalidation;
pub mod lifecycle;
pub mod locallock;
pub mod lock_status;
pub mod lock_table_fill;
pub mod lockers;
pub mod memory;
pub mod multixact;
pub mod objects;
pub mod own_locks;
pub mod prepared;
pub mod process;
pub mod protocol;
pub mod query_hooks;
pub mod replication;
pub mod report;
pub mod roles;
pub mod safe_snapshot;
mod server_shmem;
pub mod sleepers;
pub mod startup;
pub mod statement;
mod status_array;
pub mod text;
pub mod tuples;
pub mod utc;
pub mod wait_queues;
pub mod waiting;
pub mod worker;
