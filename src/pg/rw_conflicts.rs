//! The transactions with which this serializable one has read/write conflicts, and what each read.
//!
//! predicate.c raises its errors while it holds some of its locks, so they are only tried.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::mem::offset_of;

use pglockext_core::{Oid, TransactionId};
use pglockext_history::failures::Granularity;
use pgrx::pg_sys::{self, LWLockMode, PREDICATELOCK, RWConflictData, SERIALIZABLEXACT};

use super::process::global;
use super::try_lock::TriedLock;
use super::wait_queues::list;

/// The positions of `SerializableXactHashLock` and `SerializablePredicateListLock` among the
/// server's named locks.
const CONFLICTS_LOCK: usize = 28;
const LISTS_LOCK: usize = 30;
/// Other serializable transactions wait while these are read.
const MOST_NEIGHBOURS: usize = 4;
const MOST_LOCKS: usize = 1000;

unsafe extern "C" {
    safe fn ShareSerializableXact() -> *const SERIALIZABLEXACT;
}

/// The relations on which a transaction has predicate locks.
pub type Reads = BTreeSet<(Oid, Granularity)>;

#[derive(Default)]
pub struct Neighbour {
    /// 0 once it is prepared.
    pub pid: i32,
    pub local_xid: u32,
    /// 0 if it has written nothing.
    pub xid: TransactionId,
    /// It wrote what we read.
    pub is_writer: bool,
    /// It read what we wrote.
    pub is_reader: bool,
    pub reads: Reads,
}

#[derive(Default)]
pub struct Conflicts {
    pub own_reads: Reads,
    /// The likeliest to have caused a failure come first.
    pub neighbours: Vec<Neighbour>,
}

/// What a busy lock guards is left out.
pub fn own() -> Conflicts {
    let own = ShareSerializableXact();
    let named = |position| global!(MainLWLockArray).wrapping_add(position).cast();
    if own.is_null() {
        return Conflicts::default();
    }
    // SAFETY: the first lock keeps the conflicts stable, and their transactions from being reused.
    // Whoever changes a list of predicate locks holds the second, and a target outlives its locks.
    unsafe {
        let Some(_held) = TriedLock::new(named(CONFLICTS_LOCK), LWLockMode::LW_SHARED) else {
            return Conflicts::default();
        };
        let mut found: BTreeMap<_, Neighbour> = BTreeMap::new();
        let (outward, inward) = (&raw const (*own).outConflicts, &raw const (*own).inConflicts);
        for it in list::<RWConflictData>(outward.cast(), offset_of!(RWConflictData, outLink), next)
        {
            found.entry((*it).sxactIn).or_default().is_writer = true;
        }
        for it in list::<RWConflictData>(inward.cast(), offset_of!(RWConflictData, inLink), next) {
            found.entry((*it).sxactOut).or_default().is_reader = true;
        }
        let mut found = Vec::from_iter(found);
        // A transaction fails only once one that overwrote its reads has begun to commit.
        found.sort_by_key(|&(other, ref it)| {
            let has_won = (*other).flags & pg_sys::SXACT_FLAG_PREPARED != 0;
            Reverse((has_won && it.is_writer, it.is_reader, has_won))
        });
        let lists = TriedLock::new(named(LISTS_LOCK), LWLockMode::LW_EXCLUSIVE);
        let reads_of =
            |transaction| if lists.is_some() { reads(transaction) } else { Reads::new() };
        let complete = |(other, sides): (*mut SERIALIZABLEXACT, Neighbour)| Neighbour {
            pid: (*other).pid,
            local_xid: (*other).vxid.localTransactionId,
            xid: (*other).topXid.into_inner(),
            reads: reads_of(other.cast_const()),
            ..sides
        };
        let neighbours = found.into_iter().take(MOST_NEIGHBOURS).map(complete).collect();
        Conflicts { own_reads: reads_of(own), neighbours }
    }
}

fn next(node: &pg_sys::dlist_node) -> *mut pg_sys::dlist_node {
    node.next
}

/// # Safety
/// `transaction` is in use, and [`LISTS_LOCK`] is held exclusively.
unsafe fn reads(transaction: *const SERIALIZABLEXACT) -> Reads {
    // SAFETY: the caller's promise.
    unsafe {
        let head = (&raw const (*transaction).predicateLocks).cast();
        let locks = list::<PREDICATELOCK>(head, offset_of!(PREDICATELOCK, xactLink), next);
        let read = |lock: *const PREDICATELOCK| {
            let target = (*(*lock).tag.myTarget).tag;
            let granularity = match (target.locktag_field3, target.locktag_field4) {
                (u32::MAX, 0) => Granularity::Relation,
                (_, 0) => Granularity::Page,
                _ => Granularity::Tuple,
            };
            (target.locktag_field2, granularity)
        };
        locks.take(MOST_LOCKS).map(read).collect()
    }
}
