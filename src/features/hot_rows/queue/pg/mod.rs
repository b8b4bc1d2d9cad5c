//! What the row queue needs from the executor, the heap and the latches.
//!
//! Errors pass through this code on their way out of a statement, so it calls the server through
//! raw externs, and none of it, nor any caller, may hold a value that has a destructor.

#![allow(unsafe_code)]

mod columns;
mod key;
mod plan;
mod row;
mod shortcut;
pub mod sleep;
mod target;
pub mod transaction;
mod upsert;

pub use plan::{MaySleep, Ticket, Watcher, watch};
pub use row::{ContendedRow, RowSighting, Standing};
pub use upsert::Upsert;
