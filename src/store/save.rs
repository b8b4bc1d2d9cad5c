//! Statistics over a clean restart. The postmaster reads and writes the file, and nothing that
//! goes wrong with it may stop the server.

use std::fs::{self, File};
use std::io::{self, BufReader, Write};
use std::sync::atomic::Ordering::Relaxed;

use pglockext_core::saved::{self, Part, Saved, Unreadable};

use super::{databases, frozen_xids, lock_stats, relations, settings, statements, status};
use crate::pg::{clock, report, startup};
use crate::sql::error::Result;

// Relative to the data directory, which is the server's working directory.
const FILE: &str = "pg_stat/pglockext.stat";
const UNFINISHED: &str = "pg_stat/pglockext.stat.tmp";
const SET_ASIDE: &str = "pg_stat/pglockext.stat.bad";
/// More than the largest tables can fill.
const MAX_FILE_SIZE: u64 = 1 << 30;

/// Loads the file and removes it, so that a crash or a base backup does not bring old counts back.
pub fn restore() {
    let Some(status) = status::peek() else { return };
    status.stats_reset.store(clock::now(), Relaxed);
    startup::on_clean_shutdown(save);
    match read() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {}
        Err(error) => {
            // The disk can fail after some rows are in.
            _ = super::reset_statistics();
            set_aside(&error);
        }
        Ok(()) => {
            // What happened before a restart is not recent.
            (0..2).for_each(|_| frozen_xids::age_counts());
            if let Err(error) = fs::remove_file(FILE) {
                report::log(&format!("pglockext could not remove file \"{FILE}\": {error}"), None);
            }
        }
    }
}

fn read() -> io::Result<()> {
    let metadata = fs::metadata(FILE)?;
    if !metadata.is_file() || metadata.len() > MAX_FILE_SIZE {
        return Err(Unreadable::Foreign.into());
    }
    let take = if settings::SAVE.get() { load } else { drop };
    saved::read(BufReader::new(File::open(FILE)?), startup::system_identifier(), take)
}

fn set_aside(reason: &io::Error) {
    let hint = match fs::rename(FILE, SET_ASIDE) {
        Ok(()) => format!("Statistics start from zero. The file was renamed to \"{SET_ASIDE}\"."),
        Err(error) => {
            format!("Statistics start from zero. The file could not be renamed: {error}.")
        }
    };
    report::log(&format!("pglockext ignores file \"{FILE}\": {reason}"), Some(&hint));
}

fn load(part: Part) {
    match part {
        Part::Header { stats_reset, evicted, dropped } => {
            let Some(status) = status::peek() else { return };
            status.stats_reset.store(stats_reset, Relaxed);
            status.evicted.set(evicted);
            status.dropped.set(dropped);
        }
        Part::Database(dbid, name) => databases::publish(dbid, &name),
        Part::Lock(row) => lock_stats::restore(&row),
        Part::Statement(row) => statements::restore(&row),
        Part::Relation(row) => relations::restore(&row),
    }
}

fn save() {
    if !settings::SAVE.get() {
        return;
    }
    if let Err(error) = collect().map_err(io::Error::other).and_then(|saved| write(&saved)) {
        report::log(&format!("pglockext could not write file \"{FILE}\": {error}"), None);
    }
}

fn collect() -> Result<Saved> {
    let status = status::get()?;
    Ok(Saved {
        system_identifier: startup::system_identifier(),
        stats_reset: status.stats_reset.load(Relaxed),
        evicted: status.evicted.get(),
        dropped: status.total_dropped(),
        databases: databases::all(),
        locks: lock_stats::rows()?,
        statements: statements::rows()?.into_iter().map(|(row, _text)| row).collect(),
        relations: relations::rows()?,
    })
}

fn write(saved: &Saved) -> io::Result<()> {
    let mut file = File::create(UNFINISHED)?;
    file.write_all(&saved.encode().map_err(io::Error::other)?)?;
    file.sync_all()?;
    fs::rename(UNFINISHED, FILE)
}
