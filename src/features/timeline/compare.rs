//! `compare()`.

use std::collections::BTreeMap;
use std::ops::Range;

use super::set_keys;
use crate::archive::past::{self, TimelineRow};
use crate::pg::clock::{self, Timestamp};
use crate::sql::error::{Error, Result};
use crate::sql::{Args, Rows, sql_rows};

sql_rows!(pglockext_compare, read);

fn read(args: &Args, rows: &mut Rows) -> Result<()> {
    let span = args.span("since", "until")?;
    // What has not happened yet would only thin the mean out.
    let span = span.start..span.end.min(clock::now()).max(span.start);
    let baseline = baseline(args, span.end.abs_diff(span.start), span.start)?;
    let mut by_key = BTreeMap::<_, (TimelineRow, [f64; 2])>::new();
    for (side, span) in [span, baseline].into_iter().enumerate() {
        past::timeline(span.clone(), span.end.saturating_sub(span.start).max(1), |it| {
            let key = (it.userid, it.dbid, it.queryid, it.relation, it.event.clone());
            let sessions = it.sessions();
            by_key.entry(key).or_insert((it, [0.0; 2])).1[side] += sessions;
            Ok(())
        })?;
    }
    let mut changes: Vec<_> = by_key.into_values().collect();
    changes.sort_by(|(_, a), (_, b)| (b[0] - b[1]).total_cmp(&(a[0] - a[1])));
    let statement = |it: &TimelineRow| (it.userid, it.dbid, it.queryid);
    let (names, examples) =
        (past::names(), past::examples(changes.iter().map(|it| statement(&it.0))));
    changes.iter().try_for_each(|(keys, [sessions, baseline_sessions])| {
        let example = examples.get(&statement(keys)).map(String::as_str);
        let example = (keys.userid != 0).then(|| names.viewer().example(keys.userid, example));
        rows.push(|row| {
            set_keys(row, keys, &names);
            row.set("sessions", *sessions);
            row.set("baseline_sessions", *baseline_sessions);
            row.set("example_query", example.flatten());
        })
    })
}

/// Unless both of its ends are given, it has the span's `length`.
fn baseline(args: &Args, length: u64, default_end: Timestamp) -> Result<Range<Timestamp>> {
    let (since, until) = ("baseline_since", "baseline_until");
    match (args.moment(since)?, args.moment(until)?) {
        (Some(start), Some(end)) if start == end => {
            let hint = format!("Use a time after \"{since}\".");
            Err(Error::invalid_argument(until, args.shown(until), hint))
        }
        (Some(_), Some(_)) => args.span(since, until),
        (Some(start), None) => Ok(start..start.saturating_add_unsigned(length)),
        (None, end) => {
            let end = end.unwrap_or(default_end);
            Ok(end.saturating_sub_unsigned(length)..end)
        }
    }
}
