//! `strong_locks`, `strong_counter()` and `counter_relations()`.

use std::cmp::Reverse;
use std::collections::HashMap;

use pglockext_core::fastpath::STRONG_COUNTERS;
use pglockext_core::tag::{LockMode, LockTag};

use crate::lookup::describe::Described;
use crate::lookup::gids::Gids;
use crate::lookup::names::Names;
use crate::pg::lock_status::{self, Entry};
use crate::pg::{fastpath_state, process};
use crate::sql::error::{Code, Error, Result, check_range};
use crate::sql::{Args, Rows, sql_rows, sql_value};

sql_rows!(pglockext_strong_locks, read);
sql_rows!(pglockext_counter_relations, counter_relations);
sql_value!(pglockext_strong_counter, strong_counter);

/// Each strong lock among `entries`, with its mode and whether it is granted.
pub fn among(entries: &[Entry]) -> impl Iterator<Item = (&Entry, LockMode, bool)> {
    entries.iter().flat_map(|entry| {
        let strong = entry.modes().filter(|&(mode, _)| entry.tag.is_strong(mode));
        strong.map(move |(mode, granted)| (entry, mode, granted))
    })
}

fn read(_: &Args, rows: &mut Rows) -> Result<()> {
    let entries = lock_status::entries();
    // Read each counter once and before any name, so that it is as close to the copy as can be.
    let mut values = HashMap::new();
    let mut locks = Vec::new();
    for (entry, mode, granted) in among(&entries) {
        let counter = fastpath_state::counter_of(&entry.tag);
        let value = *values.entry(counter).or_insert_with(|| fastpath_state::strong_count(counter));
        locks.push((counter, value, entry, mode, granted));
    }
    locks.sort_unstable_by_key(|&(counter, value, entry, mode, granted)| {
        (Reverse(value), counter, entry.tag, !granted, entry.wait_start, entry.owner, mode)
    });
    let (names, gids) = (Names::for_current_user(), Gids::read());
    names.prefetch(locks.iter().filter_map(|(_, _, entry, ..)| entry.tag.relation_key()));
    for (counter, value, entry, mode, granted) in locks {
        rows.push(|row| {
            row.set("counter", counter);
            row.set("counter_value", value);
            row.set("pid", entry.owner.pid);
            row.set("gid", gids.of_owner(&entry.owner));
            row.set("granted", granted);
            Described::new(&entry.tag, mode, None, &names).set(row);
        })?;
    }
    Ok(())
}

fn strong_counter(args: &Args) -> Result<Option<u32>> {
    let dbid = args.optional::<u32>("dbid")?.unwrap_or_else(process::database);
    let relid = args.optional::<u32>("relid")?;
    let unshared = relid.filter(|&relid| dbid != 0 && !fastpath_state::is_shared_relation(relid));
    Ok(unshared.map(|relid| fastpath_state::counter_of(&LockTag::relation(dbid, relid))))
}

fn counter_relations(args: &Args, rows: &mut Rows) -> Result<()> {
    let Some(counter) = args.optional::<i32>("counter")? else { return Ok(()) };
    let counter = check_range("counter", counter, 0..=STRONG_COUNTERS as i32 - 1)?;
    let mut relids = fastpath_state::relations_of_counter(counter as u32).ok_or_else(|| {
        Error::new(
            Code::ERRCODE_LOCK_NOT_AVAILABLE,
            "could not read pg_class without waiting",
            "See pglockext.strong_locks and pglockext.lock_table for the cause, and try again.",
        )
    })?;
    relids.sort_unstable();
    let names = Names::for_current_user();
    names.prefetch(relids.iter().map(|&relid| (process::database(), relid)));
    relids.into_iter().try_for_each(|relid| {
        rows.push(|row| {
            row.set("relid", relid);
            row.set("relation_name", names.relation(process::database(), relid));
        })
    })
}
