//! The files as they were at one look, and reading them. Memory holds one file at a time.

use std::fs::{self, File};
use std::io::{self, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use pglockext_core::Timestamp;

use crate::frame::{self, Damage, RecordStamp, Stored};
use crate::series::Series;
use crate::{FORMAT_VERSION, SECOND};

/// More than any file that we write.
const MAX_FILE_SIZE: u64 = 32 << 20;
const UNIX_TO_2000: i64 = 946_684_800 * SECOND;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SeriesFile {
    pub series: Series,
    /// Unique in the folder. The records in the series' earlier files had all ended by then.
    pub created_at: Timestamp,
    /// When its first record starts.
    pub first_at: Timestamp,
    pub modified_at: Timestamp,
    pub size: u64,
}

impl SeriesFile {
    pub fn name(&self) -> String {
        versioned(&format!("{}.{}.{}", self.series.name, self.created_at, self.first_at))
    }

    fn parse(stem: &str, metadata: &fs::Metadata) -> Option<Self> {
        let mut parts = stem.split('.');
        let name = parts.next()?;
        let modified = metadata.modified().ok()?.duration_since(UNIX_EPOCH).unwrap_or_default();
        let file = Self {
            series: Series::ALL.into_iter().find(|series| series.name == name)?,
            created_at: parts
                .next()?
                .parse()
                .ok()
                .filter(|at: &Timestamp| at.unsigned_abs() < 1 << 61)?,
            first_at: parts.next()?.parse().ok()?,
            modified_at: modified.as_micros() as i64 - UNIX_TO_2000,
            size: metadata.len(),
        };
        (metadata.is_file() && file.name() == versioned(stem)).then_some(file)
    }
}

pub fn versioned(stem: &str) -> String {
    format!("{stem}.v{FORMAT_VERSION}")
}

/// The records of a file that are `wanted`.
pub fn read_file(
    path: &Path,
    wanted: impl Fn(&RecordStamp) -> bool,
) -> io::Result<(Vec<Stored>, Damage)> {
    let file = File::open(path)?;
    let mut bytes = Vec::with_capacity(file.metadata()?.len().min(MAX_FILE_SIZE) as usize);
    file.take(MAX_FILE_SIZE).read_to_end(&mut bytes)?;
    Ok(frame::decode(&bytes, wanted))
}

pub struct Folder {
    pub path: PathBuf,
    /// Each series' are in the order of their creation.
    pub files: Vec<SeriesFile>,
    /// The names of files in a newer format, which are neither read nor removed.
    pub newer: Vec<String>,
    /// Records that ended before this are passed over.
    pub not_before: Timestamp,
    /// Follows the reading of each file. The flag says whether it is the last of its series.
    pub after_read: fn(&SeriesFile, bool, Damage),
}

impl Folder {
    pub fn empty(path: &Path) -> Self {
        let (files, newer) = (Vec::new(), Vec::new());
        Self {
            path: path.into(),
            files,
            newer,
            not_before: Timestamp::MIN,
            after_read: |_, _, _| {},
        }
    }

    /// One that does not exist is empty.
    pub fn open(path: &Path) -> io::Result<Self> {
        let mut folder = Self::empty(path);
        let entries = match fs::read_dir(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(folder),
            entries => entries?,
        };
        for entry in entries {
            let entry = entry?;
            let name = entry.file_name().to_string_lossy().into_owned();
            let Some((stem, version)) = name.rsplit_once(".v") else { continue };
            match (version.parse::<u32>(), entry.metadata()) {
                (Ok(FORMAT_VERSION), Ok(it)) => folder.files.extend(SeriesFile::parse(stem, &it)),
                (Ok(version), _) if version > FORMAT_VERSION => folder.newer.push(name),
                _ => {}
            }
        }
        folder.files.sort_unstable();
        Ok(folder)
    }

    pub fn files_of(&self, series: Series) -> &[SeriesFile] {
        let start = self.files.partition_point(|file| file.series < series);
        &self.files[start..self.files.partition_point(|file| file.series <= series)]
    }

    /// The files that can have a record which ends at `since` or later.
    pub fn files_since(&self, series: Series, since: Timestamp) -> &[SeriesFile] {
        let files = self.files_of(series);
        &files[files.partition_point(|file| file.created_at < since).saturating_sub(1)..]
    }

    /// A file that cannot be read counts as one damaged record. One that has gone has expired.
    pub fn read(&self, file: &SeriesFile, wanted: impl Fn(&RecordStamp) -> bool) -> Vec<Stored> {
        let is_kept =
            |stamp: &RecordStamp| file.series.has_labels() || stamp.end >= self.not_before;
        let read = read_file(&self.path.join(file.name()), |it| is_kept(it) && wanted(it));
        let (records, damage) = read.unwrap_or_else(|error| {
            let records = u64::from(error.kind() != io::ErrorKind::NotFound);
            (Vec::new(), Damage { records, is_at_end: false })
        });
        (self.after_read)(file, self.files_of(file.series).last() == Some(file), damage);
        records
    }

    /// The records that overlap `span`, the last stored first.
    pub fn newest_first(
        self,
        series: Series,
        span: Range<Timestamp>,
    ) -> impl Iterator<Item = Stored> {
        let files = self.files_since(series, span.start).to_vec();
        let read = move |file| self.read(&file, |stamp| stamp.overlaps(&span)).into_iter().rev();
        files.into_iter().rev().flat_map(read)
    }

    /// Removes files, and goes on after a failure.
    pub fn remove(&mut self, doomed: impl Fn(&SeriesFile) -> bool) -> io::Result<()> {
        let mut outcome = Ok(());
        self.files.retain(|file| {
            let removal = doomed(file).then(|| remove_file(&self.path.join(file.name())));
            match removal {
                Some(Err(error)) => outcome = Err(error),
                Some(Ok(())) => return false,
                None => {}
            }
            true
        });
        outcome
    }
}

/// One that is not there is no failure.
pub fn remove_file(path: &Path) -> io::Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        outcome => outcome,
    }
}
