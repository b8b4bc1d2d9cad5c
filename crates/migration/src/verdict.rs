//! What a lock and the work done under it mean for other sessions.

use pglockext_core::blocks::Blocks;
use pglockext_core::tag::{LockMode, LockTag};

/// What a statement does to a table. All but the first grow with the table.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum TableWork {
    #[default]
    None,
    Scan,
    IndexBuild,
    Rewrite,
}

impl TableWork {
    pub fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Scan => "scan",
            Self::IndexBuild => "index_build",
            Self::Rewrite => "rewrite",
        }
    }

    /// To be followed by a table.
    pub fn verb(self) -> &'static str {
        match self {
            Self::None => "locks",
            Self::Scan => "scans",
            Self::IndexBuild => "builds an index on",
            Self::Rewrite => "rewrites",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MigrationVerdict {
    Safe,
    Brief,
    Long,
    Error,
    Unchecked,
}

impl MigrationVerdict {
    pub fn of(stops_traffic: bool, work_grows: bool) -> Self {
        match (stops_traffic, work_grows) {
            (false, _) => Self::Safe,
            (true, false) => Self::Brief,
            (true, true) => Self::Long,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Safe => "safe",
            Self::Brief => "brief",
            Self::Long => "long",
            Self::Error => "error",
            Self::Unchecked => "unchecked",
        }
    }
}

pub fn blocks(mode: LockMode) -> Blocks {
    Blocks::of(&LockTag::relation(0, 0), mode).unwrap_or(Blocks::Nothing)
}
