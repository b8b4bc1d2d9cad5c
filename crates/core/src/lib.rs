//! The vocabulary and arithmetic of lock accounting. Nothing here needs a server.

pub mod blocks;
pub mod command;
pub mod counters;
pub mod eviction;
pub mod fastpath;
pub mod fit;
pub mod row_key;
pub mod saved;
pub mod script_text;
pub mod sql_text;
pub mod tag;
pub mod words;

// The server's own types, for code that has no bindings to it.

pub type Oid = u32;
pub type TransactionId = u32;
/// Microseconds since 2000.
pub type Timestamp = i64;
/// A database, and a relation in it.
pub type RelationKey = (Oid, Oid);
