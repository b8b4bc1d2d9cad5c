//! The parts of a load run that need no server: the built-in workloads, the checks on their
//! arguments, and the arithmetic of the results.

pub mod argument;
mod catalog;
pub mod fault;
pub mod latency;
pub mod params;
pub mod run;
pub mod settings;
pub mod tally;
pub mod workload;

pub use catalog::WORKLOADS;
