//! `lock_table`: how full the shared lock table is.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use super::strong_locks;
use crate::lookup::gids::Gids;
use crate::lookup::privileges::Viewer;
use crate::pg::lock_status::{self, Owner};
use crate::sql::error::Result;
use crate::sql::{Args, Rows, Time, sql_rows};
use crate::store::{cells, lock_table};

sql_rows!(pglockext_lock_table, read);

/// The state of the lock tables in a few numbers.
pub struct Figures {
    /// Backends that hold a fast-path-eligible lock in the shared table.
    pub overflowed_backends: usize,
    /// The rows of `strong_locks`.
    pub strong_locks: usize,
    /// Objects in the shared table.
    pub used: usize,
    pub nominal_capacity: usize,
    /// Pairs of an object and one who holds or awaits it.
    pub holders: usize,
    /// Who has the most of those, and how many.
    pub top: Option<(Owner, usize)>,
}

impl Figures {
    /// The larger share of the two tables; the server sizes for two holders of each object.
    pub fn used_percent(&self) -> f64 {
        100.0 * self.used.max(self.holders.div_ceil(2)) as f64 / self.nominal_capacity as f64
    }
}

/// Costs one read of `pg_locks`.
pub fn figures() -> Figures {
    let mut entries = lock_status::entries();
    entries.retain(|entry| !entry.fastpath);
    let mut owners: HashMap<Owner, (usize, bool)> = HashMap::new();
    for entry in &entries {
        let (count, overflowed) = owners.entry(entry.owner).or_default();
        *count += 1;
        *overflowed |= entry.is_overflow();
    }
    let counts = owners.iter().map(|(&owner, &(count, _))| (owner, count));
    Figures {
        overflowed_backends: owners.values().filter(|(_, overflowed)| *overflowed).count(),
        strong_locks: strong_locks::among(&entries).count(),
        used: entries.iter().map(|entry| entry.tag).collect::<HashSet<_>>().len(),
        nominal_capacity: lock_status::nominal_capacity(),
        holders: entries.len(),
        top: counts.max_by_key(|&(owner, count)| (count, Reverse(owner))),
    }
}

fn read(_: &Args, rows: &mut Rows) -> Result<()> {
    let (figures, gids) = (figures(), Gids::read());
    let (owner, count) = figures.top.unzip();
    let (history, viewer) = (lock_table::history(), Viewer::current());
    let last = history.as_ref().and_then(|history| history.last.as_ref());
    let query = last.and_then(|last| last.query.as_ref()).map(cells::decode);
    let rounded = |percent: f64| (percent * 10.0).round() / 10.0;
    rows.push(|row| {
        row.set("nominal_capacity", figures.nominal_capacity);
        row.set("used", figures.used);
        row.set("holders", figures.holders);
        row.set("used_percent", rounded(figures.used_percent()));
        row.set("top_pid", owner.and_then(|owner| owner.pid));
        row.set("top_gid", owner.and_then(|owner| gids.of_owner(&owner)));
        row.set("top_count", count.unwrap_or(0));
        let peak = history.as_ref().and_then(|history| history.peak_percent);
        row.set("peak_used_percent", peak.map(|peak| rounded(peak.max(figures.used_percent()))));
        row.set("failures", history.as_ref().map(|history| history.failures));
        row.set("last_failure_at", last.map(|last| Time(last.at)));
        row.set("last_failure_pid", last.map(|last| last.pid));
        let visible = last.filter(|last| viewer.sees_role(last.role));
        row.set("last_failure_queryid", visible.and_then(|last| last.queryid));
        row.set(
            "last_failure_query",
            last.and_then(|it| viewer.example(it.role, query.as_deref())),
        );
    })
}
