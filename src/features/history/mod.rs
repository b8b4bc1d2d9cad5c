//! Past waits, incidents and deadlocks.

pub mod incidents;
mod views;
pub mod waits;
