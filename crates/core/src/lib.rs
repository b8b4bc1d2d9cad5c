//! The vocabulary and arithmetic of lock accounting. Nothing here needs a server.

pub mod command;
pub mod counters;
pub mod eviction;
pub mod fastpath;
pub mod fit;
pub mod saved;
pub mod script_text;
pub mod sql_text;
pub mod tag;
pub mod words;
