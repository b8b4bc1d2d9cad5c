//! The small file by which ids go on rising, and which says whose history the folder holds.

use std::collections::BTreeMap;
use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use pglockext_core::Timestamp;
use serde::{Deserialize, Serialize};

use crate::folder::{self, versioned};
use crate::frame::{self, RecordStamp, Stored};
use crate::series::Series;

/// More ids than a server gives out between two writes of the file.
pub const CRASH_GAP: u64 = 1_000_000;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LastIds {
    pub system_identifier: u64,
    /// Whether the server has shut down, and so gave out no later id.
    pub is_final: bool,
    /// By the name of the series.
    pub last: BTreeMap<String, u64>,
}

impl LastIds {
    pub fn path(folder: &Path) -> PathBuf {
        folder.join(versioned("ids"))
    }

    /// `None` if the file is missing or damaged.
    pub fn read(folder: &Path) -> Option<Self> {
        folder::read_file(&Self::path(folder), |_| true).ok()?.0.first()?.value()
    }

    /// In place, which needs no room on a full disk. It is shorter than a sector.
    pub fn write(&self, folder: &Path, syncs: bool) -> io::Result<()> {
        fs::create_dir_all(folder)?;
        let mut options = OpenOptions::new();
        let mut file = options.write(true).create(true).truncate(false).open(Self::path(folder))?;
        file.write_all(&frame::encode(&[Stored::new(RecordStamp::default(), self)]))?;
        if syncs { file.sync_data() } else { Ok(()) }
    }

    /// An id that is at least as high as any that the series has had.
    pub fn bound(&self, series: Series) -> u64 {
        self.last.get(series.name).unwrap_or(&0).saturating_add(if self.is_final {
            0
        } else {
            CRASH_GAP
        })
    }

    /// Such an id if the file is lost. The clock counts faster than any series.
    pub fn bound_by_clock(now: Timestamp) -> u64 {
        now.unsigned_abs()
    }
}
