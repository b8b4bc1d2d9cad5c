//! Incidents and causes that have not ended. Each round replaces their file, so that an outage
//! which ends in a crash is on record, and one that lasts for days takes the room of one record.

use std::cmp::Reverse;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;

use pglockext_archive::appender::DiskLimits;
use pglockext_archive::events::PastEvent;
use pglockext_archive::folder::{self, versioned};
use pglockext_archive::frame::{self, Stored};
use pglockext_archive::series::Series;
use pglockext_history::causes::Cause;
use pglockext_history::records::Incident;

use crate::store::history::log;

const SERIES: [Series; 2] = [Series::INCIDENTS, Series::CAUSES];

fn path(series: Series, state: &str) -> PathBuf {
    super::path().join(versioned(&format!("{}.{state}", series.name)))
}

pub fn write(series: Series, records: &[Stored], limits: &DiskLimits) -> io::Result<()> {
    if records.is_empty() {
        return remove(series);
    }
    let (mut records, mut bytes) = (records.to_vec(), 0);
    records.sort_by_key(|record| Reverse(record.stamp.weight));
    records.retain(|record| {
        bytes += (frame::HEAD + record.body.len()) as u64;
        bytes <= limits.for_lasting() / SERIES.len() as u64
    });
    fs::create_dir_all(super::path())?;
    let mut file = File::create(path(series, "new"))?;
    file.write_all(&frame::encode(&records))?;
    if limits.syncs {
        file.sync_data()?;
    }
    fs::rename(path(series, "new"), path(series, "lasting"))?;
    if limits.syncs { File::open(super::path())?.sync_all() } else { Ok(()) }
}

fn remove(series: Series) -> io::Result<()> {
    ["lasting", "new"].into_iter().try_for_each(|state| folder::remove_file(&path(series, state)))
}

pub fn remove_all() -> io::Result<()> {
    SERIES.into_iter().try_for_each(remove)
}

/// Puts them back in memory as ended when they were last seen, for the writer to store like any
/// other. Returns how many were damaged.
pub fn restore() -> u64 {
    read(|it: Incident| log::restore_incident(&Incident { ended_at: Some(it.last_seen), ..it }))
        + read(|it: Cause| log::restore_cause(&Cause { has_ended: true, ..it }))
}

fn read<T: PastEvent>(take: impl Fn(T)) -> u64 {
    let read = folder::read_file(&path(T::SERIES, "lasting"), |_| true);
    let (records, damage) = read.unwrap_or_default();
    records.iter().filter_map(Stored::value).for_each(take);
    damage.records
}
