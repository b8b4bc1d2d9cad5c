//! `explain_locks()`.

use pglockext_core::tag::{LockTag, LockType};

use super::blocks::Blocks;
use super::ledger::Taken;
use super::trial::{self, Options};
use super::{TRACE_CAPACITY, held};
use crate::describe::Described;
use crate::error::{Error, Result};
use crate::hook::trace;
use crate::names::Names;
use crate::pg::objects;
use crate::sql::{Args, Interval, Rows, sql_rows};

sql_rows!(pglockext_explain_locks, explain_locks);

fn explain_locks(args: &Args, rows: &mut Rows) -> Result<()> {
    let statement: String = args.required("statement")?;
    let options = Options {
        run: args.required("run")?,
        lock_timeout_ms: milliseconds(args.required("lock_timeout")?)?,
        unplannable_hint: "Pass run => true, which runs it and rolls back.",
        timeout_hint: "Try again later, or pass a longer lock_timeout. \
                       Others queue behind the statement while it waits.",
    };
    let ledger = trial::of(&statement, &options, Some(trace::start(TRACE_CAPACITY)?))?;
    let (locks, names) = (Vec::from_iter(ledger.into_locks()), Names::for_current_user());
    names.prefetch(locks.iter().filter_map(|taken| taken.tag.relation_key()));
    for (seq, taken) in (1..).zip(locks) {
        let Taken { place, tag, mode, path, is_kept, .. } = taken;
        let (described, is_new) = after_rollback(taken, &names);
        let blocks = match mode {
            Some(mode) if !is_new => Blocks::of(&tag, mode),
            _ => Some(Blocks::Nothing),
        };
        rows.push(|row| {
            row.set("seq", seq);
            row.set("statement_no", place.statement_no);
            row.set("phase", place.phase.name());
            described.set(row);
            row.set("path", path.name());
            row.set("group_no", mode.and_then(|mode| held::group(&tag, mode)));
            row.set("blocks", blocks.map(Blocks::name));
            row.set("until_commit", is_kept);
        })?;
    }
    Ok(())
}

/// An object goes by the name that others know it by. Also says whether the lock is on a relation
/// that the statement created, which nobody else could ask for.
fn after_rollback(taken: Taken, names: &Names) -> (Described, bool) {
    let tag = &taken.tag;
    let is_new = tag.relation_key().is_some_and(|(dbid, relid)| names.is_missing(dbid, relid));
    match taken.described {
        Some(earlier) if is_new || is_nameless_object(tag) => (earlier, is_new),
        _ => (trial::describe(tag, taken.mode, names), is_new),
    }
}

fn is_nameless_object(tag: &LockTag) -> bool {
    tag.is(LockType::Object) && objects::name(tag.field2, tag.field3).is_none()
}

/// Zero would mean no limit to the server, and a trial must not hold up others for ever.
fn milliseconds(Interval(micros): Interval) -> Result<i32> {
    let rounded_up = u64::try_from(micros).map(|micros| micros.div_ceil(1000));
    rounded_up.ok().and_then(|ms| i32::try_from(ms).ok()).filter(|&ms| ms > 0).ok_or_else(|| {
        let value = format!("{} ms", micros as f64 / 1000.0);
        Error::invalid_argument("lock_timeout", value, "Use an interval from 1 ms to 24 days.")
    })
}
