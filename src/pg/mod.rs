//! What several modules need from the server: version differences, raw externs and private layouts,
//! behind safe functions. It calls nothing above it but what has been registered.

#![allow(unsafe_code)]

pub mod active;
pub mod activity;
pub mod awaited_key;
pub mod buffers;
pub mod catalog;
pub mod clock;
pub mod coarse_scans;
pub mod dry_run;
pub mod fastpath_state;
pub mod invalidation;
pub mod key_words;
pub mod latch;
mod lease;
pub mod lifecycle;
pub mod local;
pub mod locallock;
pub mod lock_status;
pub mod lock_table_fill;
pub mod lockers;
pub mod memory;
pub mod multixact;
pub mod object_access;
pub mod objects;
pub mod obstacles;
pub mod own_locks;
pub mod partitions;
pub mod plan_walk;
pub mod prepared;
pub mod process;
pub mod protocol;
pub mod query_hooks;
pub mod raised;
pub mod replication;
pub mod report;
pub mod roles;
pub mod rw_conflicts;
pub mod safe_snapshot;
mod server_shmem;
pub mod signal;
pub mod sleepers;
pub mod spi;
pub mod stages;
pub mod startup;
pub mod statement;
mod status_array;
pub mod text;
pub mod timer;
pub mod transaction_events;
mod try_lock;
pub mod tuples;
pub mod utc;
mod utility_ids;
pub mod wait_event;
pub mod wait_queues;
pub mod waiting;
pub mod worker;
pub mod writing_queries;

pub const MAJOR: u32 = pgrx::pg_sys::PG_VERSION_NUM / 10_000;
