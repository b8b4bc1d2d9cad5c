//! Counts by lock type and mode: each backend's own, and the totals of those that have exited.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering};

use pglockext_core::counters::{LockTotals, WAIT_BUCKETS, wait_bucket};
use pglockext_core::saved::LockRow;
use pglockext_core::tag::{LockMode, LockType};
use zerocopy::FromZeros;

use super::cells::{Count, SharedCounters};
use super::segment::Locked;
use super::slot::{self, Slot};
use super::status;
use crate::error::Result;

const MODES: usize = LockMode::ALL.len();
const KINDS: usize = LockType::ALL.len() * MODES;
/// Combinations of database, type and mode. A database uses about a dozen.
const RETIRED_ROWS: usize = 2048;
/// How far a row may stand from its hashed place.
const PROBES: usize = 64;

#[derive(FromZeros)]
pub struct LockCell {
    pub counters: SharedCounters,
    total_hold: Count,
    max_hold: Count,
    wait_histogram: [Count; WAIT_BUCKETS],
}

impl LockCell {
    #[inline]
    pub fn held_for(&self, micros: u64) {
        self.total_hold.add_own(micros);
        self.max_hold.set(self.max_hold.get().max(micros));
    }

    pub fn waited_for(&self, micros: u64) {
        self.wait_histogram.get(wait_bucket(micros)).inspect(|bucket| bucket.add_own(1));
    }

    fn get(&self) -> Option<LockTotals> {
        let totals = LockTotals {
            counters: self.counters.get(),
            total_hold: self.total_hold.get(),
            max_hold: self.max_hold.get(),
            wait_histogram: self.wait_histogram.each_ref().map(Count::get),
        };
        (totals != LockTotals::default()).then_some(totals)
    }

    fn add(&self, more: &LockTotals) {
        self.counters.add(&more.counters);
        self.total_hold.add(more.total_hold);
        self.max_hold.raise_to(more.max_hold);
        self.wait_histogram
            .iter()
            .zip(more.wait_histogram)
            .for_each(|(count, more)| count.add(more));
    }

    fn clear(&self) {
        self.counters.clear();
        self.wait_histogram
            .iter()
            .chain([&self.total_hold, &self.max_hold])
            .for_each(|it| it.set(0));
    }
}

/// Only its owner may write the cells, so a reset just marks them. Readers take marked cells for
/// zero, and the owner clears them before it counts again.
#[derive(FromZeros)]
pub struct BackendLocks {
    was_reset: AtomicBool,
    cells: [LockCell; KINDS],
}

#[derive(FromZeros)]
struct Retired {
    dbid: u32,
    /// The position in [`BackendLocks`] plus one; 0 if the row is free.
    kind: u8,
    /// Its database was dropped.
    is_obsolete: bool,
    cell: LockCell,
}

static RETIRED: Locked<Retired> = Locked::new(c"pglockext_locks");

pub fn request() {
    RETIRED.request(|| RETIRED_ROWS);
}

#[inline]
fn kind_of(lock_type: u8, mode: u8) -> usize {
    (usize::from(lock_type) * MODES + usize::from(mode)).wrapping_sub(1)
}

impl BackendLocks {
    /// `None` for a lock type that this release does not know.
    #[inline]
    pub fn cell(&self, lock_type: u8, mode: u8) -> Option<&LockCell> {
        self.cells.get(kind_of(lock_type, mode))
    }

    #[inline]
    pub fn is_current(&self) -> bool {
        !self.was_reset.load(Ordering::Acquire)
    }

    /// For the owner.
    pub fn restart(&self) {
        self.cells.iter().filter(|cell| cell.get().is_some()).for_each(LockCell::clear);
        self.was_reset.store(false, Ordering::Release);
    }

    /// The sum of the cells, marked or not.
    pub fn sum(&self) -> LockTotals {
        let mut sum = LockTotals::default();
        self.cells.iter().filter_map(LockCell::get).for_each(|totals| sum.add(&totals));
        sum
    }

    /// The sum since the last reset.
    pub fn current_sum(&self) -> LockTotals {
        if self.is_current() { self.sum() } else { LockTotals::default() }
    }

    fn current(&self) -> impl Iterator<Item = (usize, LockTotals)> {
        let cells = self.cells.iter().take(if self.is_current() { KINDS } else { 0 });
        cells.enumerate().filter_map(|(kind, cell)| Some((kind, cell.get()?)))
    }
}

/// Moves an exiting backend's counts to the totals, and frees its slot.
pub fn retire(slot: &Slot) {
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

pub fn database_dropped(dbid: u32) {
    let Ok(mut rows) = RETIRED.write() else { return };
    rows.iter_mut().filter(|row| row.dbid == dbid).for_each(|row| row.is_obsolete = true);
}

fn add_retired<'a>(
    rows: &'a mut [Retired],
    dbid: u32,
    kind: usize,
    totals: &LockTotals,
) -> Option<&'a mut Retired> {
    let kind = (kind < KINDS).then(|| kind as u8 + 1)?;
    let start = (dbid as usize).wrapping_mul(7919).wrapping_add(usize::from(kind) * 41);
    let places = (0..PROBES).map(|probe| start.wrapping_add(probe) % RETIRED_ROWS);
    let fits = |row: &Retired| row.kind == 0 || (row.dbid, row.kind) == (dbid, kind);
    let place = places.clone().find(|&place| fits(&rows[place])).or_else(|| {
        let worth = |row: &Retired| (!row.is_obsolete, row.cell.counters.get().severity());
        let least = places.min_by_key(|&place| worth(&rows[place]))?;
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
    slot::used().for_each(|slot| slot.locks.was_reset.store(true, Ordering::Relaxed));
    Ok(())
}
