//! The locks and waits of this moment. These views also work without preloading.

mod blockers;
mod fastpath;
mod lock_table;
mod locks;
mod predicate_locks;
mod strong_locks;
mod waits;
