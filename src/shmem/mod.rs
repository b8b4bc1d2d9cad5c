//! What backends share.

pub mod segment;
