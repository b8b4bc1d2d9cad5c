//! The recent locks on each database's frozen XID.

use std::sync::atomic::Ordering::Relaxed;

use pglockext_core::Oid;
use pglockext_core::counters::LockTotals;
use pglockext_core::saved::OTHER_DATABASES;
use pglockext_core::tag::LockType;
use zerocopy::FromZeros;

use super::segment::Locked;
use super::{lock_stats, status};
use crate::pg::clock::{self, Timestamp};
use crate::sql::error::Result;

/// Only databases with waits need a mark.
const DATABASES: usize = 256;

#[derive(Clone, Copy, Default, FromZeros)]
pub struct Vacuums {
    pub dbid: Oid,
    pub acquired: u64,
    pub waits: u64,
    pub total_wait: u64,
    pub total_hold: u64,
}

/// The totals at the last two calls of [`age_counts`], the earlier ones first.
static MARKS: Locked<[Vacuums; DATABASES]> = Locked::new(c"pglockext_frozen_xids");

pub fn request() {
    MARKS.request(|| 2);
}

/// Safe in lock callbacks.
pub fn note_wait() {
    status::peek().inspect(|status| status.frozen_xid_wait.store(clock::now(), Relaxed));
}

/// In any database.
pub fn last_wait() -> Timestamp {
    status::peek().map_or(0, |status| status.frozen_xid_wait.load(Relaxed))
}

fn totals() -> Result<Vec<Vacuums>> {
    let rows = lock_stats::rows()?.into_iter().filter(|row| {
        row.lock_type == LockType::FrozenId as u8
            && row.totals.counters.waits > 0
            && row.dbid != OTHER_DATABASES
    });
    let of = |dbid, LockTotals { counters, total_hold, .. }| Vacuums {
        dbid,
        acquired: counters.acquired(),
        waits: counters.waits,
        total_wait: counters.total_wait,
        total_hold,
    };
    Ok(rows.map(|row| of(row.dbid, row.totals)).take(DATABASES).collect())
}

pub fn age_counts() {
    let (Ok(totals), Ok(mut marks)) = (totals(), MARKS.write()) else { return };
    marks.swap(0, 1);
    marks[1] = std::array::from_fn(|place| totals.get(place).copied().unwrap_or_default());
}

pub fn reset() -> Result<()> {
    MARKS.write()?.iter_mut().for_each(FromZeros::zero);
    Ok(())
}

/// Since the last call but one of [`age_counts`].
pub fn recent() -> Result<Vec<Vacuums>> {
    let (totals, marks) = (totals()?, MARKS.read()?[0]);
    let since_mark = |now: Vacuums| {
        let mark = marks.iter().find(|mark| mark.dbid == now.dbid).copied().unwrap_or_default();
        Vacuums {
            dbid: now.dbid,
            acquired: now.acquired.saturating_sub(mark.acquired),
            waits: now.waits.saturating_sub(mark.waits),
            total_wait: now.total_wait.saturating_sub(mark.total_wait),
            total_hold: now.total_hold.saturating_sub(mark.total_hold),
        }
    };
    Ok(totals.into_iter().map(since_mark).collect())
}
