//! The parts of `check_migration` that need no server.

mod clause;
pub mod safer;
pub mod split;
pub mod verdict;
