//! `timeline()`.

use pglockext_archive::SECOND;
use pglockext_core::counters::millis;

use super::set_keys;
use crate::archive::past;
use crate::sql::error::{Code, Error, Result};
use crate::sql::{Args, Interval, Rows, Time, sql_rows};

const MAX_BUCKETS: u64 = 100_000;
/// An `Interval` counts a month as this.
const MONTH: i64 = 30 * 86_400 * SECOND;

sql_rows!(pglockext_timeline, read);

fn read(args: &Args, rows: &mut Rows) -> Result<()> {
    let (span, Interval(bucket)) = (args.span("since", "until")?, args.required("bucket")?);
    if !(1..MONTH).contains(&bucket) {
        let hint = "Use a positive interval of less than 30 days. Months differ in length.";
        return Err(Error::invalid_argument("bucket", args.shown("bucket"), hint));
    }
    let buckets = span.end.abs_diff(span.start).div_ceil(bucket.unsigned_abs());
    if buckets > MAX_BUCKETS {
        return Err(Error::new(
            Code::ERRCODE_INVALID_PARAMETER_VALUE,
            format!("a bucket of {} divides the span into {buckets} buckets", args.shown("bucket")),
            format!("Use a longer bucket or a shorter span, for at most {MAX_BUCKETS} buckets."),
        ));
    }
    let names = past::names();
    past::timeline(span, bucket, |it| {
        rows.push(|row| {
            row.set("bucket_start", Time(it.bucket.start));
            set_keys(row, &it, &names);
            row.set("wait_time", millis(it.micros));
            row.set("sessions", it.sessions());
            row.set("bucket_end", Time(it.bucket.end));
        })
    })
}
