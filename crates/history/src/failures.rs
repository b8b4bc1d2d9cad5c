//! What is remembered of a serialization failure.

use pglockext_core::{Oid, TransactionId};
use serde::{Deserialize, Serialize};

use crate::Timestamp;
use crate::records::Party;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SerializationFailure {
    pub failed_at: Timestamp,
    pub reason: FailureReason,
    pub dbid: Oid,
    pub overlap: Option<Overlap>,
    pub party: Party,
    /// With the statement by which it came into conflict.
    pub other: Option<Party>,
    pub other_xid: Option<TransactionId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FailureReason {
    ConcurrentUpdate,
    RwConflict,
    RecoveryConflict,
}

/// What one transaction read and the other wrote.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Overlap {
    pub relid: Oid,
    pub granularity: Granularity,
    pub cause: Option<ConflictCause>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Granularity {
    Tuple,
    Page,
    Relation,
}

/// Why the reader's lock covered what the writer wrote.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum ConflictCause {
    SameRow,
    IndexRange,
    IndexOnlyScan,
    SequentialScan,
    Promotion,
}

impl FailureReason {
    pub fn name(self) -> &'static str {
        match self {
            Self::ConcurrentUpdate => "concurrent_update",
            Self::RwConflict => "rw_conflict",
            Self::RecoveryConflict => "recovery_conflict",
        }
    }
}

impl Granularity {
    pub fn name(self) -> &'static str {
        match self {
            Self::Tuple => "tuple",
            Self::Page => "page",
            Self::Relation => "relation",
        }
    }
}

impl ConflictCause {
    pub fn name(self) -> &'static str {
        match self {
            Self::SameRow => "same_row",
            Self::IndexRange => "index_range",
            Self::IndexOnlyScan => "index_only_scan",
            Self::SequentialScan => "sequential_scan",
            Self::Promotion => "promotion",
        }
    }
}
