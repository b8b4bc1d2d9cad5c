//! What `info` says of the history on disk, since the server started.

use std::sync::atomic::{AtomicI32, AtomicI64, AtomicU64, Ordering::Relaxed};

use pglockext_archive::folder::SeriesFile;
use pglockext_archive::frame::Damage;
use pglockext_archive::series::Series;
use zerocopy::FromZeros;

use crate::pg::clock::Timestamp;
use crate::pg::report;
use crate::sql::error::{Error, Result};
use crate::store::segment::{Locked, SharedCell};

/// Beyond so many damaged files, a record can be counted again each time that it is met.
const DAMAGED_FILES: usize = 4096;

#[derive(FromZeros)]
pub struct ArchiveStatus {
    /// 0 without a writer.
    pub writer_pid: AtomicI32,
    /// What memory had at this time is on disk; 0 before the first write.
    pub saved_at: AtomicI64,
    pub disk_used: AtomicU64,
    pub write_failures: AtomicU64,
    pub unsaved_records: AtomicU64,
    pub damaged_records: AtomicU64,
    pub(super) started_at: AtomicI64,
    pub(super) resets: AtomicU64,
    /// For each of [`Series::ALL`].
    pub(super) ids_at_start: [AtomicU64; Series::ALL.len()],
}

static STATUS: SharedCell<ArchiveStatus> = SharedCell::new(c"pglockext archive");
/// When each file was created, and how many of its records are damaged.
static DAMAGED: Locked<(Timestamp, u64)> = Locked::new(c"pglockext_damaged_files");

pub(super) fn request() {
    STATUS.request();
    DAMAGED.request(|| DAMAGED_FILES);
}

pub fn get() -> Result<&'static ArchiveStatus> {
    STATUS.get().ok_or_else(Error::not_preloaded)
}

/// Counts and logs a file's damage once, however many read it.
pub(super) fn note_damage(file: &SeriesFile, is_last: bool, damage: Damage) {
    let Ok(status) = get() else { return };
    let is_being_written = is_last && file.created_at >= status.started_at.load(Relaxed);
    let records = damage.records - u64::from(is_being_written && damage.is_at_end);
    let more = if records > 0 { beyond_known(file.created_at, records) } else { 0 };
    if more > 0 {
        status.damaged_records.fetch_add(more, Relaxed);
        let path = super::path().join(file.name());
        report::log(
            &format!("pglockext skips damaged records in file \"{}\": {records}", path.display()),
            Some("A crash can tear the last record. The others are still read."),
        );
    }
}

fn beyond_known(file: Timestamp, records: u64) -> u64 {
    let Ok(mut files) = DAMAGED.write() else { return 0 };
    let Some(place) = files.iter_mut().min_by_key(|it| (it.0 != file, it.0)) else { return 0 };
    let known = if place.0 == file { place.1 } else { 0 };
    *place = (file, records.max(known));
    records.saturating_sub(known)
}
