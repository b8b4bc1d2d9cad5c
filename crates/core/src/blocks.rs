//! What other sessions cannot do while a lock is held.

use crate::tag::{LockMode, LockTag, LockType};

/// Each includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Blocks {
    Nothing,
    Ddl,
    Writes,
    ReadsAndWrites,
}

impl Blocks {
    /// `None` where only the application knows what the lock stands for.
    pub fn of(tag: &LockTag, mode: LockMode) -> Option<Self> {
        Some(match tag.lock_type()? {
            LockType::Relation if mode.conflicts_with(LockMode::AccessShare) => {
                Self::ReadsAndWrites
            }
            LockType::Relation if mode.conflicts_with(LockMode::RowExclusive) => Self::Writes,
            LockType::Relation | LockType::Object => Self::Ddl,
            LockType::Extend | LockType::Page | LockType::Tuple => Self::Writes,
            LockType::Advisory | LockType::UserLock => return None,
            _ => Self::Nothing,
        })
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Nothing => "nothing",
            Self::Ddl => "ddl",
            Self::Writes => "writes",
            Self::ReadsAndWrites => "reads and writes",
        }
    }
}
