//! The evidence of a past span: what the history and the timeline have of it.

use std::ops::Range;

use pglockext_advice::evidence::{Evidence, Server};
use pglockext_core::saved::StatementKey;
use pglockext_history::causes::Cause;

use super::reader::Reader;
use super::sampled::{self, Share};
use super::{gather, waiting};
use crate::archive::past;
use crate::pg::clock::{self, Timestamp};
use crate::sql::error::Result;

/// Enough to say when a wait was last seen.
const BUCKETS: u64 = 12;

pub fn evidence(span: Range<Timestamp>) -> Result<Evidence> {
    let reader = Reader { now: span.end.min(clock::now()), ..Reader::new() };
    let causes = past::causes(span.clone())?.into_iter().map(|it| part_in(&span, it));
    let mut evidence = Evidence {
        server: Server { now: reader.now, ..gather::server()? },
        is_of_span: true,
        causes: causes.filter_map(|it| waiting::cause(&reader, it)).collect(),
        deadlocks: waiting::deadlocks(&reader, span.clone())?,
        serialization_failures: super::failures::serialization_failures(&reader, span.clone())?,
        ..Evidence::default()
    };
    let (mut rows, bucket) = (Vec::new(), clock::elapsed(span.start, reader.now).div_ceil(BUCKETS));
    past::timeline(span, bucket.max(1) as i64, |row| {
        rows.push(row);
        Ok(())
    })?;
    let examples = past::examples(rows.iter().map(|it| (it.userid, it.dbid, it.queryid)));
    let shares = rows.iter().map(|it| Share {
        statement: StatementKey {
            userid: it.userid,
            dbid: it.dbid,
            queryid: it.queryid,
            toplevel: true,
        },
        relation: it.relation,
        event: &it.event.1,
        micros: it.micros,
        last_seen: it.bucket.end,
    });
    let text_of = |key: StatementKey| examples.get(&(key.userid, key.dbid, key.queryid)).cloned();
    sampled::add(&reader, shares, text_of, &mut evidence);
    Ok(evidence)
}

/// Its waiting is taken to have been even.
fn part_in(span: &Range<Timestamp>, mut cause: Cause) -> Cause {
    let (start, end) = (cause.started_at.max(span.start), cause.last_seen.min(span.end));
    let whole = clock::elapsed(cause.started_at, cause.last_seen);
    let share = if whole == 0 { 1.0 } else { clock::elapsed(start, end) as f64 / whole as f64 };
    let times =
        std::iter::once(&mut cause.waiting.total).chain(cause.waiting.for_rows.values_mut());
    times.for_each(|time| *time = (*time as f64 * share) as u64);
    // Roots that take turns stay on record as lasting for a while after the last of them.
    let has_ended = cause.has_ended || !cause.is_stall || end < cause.last_seen;
    Cause { has_ended, last_seen: end, ..cause }
}
