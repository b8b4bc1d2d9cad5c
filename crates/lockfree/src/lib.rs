//! The structures that processes share without a lock. Each is made of atomics and starts as zeros.
//!
//! Their writers run in lock callbacks, so they neither allocate nor panic. `tests/races` has what
//! each promises under concurrency. It runs on threads, under Miri, and under loom, which tries
//! every interleaving and every order in which the stores may be seen.

#![forbid(unsafe_code)]

pub mod awaited_row;
pub mod cache;
pub mod change_count;
pub mod count;
pub mod directory;
pub mod holdings;
pub mod lock_counts;
pub mod mailbox;
#[cfg(feature = "loom")]
pub mod modeled;
pub mod note;
pub mod release;
pub mod story;
pub mod tallies;
pub mod text_area;
pub mod trail;
pub mod wakeup;
pub mod witness;

#[cfg(feature = "loom")]
pub use modeled as atomic;
#[cfg(not(feature = "loom"))]
pub use std::sync::atomic;

use pglockext_core::Timestamp;
