//! The views and plain functions. Their columns are declared in schema/.

pub mod activity;
pub mod counters;
