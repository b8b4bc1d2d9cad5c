//! The parts of the history that need no server. Times are in microseconds.

pub mod causes;
pub mod failures;
pub mod pile_ups;
pub mod records;
pub mod ring;
pub mod shelf;
pub mod tenure;

use pglockext_core::Timestamp;

/// 0 if the clock was set back.
fn elapsed(start: Timestamp, end: Timestamp) -> u64 {
    u64::try_from(end.saturating_sub(start)).unwrap_or(0)
}
