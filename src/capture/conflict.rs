//! Finds the other party to a serialization failure, and what the two have in common.
//!
//! It runs in the error callback, where the server may hold predicate locks. So it only tries
//! locks, and reads no catalog.

use pglockext_core::tag::{LockMode, LockTag};
use pglockext_core::{Oid, TransactionId};
use pglockext_history::failures::{ConflictCause, FailureReason, Granularity, Overlap};

use super::attach::Backend;
use crate::pg::raised::Raised;
use crate::pg::rw_conflicts::{self, Neighbour, Reads};
use crate::pg::writing_queries::{self, Meeting};
use crate::pg::{activity, process};
use crate::store::footprints::{self, Footprint, PastTransaction, Step};
use crate::store::relations;

pub struct Conflict {
    pub reason: FailureReason,
    pub overlap: Option<Overlap>,
    /// The block and offset of the row of a concurrent update.
    pub row: Option<(u32, u16)>,
    pub other_pid: Option<i32>,
    pub other_xid: Option<TransactionId>,
    pub other: Option<PastTransaction>,
    /// The other's statement that has most to do with it.
    pub other_step: Option<Footprint>,
}

impl Conflict {
    /// `None` for an error that merely has the SQLSTATE, such as that of a `RAISE`.
    pub fn behind(backend: Backend, error: Raised<'_>) -> Option<Self> {
        let meeting = match (error.file, error.function) {
            (b"predicate.c", _) => return Some(rw_conflict(backend, error)),
            (b"postgres.c", _) => return Some(Self::unknown(FailureReason::RecoveryConflict)),
            (_, b"ExecCheckTupleVisible") => Meeting::Upserting,
            (b"nodeLockRows.c", _) => Meeting::Locking,
            (b"nodeModifyTable.c" | b"trigger.c" | b"heapam_handler.c", _) => Meeting::Writing,
            _ => return None,
        };
        Some(concurrent_update(backend, meeting))
    }

    fn unknown(reason: FailureReason) -> Self {
        let (other_pid, other_xid, other, other_step) = (None, None, None, None);
        Self { reason, overlap: None, row: None, other_pid, other_xid, other, other_step }
    }

    fn with(self, other: Option<PastTransaction>) -> Self {
        let steps = other.as_ref().map_or(&[][..], |it| &it.footprints);
        let table = self.overlap.map(|it| root(it.relid));
        let rank = |it: &&Footprint| match it.step {
            Step::GotXid => 2 + u8::from(Some(it.object) != self.other_xid),
            Step::Began => 4,
            _ if Some(root(it.object)) != table => 5,
            Step::Inserted | Step::Wrote => 0,
            Step::ScannedPages | Step::ScannedTable => 1,
        };
        let other_step = steps.iter().min_by_key(rank).copied();
        Self {
            other_pid: other.as_ref().map(|it| it.pid).or(self.other_pid),
            other,
            other_step,
            ..self
        }
    }
}

fn concurrent_update(backend: Backend, meeting: Meeting) -> Conflict {
    let unknown = Conflict::unknown(FailureReason::ConcurrentUpdate);
    let is_target = |relid| {
        let tag = LockTag::relation(process::database(), relid);
        let modes = [LockMode::RowExclusive, LockMode::RowShare];
        modes.iter().any(|&mode| backend.slot.holdings.find(tag, mode).is_some())
    };
    let Some(row) = writing_queries::stale_row(meeting, is_target) else { return unknown };
    let (granularity, cause) = (Granularity::Tuple, Some(ConflictCause::SameRow));
    let conflict = Conflict {
        overlap: Some(Overlap { relid: row.relid, granularity, cause }),
        row: Some((row.block, row.offset)),
        other_xid: Some(row.changed_by),
        ..unknown
    };
    conflict.with(footprints::by_xid(row.changed_by))
}

