//! `locks`: each row of `pg_locks`, decoded, with the statement that took it.

use std::cmp::Reverse;
use std::collections::HashMap;

use pglockext_core::fastpath::group_of;
use pglockext_core::tag::{LockMode, LockTag, LockType};

use crate::lookup::describe::{About, Described};
use crate::lookup::gids::Gids;
use crate::lookup::names::Names;
use crate::lookup::privileges::Viewer;
use crate::pg::lock_status::{self, Entry, Predicate};
use crate::pg::{fastpath_state, process};
use crate::sql::error::Result;
use crate::sql::{Args, Row, Rows, Time, Value, sql_rows};
use crate::store::published::{self, PublishedStatement};

sql_rows!(pglockext_locks, read);

fn read(_: &Args, rows: &mut Rows) -> Result<()> {
    let (entries, mut predicates) = (lock_status::entries(), lock_status::predicates());
    let (gids, names) = (Gids::read(), Names::for_current_user());
    let tags = entries.iter().map(|it| it.tag).chain(predicates.iter().map(|it| it.target));
    names.prefetch(tags.filter_map(|tag| tag.relation_key()));
    for (entry, mode, granted) in worst_first(&entries) {
        rows.push(|row| {
            row.set("pid", entry.owner.pid);
            row.set("gid", gids.of_owner(&entry.owner));
            row.set("virtualtransaction", entry.vxid.to_string());
            row.set("granted", granted);
            row.set("fastpath", entry.fastpath);
            row.set("waitstart", entry.wait_start.filter(|_| !granted).map(Time));
            let about = about(entry).filter(|_| !granted);
            Described::new(&entry.tag, mode, about, &names).set(row);
            set_places(row, entry, mode);
            set_statement(row, statement(entry, mode, granted), names.viewer());
        })?;
    }
    predicates.sort_unstable_by_key(|lock| (lock.pid, lock.vxid, lock.target));
    predicates.iter().try_for_each(|lock| rows.push(|row| set_predicate(row, lock, &gids, &names)))
}

/// Waits, oldest first; then the locks in their way; then the rest, strongest relation lock first.
fn worst_first(entries: &[Entry]) -> Vec<(&Entry, LockMode, bool)> {
    let mut awaited: HashMap<LockTag, u32> = HashMap::new();
    let mut locks = Vec::with_capacity(entries.len());
    for entry in entries {
        if let Some(mode) = entry.awaited {
            *awaited.entry(entry.tag).or_default() |= mode.bit();
        }
        locks.extend(entry.modes().map(|(mode, granted)| (entry, mode, granted)));
    }
    locks.sort_by_cached_key(|&(entry, mode, granted)| {
        let blocks = awaited.get(&entry.tag).is_some_and(|modes| modes & mode.conflicts() != 0);
        let since = entry.wait_start.filter(|_| !granted).unwrap_or(i64::MAX);
        (granted, since, !blocks, entry.tag.kind, Reverse(mode), entry.owner.pid, entry.tag)
    });
    locks
}

/// The row or key behind a wait for a transaction.
fn about(entry: &Entry) -> Option<About> {
    let proc = entry.owner.proc.filter(|_| entry.tag.is(LockType::Transaction))?;
    published::awaited_row(proc, entry.tag.field1).map(About::from)
}

/// The statement that took the lock or waits for it.
fn statement(entry: &Entry, mode: LockMode, granted: bool) -> Option<PublishedStatement> {
    let proc = entry.owner.proc?;
    if !granted {
        published::current_statement(proc)
    } else if entry.tag.is(LockType::VirtualXid) {
        // A transaction has this one from its start, before any statement.
        None
    } else {
        Some(published::lock_origin(proc, entry.tag, mode)?.statement)
    }
}

fn set_statement(row: &mut Row<'_>, statement: Option<PublishedStatement>, viewer: &Viewer) {
    let statement = statement.as_ref();
    let visible = statement.filter(|it| viewer.sees_role(it.login_role));
    row.set("lock_queryid", visible.and_then(PublishedStatement::queryid));
    row.set("lock_query", statement.and_then(|it| viewer.query(it.login_role, it.text.as_deref())));
}

/// Where the lock manager keeps the lock, or would.
fn set_places(row: &mut Row<'_>, Entry { tag, owner, .. }: &Entry, mode: LockMode) {
    let is_eligible = owner.pid.is_some() && tag.is_fastpath_eligible(mode, owner.dbid);
    let has_counter = tag.is(LockType::Relation) && tag.field1 != 0;
    row.set("group_no", is_eligible.then(|| group_of(tag.field2, process::fastpath_groups())));
    row.set("counter", has_counter.then(|| fastpath_state::counter_of(tag)));
    row.set("partition_no", fastpath_state::partition_of(tag));
}

fn set_predicate(row: &mut Row<'_>, lock: &Predicate, gids: &Gids, names: &Names) {
    row.set("pid", lock.pid);
    row.set("gid", gids.of_predicate(lock));
    row.set("virtualtransaction", lock.vxid.to_string());
    row.set("granted", true);
    row.set("fastpath", false);
    Described::predicate(&lock.target, names).set(row);
    for column in ["waitstart", "group_no", "counter", "partition_no", "lock_queryid", "lock_query"]
    {
        row.set(column, Value::Null);
    }
}
