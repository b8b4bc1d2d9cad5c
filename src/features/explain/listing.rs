//! `explain_locks()`.

use std::collections::HashSet;

use pglockext_core::blocks::Blocks;
use pglockext_core::tag::{FIRST_USER_OID, LockMode, LockTag, LockType};

use super::ledger::Taken;
use super::trial::{self, TrialOptions};
use super::{TRACE_CAPACITY, held};
use crate::capture::trace;
use crate::lookup::describe::Described;
use crate::lookup::names::Names;
use crate::pg::{dry_run, objects};
use crate::sql::error::{Code, Error, Result};
use crate::sql::{Args, Interval, Rows, sql_rows};

sql_rows!(pglockext_explain_locks, explain_locks);

fn explain_locks(args: &Args, rows: &mut Rows) -> Result<()> {
    let statement: String = args.required("statement")?;
    let options = TrialOptions {
        run: args.required("run")?,
        lock_timeout_ms: lock_timeout_ms(args)?,
        unplannable_hint: "Pass run => true, which runs it and rolls back.",
        timeout_hint: "Try again later, or pass a longer lock_timeout. \
                       Others queue behind the statement while it waits.",
    };
    let ledger = trial::of(&statement, &options, Some(trace::start(TRACE_CAPACITY)?))?;
    let (locks, names) = (Vec::from_iter(ledger.into_locks()), Names::for_current_user());
    names.prefetch(locks.iter().filter_map(|taken| taken.tag.relation_key()));
    let is_new = |tag: &LockTag| is_created(tag, &names, options.lock_timeout_ms);
    let mut listed = Vec::new();
    for mut taken in locks {
        let is_new = options.run && is_new(&taken.tag);
        listed.push((after_rollback(&mut taken, is_new, &names), is_new, taken));
    }
    // What is dropped and made again under its name, as an index is by a change of type, is to
    // others one object, and they wait for the old one.
    let replaced: HashSet<String> = (listed.iter())
        .filter(|(_, is_new, taken)| !is_new && taken.mode == Some(LockMode::AccessExclusive))
        .map(|(described, ..)| described.object.clone())
        .collect();
    listed.retain(|(described, is_new, _)| !(*is_new && replaced.contains(&described.object)));
    for (seq, (described, is_new, taken)) in (1..).zip(listed) {
        let Taken { place, tag, mode, path, is_kept, .. } = taken;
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

/// Whether the rollback took the object away, so that nobody else could have asked for it.
fn is_created(tag: &LockTag, names: &Names, lock_timeout_ms: i32) -> bool {
    if tag.is(LockType::Object) && tag.field3 >= FIRST_USER_OID {
        let is_missing = dry_run::rolled_back(|| {
            dry_run::set_lock_timeout(lock_timeout_ms);
            dry_run::is_missing_object(tag.field2, tag.field3)
        });
        return is_missing.unwrap_or_else(|mut error| {
            if error.is(Code::ERRCODE_INTERNAL_ERROR) { false } else { error.rethrow() }
        });
    }
    tag.relation_key().is_some_and(|(dbid, relid)| names.is_missing(dbid, relid))
}

/// An object goes by the name that others know it by.
fn after_rollback(taken: &mut Taken, is_new: bool, names: &Names) -> Described {
    match taken.described.take() {
        Some(earlier) if is_new || is_nameless_object(&taken.tag) => earlier,
        _ => trial::describe(&taken.tag, taken.mode, names),
    }
}

fn is_nameless_object(tag: &LockTag) -> bool {
    tag.is(LockType::Object) && objects::name(tag.field2, tag.field3).is_none()
}

/// Zero would mean no limit to the server, and a trial must not hold up others for ever.
fn lock_timeout_ms(args: &Args) -> Result<i32> {
    let Interval(micros) = args.required("lock_timeout")?;
    let rounded_up = u64::try_from(micros).map(|micros| micros.div_ceil(1000));
    rounded_up.ok().and_then(|ms| i32::try_from(ms).ok()).filter(|&ms| ms > 0).ok_or_else(|| {
        let value = args.shown("lock_timeout");
        Error::invalid_argument("lock_timeout", value, "Use an interval from 1 ms to 24 days.")
    })
}
