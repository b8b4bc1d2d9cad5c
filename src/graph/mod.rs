//! Who waits for whom now, why, and what to do about it.
//!
//! A [`Snapshot`] is a copy of the wait queues with its analysis. It needs no database and no
//! transaction, so the sampler takes one too. [`Blocker`] adds what a person needs to know of a root.

mod actor;
mod aftermath;
mod blocker;
mod explanation;
mod hooked;
mod kind;
pub mod party;
pub mod refusals;
mod refused;
pub mod remedy;
mod remedy_sql;
mod risk;
mod snapshot;
mod stall;
pub mod story;
mod transaction_wait;
pub mod tree;
mod wait;
pub mod words;

pub use actor::{Actor, Actors};
pub use blocker::Blocker;
pub use hooked::LockQuery;
pub use kind::BlockerKind;
pub use snapshot::Snapshot;
pub use wait::{Reason, Wait};
