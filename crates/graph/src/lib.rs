//! Who waits for whom, worked out from a copy of the lock queues.
//!
//! A waiter is blocked by each holder of a conflicting mode (a hard edge), and by each
//! conflicting waiter ahead of it (a soft edge). A queue of *n* has about *n*²/2 such edges, so
//! [`Graph::new`] never lists them; only [`Graph::blockers`] does, for one waiter at a time.

mod components;
mod edges;
pub mod fold;
mod forest;
mod graph;
mod queues;
pub mod remedy;

pub use edges::{Edge, EdgeKind, Hold};
pub use graph::{Graph, Node, Root};
pub use queues::{GraphParty, Holder, Modes, PartyId, Queue, WaitId, Waiter};
