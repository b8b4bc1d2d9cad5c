//! What happened: finished waits, incidents and deadlocks. docs/history.md says how they are made.
//!
//! Only the waiter knows exactly when and how its wait ended, and only an onlooker can see who held
//! it up. So the sampler leaves a [`notes`] entry for each waiter, and a waiter whose wait was long
//! adds it to its own record in the [`log`].

pub mod log;
pub mod notes;
pub mod releases;
pub mod settings;
pub mod shared_ring;
pub mod slices;

pub fn init() {
    settings::define();
    notes::request();
    releases::request();
    log::request();
    slices::request();
}

/// Counts something that is missing from the history, in `info.dropped`.
pub fn count_dropped() {
    crate::store::status::peek().inspect(|status| status.dropped.add(1));
}
