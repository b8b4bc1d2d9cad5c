//! The queries for the part of a report that is about a span of time.

use std::ops::Range;

use pglockext_archive::SECOND;

use crate::archive::past;
use crate::pg::clock::{self, Timestamp};
use crate::sql::error::Result;

const HOUR: i64 = 3600 * SECOND;
const BUCKETS: u64 = 120;
/// The longest that `timeline()` takes, in seconds.
const LONGEST_BUCKET: u64 = 29 * 86_400;
/// From 1970 to 2000.
const EPOCH: f64 = 946_684_800.0;

/// As much of the last hour as the timeline has.
pub fn lately() -> Result<Range<Timestamp>> {
    let (end, mut start) = (clock::now() / SECOND * SECOND, None);
    past::timeline(end - HOUR..end, 10 * SECOND, |row| {
        start.get_or_insert(row.bucket.start);
        Ok(())
    })?;
    Ok(start.unwrap_or(end - HOUR)..end + SECOND)
}

fn literal(at: Timestamp) -> String {
    format!("to_timestamp({:.6})", at as f64 / 1e6 + EPOCH)
}

/// As two arguments.
pub fn arguments(span: &Range<Timestamp>) -> String {
    format!("{}, {}", literal(span.start), literal(span.end))
}

/// `age` and `duration` place an event on the timeline.
pub fn incidents(now: Timestamp) -> String {
    format!(
        "(SELECT *, date_part('epoch', {} - started_at) * 1000 AS age,
                 date_part('epoch', coalesce(ended_at, clock_timestamp()) - started_at) * 1000 AS duration
          FROM pglockext.read_incidents())",
        literal(now)
    )
}

pub fn deadlocks(now: Timestamp) -> String {
    format!(
        "(SELECT *, date_part('epoch', {} - detected_at) * 1000 AS age FROM pglockext.read_deadlocks())",
        literal(now)
    )
}

/// `age` and `duration` are as an incident's, and `quarters` divide it.
pub fn bounds(span: &Range<Timestamp>, now: Timestamp) -> String {
    format!(
        "SELECT since, until, date_part('epoch', {} - since) * 1000 AS age,
                date_part('epoch', until - since) * 1000 AS duration,
                ARRAY(SELECT since + (until - since) * n / 4 FROM generate_series(0, 4) n) AS quarters
         FROM (VALUES ({})) span (since, until)",
        literal(now),
        arguments(span)
    )
}

/// `after` and `duration` place a bucket in the span.
pub fn sessions(span: &Range<Timestamp>) -> String {
    let seconds = clock::elapsed(span.start, span.end).div_ceil(BUCKETS * SECOND as u64);
    format!(
        "(SELECT bucket_start, wait_event_type, wait_event, sum(sessions) AS sessions,
                 date_part('epoch', bucket_start - since) * 1000 AS after,
                 date_part('epoch', bucket_end - bucket_start) * 1000 AS duration
          FROM (VALUES ({})) span (since, until), pglockext.timeline(since, until, '{} s')
          GROUP BY 1, 2, 3, bucket_end, since ORDER BY 1, 2, 3)",
        arguments(span),
        seconds.clamp(1, LONGEST_BUCKET),
    )
}
