//! The settings of the hook and its statistics.

pub fn define() {}
