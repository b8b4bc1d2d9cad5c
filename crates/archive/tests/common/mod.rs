use std::fs;
use std::path::Path;

use pglockext_archive::SECOND;
use pglockext_archive::appender::{Appender, DiskLimits};
use pglockext_archive::folder::Folder;
use pglockext_archive::frame::Stored;
use pglockext_archive::series::Series;

pub const DAY: i64 = 86_400 * SECOND;

/// A folder that is removed with this.
pub struct Disk {
    pub folder: Folder,
    pub limits: DiskLimits,
    pub appender: Appender,
}

impl Disk {
    pub fn new(name: &str, bytes: u64) -> Self {
        let path =
            Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{name}-{}", std::process::id()));
        let limits = DiskLimits { bytes, retention: 7 * DAY, syncs: false };
        Self { folder: Folder::empty(&path), limits, appender: Appender::default() }
    }

    pub fn append(&mut self, now: i64, series: Series, records: &[Stored]) {
        self.appender.append(&mut self.folder, &self.limits, now, series, records).unwrap();
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        _ = fs::remove_dir_all(&self.folder.path);
    }
}
