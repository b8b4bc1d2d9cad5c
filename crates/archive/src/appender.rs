//! Adds records to the files, and removes files to stay within the size and the retention.

use std::collections::BTreeMap;
use std::fs::{self, File, OpenOptions};
use std::io;
use std::os::unix::fs::FileExt;

use pglockext_core::Timestamp;

use crate::folder::{self, Folder, SeriesFile};
use crate::frame::{self, Stored};
use crate::series::{LATENESS, Series};

const BLOCK: u64 = 4096;
const MAX_FILE_SIZE: u64 = 1 << 20;
/// The oldest file goes as a whole, so it should hold only this part of a series' room or time.
const FILES: u64 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DiskLimits {
    pub bytes: u64,
    pub retention: i64,
    /// Whether a write waits until it would outlast a power cut.
    pub syncs: bool,
}

impl DiskLimits {
    pub fn file_size(&self, series: Series) -> u64 {
        (self.bytes * series.percent / 100 / FILES).clamp(BLOCK, MAX_FILE_SIZE)
    }

    /// The room for what still lasts. It is needed twice, while that file is replaced.
    pub fn for_lasting(&self) -> u64 {
        self.bytes / 128
    }

    fn for_series(&self) -> u64 {
        self.bytes.saturating_sub(2 * self.for_lasting() + BLOCK)
    }

    /// A label is stored again when it is used at this age, and is kept that much longer than records.
    pub fn label_age(&self) -> i64 {
        self.retention / 4
    }
}

/// It appends only to files that it has created, so nothing ever follows a crash's torn record.
#[derive(Default)]
pub struct Appender {
    /// When each series' current file was created.
    current: BTreeMap<Series, Timestamp>,
}

impl Appender {
    /// Stores all of `records` or none.
    pub fn append(
        &mut self,
        folder: &mut Folder,
        limits: &DiskLimits,
        now: Timestamp,
        series: Series,
        records: &[Stored],
    ) -> io::Result<()> {
        let Some(first_at) = records.iter().map(|it| it.stamp.start).min() else { return Ok(()) };
        let bytes = frame::encode(records);
        let length = bytes.len() as u64;
        make_room(folder, limits, length + BLOCK)?;
        let has_room = |file: &&SeriesFile| {
            self.current.get(&series) == Some(&file.created_at)
                && file.size + length <= limits.file_size(series)
                // Readers rely on `first_at`, so a clock that was set back starts a new file.
                && file.modified_at < now + LATENESS
                && now - file.created_at < limits.retention / FILES as i64
        };
        let file = folder.files_of(series).last().filter(has_room).copied().unwrap_or_else(|| {
            let last = folder.files_of(series).last();
            let mut created_at = last.map_or(now, |last| now.max(last.created_at + 1));
            while folder.files.iter().any(|file| file.created_at == created_at) {
                created_at += 1;
            }
            SeriesFile { series, created_at, first_at, modified_at: now, size: 0 }
        });
        self.current.remove(&series);
        write(folder, &file, &bytes, limits.syncs)?;
        self.current.insert(series, file.created_at);
        folder.files.retain(|other| *other != file);
        folder.files.push(SeriesFile { size: file.size + length, modified_at: now, ..file });
        folder.files.sort();
        make_room(folder, limits, 0)
    }
}

/// Takes back what a failure has left, so that the next try stores nothing twice.
fn write(folder: &Folder, file: &SeriesFile, bytes: &[u8], syncs: bool) -> io::Result<()> {
    let (path, is_new) = (folder.path.join(file.name()), file.size == 0);
    if is_new {
        fs::create_dir_all(&folder.path)?;
    }
    let handle = OpenOptions::new().write(true).create_new(is_new).open(&path)?;
    let sync = || {
        handle.sync_data()?;
        if is_new { File::open(&folder.path)?.sync_all() } else { Ok(()) }
    };
    let outcome = handle.write_all_at(bytes, file.size);
    let outcome = outcome.and_then(|()| if syncs { sync() } else { Ok(()) });
    if outcome.is_err() {
        _ = if is_new { folder::remove_file(&path) } else { handle.set_len(file.size) };
    }
    outcome
}

/// Removes the files that have expired, and those that do not fit.
pub fn trim(folder: &mut Folder, limits: &DiskLimits, now: Timestamp) -> io::Result<()> {
    let extra = |file: &SeriesFile| if file.series.has_labels() { limits.label_age() } else { 0 };
    folder.remove(|file| now - file.modified_at > limits.retention + extra(file))?;
    make_room(folder, limits, 0)
}

/// The series that is furthest over its share loses its oldest file, until `wanted` bytes are free.
fn make_room(folder: &mut Folder, limits: &DiskLimits, wanted: u64) -> io::Result<()> {
    let blocks = |files: &[SeriesFile]| -> u64 {
        files.iter().map(|file| file.size.max(1).next_multiple_of(BLOCK)).sum()
    };
    while blocks(&folder.files) + wanted > limits.for_series() {
        let fullness = |series: &Series| blocks(folder.files_of(*series)) / series.percent;
        let fullest = Series::ALL.into_iter().max_by_key(fullness);
        let Some(&oldest) = fullest.and_then(|it| folder.files_of(it).first()) else { break };
        folder.remove(|file| *file == oldest)?;
    }
    Ok(())
}
