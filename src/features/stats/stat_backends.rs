//! `stat_backends`.

use std::cmp::Reverse;

use pglockext_core::counters::Counters;

use crate::lookup::counters::{set_counters, set_unknown_counters};
use crate::lookup::names::Names;
use crate::pg::activity::{Activity, ProcessKind};
use crate::pg::{process, text};
use crate::sql::error::Result;
use crate::sql::{Args, Rows, Time, sql_rows};
use crate::store::{published, slot, status};

/// A process that takes heavyweight locks.
pub struct Locker {
    activity: Activity,
    /// `None` if it is not hooked.
    pub counters: Option<Counters>,
}

/// The backends that are connected to a database or hooked, and the startup process.
pub fn lockers() -> Result<Vec<Locker>> {
    status::get()?;
    crate::capture::settle();
    let locker = |(proc, pid)| {
        let activity = Activity::read(proc, pid)?;
        let slot = slot::all().get(proc).filter(|_| published::is_hooked(proc, pid));
        let counters = slot.map(|slot| slot.locks.current_sum().counters);
        let is_ready = activity.dbid.is_some() && activity.state_change.is_some();
        (counters.is_some() || is_ready || activity.kind == ProcessKind::Startup)
            .then_some(Locker { activity, counters })
    };
    Ok(process::running().filter_map(locker).collect())
}

sql_rows!(pglockext_stat_backends, read);

fn read(_: &Args, rows: &mut Rows) -> Result<()> {
    let mut lockers = lockers()?;
    lockers.sort_by_key(|locker| Reverse(locker.counters.map(|counters| counters.severity())));
    let names = Names::for_current_user();
    for Locker { activity, counters } in lockers {
        let datname = activity.dbid.and_then(|dbid| names.database(dbid));
        let backend_type = activity.backend_type();
        rows.push(|row| {
            row.set("pid", activity.pid);
            row.set("dbid", activity.dbid);
            row.set("datname", datname);
            row.set("backend_type", backend_type.as_deref().map(text::decode_local));
            row.set("backend_start", activity.backend_start.map(Time));
            row.set("hooked", counters.is_some());
            match counters {
                Some(counters) => set_counters(row, &counters),
                None => set_unknown_counters(row),
            }
        })?;
    }
    Ok(())
}
