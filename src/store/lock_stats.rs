//! Counts by lock type and mode: each backend's own, and the totals of those that have exited.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::Ordering;

use pglockext_core::Oid;
use pglockext_core::counters::LockTotals;
use pglockext_core::saved::{LockRow, OTHER_DATABASES};
use pglockext_lockfree::lock_counts::{KINDS, LockCell, MODES, kind_of};
use zerocopy::FromZeros;

use super::segment::Locked;
use super::slot::{self, Slot};
use super::status;
use crate::sql::error::Result;

/// Combinations of database, type and mode. A database uses about a dozen.
const RETIRED_ROWS: usize = 2048;
/// How far a row may stand from its hashed place.
const PROBES: usize = 64;

#[derive(FromZeros)]
struct Retired {
    dbid: Oid,
    /// The position in a backend's counts plus one; 0 if the row is free.
    kind: u8,
    /// Its database was dropped.
    is_obsolete: bool,
    cell: LockCell,
}

static RETIRED: Locked<Retired> = Locked::new(c"pglockext_locks");

pub fn request() {
    // The last rows, one for each kind, add up what is evicted from the others.
    RETIRED.request(|| RETIRED_ROWS + KINDS);
}

/// Moves an exiting backend's counts to the totals, and frees its slot.
pub fn retire(slot: &Slot) {
    debug_assert!(slot.is_own());
    let Ok(mut rows) = RETIRED.write() else { return };
    for (kind, totals) in slot.locks.current() {
        add_retired(&mut rows, slot.dbid.load(Ordering::Relaxed), kind, &totals);
    }
    slot.pid.store(0, Ordering::Release);
}

/// For start-up, when no other process runs.
pub fn restore(row: &LockRow) {
    let Ok(mut rows) = RETIRED.write() else { return };
    let kind = kind_of(row.lock_type, row.mode);
    if let Some(restored) = add_retired(&mut rows, row.dbid, kind, &row.totals) {
        restored.is_obsolete = row.is_obsolete;
    }
}

pub fn database_dropped(dbid: Oid) {
    let Ok(mut rows) = RETIRED.write() else { return };
    rows.iter_mut().filter(|row| row.dbid == dbid).for_each(|row| row.is_obsolete = true);
}

fn add_retired<'a>(
    rows: &'a mut [Retired],
    dbid: Oid,
    kind: usize,
    totals: &LockTotals,
) -> Option<&'a mut Retired> {
    let other = (dbid == OTHER_DATABASES).then_some(RETIRED_ROWS + kind);
    let kind = (kind < KINDS).then(|| kind as u8 + 1)?;
    let start = (dbid as usize).wrapping_mul(7919).wrapping_add(usize::from(kind) * 41);
    let places = (0..PROBES).map(|probe| start.wrapping_add(probe) % RETIRED_ROWS);
    let fits = |row: &Retired| row.kind == 0 || (row.dbid, row.kind) == (dbid, kind);
    let place =
        other.or_else(|| places.clone().find(|&place| fits(&rows[place]))).or_else(|| {
            let worth = |row: &Retired| (!row.is_obsolete, row.cell.counters.get().severity());
            let least = places.min_by_key(|&place| worth(&rows[place]))?;
            let (kind, totals) = (usize::from(rows[least].kind) - 1, rows[least].cell.get());
            add_retired(rows, OTHER_DATABASES, kind, &totals.unwrap_or_default());
            rows[least].cell.clear();
            status::peek()?.evicted.add(1);
            Some(least)
        })?;
    let row = &mut rows[place];
    (row.dbid, row.kind, row.is_obsolete) = (dbid, kind, false);
    row.cell.add(totals);
    Some(row)
}

pub fn rows() -> Result<Vec<LockRow>> {
    let mut sums = BTreeMap::<(u32, usize), LockTotals>::new();
    let retired = RETIRED.read()?;
    for row in retired.iter().filter(|row| row.kind != 0) {
        sums.extend(row.cell.get().map(|totals| ((row.dbid, usize::from(row.kind) - 1), totals)));
    }
    for slot in slot::all().iter().filter(|slot| slot.pid.load(Ordering::Acquire) != 0) {
        for (kind, totals) in slot.locks.current() {
            sums.entry((slot.dbid.load(Ordering::Relaxed), kind)).or_default().add(&totals);
        }
    }
    let obsolete: BTreeSet<u32> =
        retired.iter().filter(|row| row.is_obsolete).map(|row| row.dbid).collect();
    drop(retired);
    let row = |((dbid, kind), totals)| LockRow {
        dbid,
        lock_type: (kind / MODES) as u8,
        mode: (kind % MODES) as u8 + 1,
        totals,
        is_obsolete: obsolete.contains(&dbid),
    };
    Ok(sums.into_iter().map(row).collect())
}

pub fn reset() -> Result<()> {
    let mut rows = RETIRED.write()?;
    rows.iter_mut().filter(|row| row.kind != 0).for_each(FromZeros::zero);
    slot::used().for_each(|slot| slot.locks.reset());
    Ok(())
}
