//! The history on disk. docs/internals/history-on-disk.md describes the format, and why it is so.
//! Times are in microseconds.

pub mod appender;
pub mod events;
pub mod folder;
pub mod frame;
pub mod ids;
pub mod labels;
pub mod late_ids;
pub mod rollup;
pub mod series;
pub mod slice;
pub mod timeline;

use std::ops::Range;

use pglockext_core::Timestamp;

/// It ends each file's name. Raise it with any change to what a file holds, and go on reading the older ones.
pub const FORMAT_VERSION: u32 = 1;
pub const SECOND: i64 = 1_000_000;
pub const ALL_TIME: Range<Timestamp> = Timestamp::MIN..Timestamp::MAX;

/// Rounds down to a multiple of `width`.
fn floor(at: Timestamp, width: i64) -> Timestamp {
    at.saturating_sub(at.rem_euclid(width))
}

fn ceil(at: Timestamp, width: i64) -> Timestamp {
    floor(at.saturating_add(width - 1), width)
}