fn rw_conflict(backend: Backend, error: Raised<'_>) -> Conflict {
    let mut conflicts = rw_conflicts::own();
    // A read that fails has recorded no conflict yet, but the detail, never translated, has the XID.
    let mut numbers = error.detail.to_bytes().split(|byte| !byte.is_ascii_digit());
    if let Some(xid) = numbers.find_map(|digits| str::from_utf8(digits).ok()?.parse().ok()) {
        conflicts.neighbours = vec![Neighbour { xid, is_writer: true, ..Neighbour::default() }];
    }
    let own = backend.slot.footprints.by_local_xid(process::pid(), activity::own_local_xid());
    let with_neighbour = |neighbour: &Neighbour| {
        let other_xid = (neighbour.xid != 0).then_some(neighbour.xid);
        let other = footprints::by_local_xid(neighbour.pid, neighbour.local_xid);
        let other = other.or_else(|| footprints::by_xid(other_xid?));
        let ways = [
            neighbour
                .is_writer
                .then(|| overlap(&conflicts.own_reads, own.as_ref(), other.as_ref())),
            neighbour.is_reader.then(|| overlap(&neighbour.reads, other.as_ref(), own.as_ref())),
        ];
        // The failure needed both, so the coarser decides whether it may have been a false one.
        let overlap = ways.into_iter().flatten().flatten().max_by_key(|it| it.cause);
        let other_pid = (neighbour.pid != 0).then_some(neighbour.pid);
        Conflict { overlap, other_pid, other_xid, ..Conflict::unknown(FailureReason::RwConflict) }
            .with(other)
    };
    let mut candidates = conflicts.neighbours.iter().map(with_neighbour);
    match candidates.next() {
        Some(first) if first.overlap.is_some() => first,
        Some(first) => candidates.find(|it| it.overlap.is_some()).unwrap_or(first),
        None => Conflict::unknown(FailureReason::RwConflict),
    }
}

/// The table of an index, and the top parent of a partition.
fn root(relid: Oid) -> Oid {
    relations::try_identity(process::database(), relid).map_or(relid, |it| it.root)
}

/// The coarsest of `reads` on a table that `writer` wrote. The server does not record which lock a
/// write met. A lock on an index counts only without one on its table, since nearly every read has one.
fn overlap(
    reads: &Reads,
    reader: Option<&PastTransaction>,
    writer: Option<&PastTransaction>,
) -> Option<Overlap> {
    let did = |who: Option<&PastTransaction>, step, is_it: &dyn Fn(Oid) -> bool| {
        who.is_some_and(|who| who.footprints.iter().any(|it| it.step == step && is_it(it.object)))
    };
    let assess = |&(relid, granularity): &(Oid, Granularity)| {
        let identity = relations::try_identity(process::database(), relid)?;
        let wrote = |step| did(writer, step, &|target| root(target) == identity.root);
        let is_index = identity.kind == b'i';
        // A new row meets no lock on a row or page of its table.
        let meets_inserts = is_index || granularity == Granularity::Relation;
        if !(wrote(Step::Wrote) || (meets_inserts && wrote(Step::Inserted))) {
            return None;
        }
        let by_scan = |step, cause| {
            let is_whole = did(reader, Step::Began, &|_| true);
            let has_scanned = did(reader, step, &|scanned| scanned == relid);
            if has_scanned { Some(cause) } else { is_whole.then_some(ConflictCause::Promotion) }
        };
        let cause = match granularity {
            _ if is_index => Some(ConflictCause::IndexRange),
            Granularity::Tuple => Some(ConflictCause::SameRow),
            Granularity::Page => by_scan(Step::ScannedPages, ConflictCause::IndexOnlyScan),
            Granularity::Relation => by_scan(Step::ScannedTable, ConflictCause::SequentialScan),
        };
        let relid = if is_index { identity.root } else { relid };
        Some(((!is_index, granularity), Overlap { relid, granularity, cause }))
    };
    reads.iter().filter_map(assess).max_by_key(|it| it.0).map(|it| it.1)
}
