//! `info` and `reset()`.

use std::sync::atomic::Ordering::Relaxed;

use super::stat_backends;
use crate::archive;
use crate::sql::error::{Error, Result};
use crate::sql::{Args, Rows, Time, sql_rows, sql_value};
use crate::store::{self, history, status};

sql_rows!(pglockext_info, read);
sql_value!(pglockext_reset, reset);

fn read(_: &Args, rows: &mut Rows) -> Result<()> {
    let status = status::get()?;
    let lockers = stat_backends::lockers()?;
    let hooked = lockers.iter().filter(|locker| locker.counters.is_some()).count();
    let history_since = history::log::complete_since()?;
    let disk = archive::status::get()?;
    let (writer_pid, saved_at) = (disk.writer_pid.load(Relaxed), disk.saved_at.load(Relaxed));
    rows.push(|row| {
        row.set("version", env!("CARGO_PKG_VERSION"));
        row.set("hooked_backends", hooked);
        row.set("unhooked_backends", lockers.len() - hooked);
        row.set("sampler_pid", history::log::sampler_pid());
        row.set("samples", history::log::samples());
        row.set("evicted", status.evicted.get());
        row.set("dropped", status.total_dropped());
        row.set("history_since", Time(history_since));
        row.set("stats_reset", Time(status.stats_reset.load(Relaxed)));
        row.set("history_writer_pid", (writer_pid != 0).then_some(writer_pid));
        row.set("history_saved_at", (saved_at != 0).then_some(Time(saved_at)));
        row.set("history_disk_used", disk.disk_used.load(Relaxed));
        row.set("history_write_failures", disk.write_failures.load(Relaxed));
        row.set("history_unsaved_records", disk.unsaved_records.load(Relaxed));
        row.set("history_damaged_records", disk.damaged_records.load(Relaxed));
    })
}

fn reset(args: &Args) -> Result<()> {
    let target: String = args.required("target")?;
    let (of_statistics, of_history) = match target.trim().to_ascii_lowercase().as_str() {
        "statistics" => (true, false),
        "history" => (false, true),
        "all" => (true, true),
        _ => {
            let hint = "Use \"statistics\", \"history\" or \"all\".";
            return Err(Error::invalid_argument("target", format_args!("\"{target}\""), hint));
        }
    };
    status::get()?;
    if of_statistics {
        crate::capture::settle();
        store::reset_statistics()?;
    }
    if of_history {
        archive::lifecycle::reset()?;
    }
    Ok(())
}
