//! `fastpath_groups`, `fastpath_backends` and `fastpath_group()`.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use pglockext_core::fastpath::{SLOTS_PER_GROUP, group_of, groups_for};

use crate::lookup::activity::set_activity;
use crate::lookup::names::Names;
use crate::pg::activity::Activity;
use crate::pg::lock_status::{self, Entry, Owner};
use crate::pg::{fastpath_state, process};
use crate::sql::error::{Result, check_range};
use crate::sql::{Args, Rows, sql_rows, sql_value};

sql_rows!(pglockext_fastpath_groups, read_groups);
sql_rows!(pglockext_fastpath_backends, read_backends);
sql_value!(pglockext_fastpath_group, fastpath_group);

/// The server's own range for `max_locks_per_transaction`.
const SIZES: std::ops::RangeInclusive<i32> = 10..=i32::MAX;

/// One backend's eligible relations in one group.
#[derive(Default)]
struct Group {
    in_slots: Vec<u32>,
    overflowed: Vec<u32>,
}

/// A backend that holds a fast-path-eligible lock.
struct Backend {
    owner: Owner,
    /// By number; empty groups are absent.
    groups: BTreeMap<u32, Group>,
}

impl Backend {
    fn used(&self) -> usize {
        self.groups.values().map(|group| group.in_slots.len()).sum()
    }

    fn overflowed(&self) -> usize {
        self.groups.values().map(|group| group.overflowed.len()).sum()
    }

    fn full_groups(&self) -> usize {
        self.groups.values().filter(|group| group.in_slots.len() == SLOTS_PER_GROUP).count()
    }
}

/// Worst first.
fn backends() -> Vec<Backend> {
    let mut owners: BTreeMap<Owner, BTreeMap<u32, Group>> = BTreeMap::new();
    for (owner, slots) in fastpath_state::slots_in_use() {
        let groups = owners.entry(owner).or_default();
        for slot in slots {
            groups.entry(slot.group).or_default().in_slots.push(slot.relid);
        }
    }
    for entry in lock_status::entries().into_iter().filter(Entry::is_overflow) {
        let (groups, relid) = (owners.entry(entry.owner).or_default(), entry.tag.field2);
        let number = group_of(relid, process::fastpath_groups());
        groups.entry(number).or_default().overflowed.push(relid);
    }
    for group in owners.values_mut().flat_map(BTreeMap::values_mut) {
        group.in_slots.sort_unstable();
    }
    let mut backends: Vec<_> =
        owners.into_iter().map(|(owner, groups)| Backend { owner, groups }).collect();
    backends.sort_by_cached_key(|backend| Reverse((backend.overflowed(), backend.used())));
    backends
}

fn read_groups(_: &Args, rows: &mut Rows) -> Result<()> {
    let (names, empty) = (Names::for_current_user(), Group::default());
    for Backend { owner, groups } in backends() {
        let relids = groups.values().flat_map(|group| &group.in_slots);
        names.prefetch(relids.map(|&relid| (owner.dbid, relid)));
        for number in 0..process::fastpath_groups() {
            let group = groups.get(&number).unwrap_or(&empty);
            let name = |&relid: &u32| names.relation(owner.dbid, relid);
            rows.push(|row| {
                row.set("pid", owner.pid);
                row.set("dbid", owner.dbid);
                row.set("datname", names.database(owner.dbid));
                row.set("group_no", number);
                row.set("slots", SLOTS_PER_GROUP);
                row.set("used", group.in_slots.len());
                row.set("overflowed", group.overflowed.len());
                row.set("relids", group.in_slots.clone());
                row.set("relation_names", group.in_slots.iter().map(name).collect::<Vec<_>>());
            })?;
        }
    }
    Ok(())
}

fn read_backends(_: &Args, rows: &mut Rows) -> Result<()> {
    let (names, groups) = (Names::for_current_user(), process::fastpath_groups());
    for backend in backends() {
        let Owner { pid, proc, .. } = backend.owner;
        let activity = proc.zip(pid).and_then(|(proc, pid)| Activity::read(proc, pid));
        rows.push(|row| {
            row.set("pid", pid);
            row.set("groups", groups);
            row.set("slots", groups as usize * SLOTS_PER_GROUP);
            row.set("used", backend.used());
            row.set("full_groups", backend.full_groups());
            row.set("overflowed", backend.overflowed());
            set_activity(row, activity.as_ref(), &names);
        })?;
    }
    Ok(())
}

fn fastpath_group(args: &Args) -> Result<Option<u32>> {
    let groups = match args.optional::<i32>("max_locks_per_transaction")? {
        Some(size) => groups_for(check_range("max_locks_per_transaction", size, SIZES)? as u32),
        None => process::fastpath_groups(),
    };
    let relid = args.optional::<u32>("relid")?;
    let unshared = relid.filter(|&relid| !fastpath_state::is_shared_relation(relid));
    Ok(unshared.map(|relid| group_of(relid, groups)))
}
