//! Who holds a heap row. Looking changes nothing, not even a hint bit.

use std::ffi::{c_int, c_void};
use std::hash::Hasher;
use std::ops::ControlFlow;

use pglockext_core::{Oid, TransactionId};
use pgrx::itemptr::item_pointer_get_both;
use pgrx::pg_sys::{self, HeapTupleHeaderData, MultiXactStatus};

use super::columns;
use super::key::{ColumnSet, IndexKey};
use super::transaction::is_own;

unsafe extern "C-unwind" {
    fn ReadBuffer(relation: *mut c_void, block: u32) -> pg_sys::Buffer;
    fn LockBuffer(buffer: pg_sys::Buffer, mode: c_int);
    fn UnlockReleaseBuffer(buffer: pg_sys::Buffer);
    fn GetMultiXactIdMembers(
        multi: u32,
        members: *mut *mut pg_sys::MultiXactMember,
        from_pgupgrade: bool,
        only_locked: bool,
    ) -> c_int;
    fn heap_copytuple(tuple: *mut c_void) -> *mut c_void;
    fn pfree(pointer: *mut c_void);
    fn TransactionIdIsInProgress(xid: TransactionId) -> bool;
    fn TransactionIdDidCommit(xid: TransactionId) -> bool;
}

/// A block number and an offset.
pub(super) type Ctid = (u32, u16);

/// The offset that stands in `t_ctid` of a row that moved to another partition.
const MOVED_PARTITIONS: u16 = 0xfffd;

/// A row that the running statement is about to lock, in the version that its snapshot sees.
pub struct ContendedRow {
    relation: pg_sys::Relation,
    ctid: Ctid,
    excludes_key_sharers: bool,
    known_free: bool,
    /// The table and the query, if that may set columns.
    pub(super) setter: Option<(*mut pg_sys::ResultRelInfo, *mut pg_sys::EState)>,
}

/// What would meet this backend if it locked a row now.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Standing {
    Free,
    /// It would wait for this transaction.
    HeldBy(u32),
    /// Others may be waiting for this very transaction.
    Mine,
    /// Deleted, or moved to another partition.
    Gone,
}

/// The latest committed version of a row, as seen at one moment.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct RowSighting {
    pub standing: Standing,
    version: Version,
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Version {
    ctid: Ctid,
    /// The transaction that must have written it; `None` for the version in the snapshot.
    xmin: Option<TransactionId>,
}

/// What one version says.
enum Verdict {
    Latest(Standing),
    ReplacedBy(u32),
}

impl ContendedRow {
    /// `scanned` is the tuple under the scan that found the row, which saves reading it again.
    ///
    /// # Safety
    /// `relation` is a heap table that stays open, and the active snapshot sees `ctid` in it.
    pub(super) unsafe fn new(
        relation: pg_sys::Relation,
        ctid: pg_sys::ItemPointerData,
        excludes_key_sharers: bool,
        scanned: Option<&pg_sys::HeapTupleData>,
    ) -> Self {
        let ctid = item_pointer_get_both(ctid);
        let known_free = scanned.is_some_and(|tuple| {
            item_pointer_get_both(tuple.t_self) == ctid
                // SAFETY: the scan pins the page. Without its lock the flag may be stale, which
                // only lets this statement go ahead as it would without the queue.
                && unsafe { (&raw const (*tuple.t_data).t_infomask).read_volatile() }
                    & pg_sys::HEAP_XMAX_INVALID as u16
                    != 0
        });
        Self { relation, ctid, excludes_key_sharers, known_free, setter: None }
    }

    pub fn relid(&self) -> Oid {
        // SAFETY: the relation is open.
        unsafe { (*self.relation).rd_id.to_u32() }
    }

    pub fn ctid(&self) -> Ctid {
        self.ctid
    }

    /// Whether the lock is FOR UPDATE, rather than FOR NO KEY UPDATE. An UPDATE counts as the latter.
    pub fn excludes_key_sharers(&self) -> bool {
        self.excludes_key_sharers
    }

    /// True if the scan already showed that nobody else holds the row.
    pub fn is_known_free(&self) -> bool {
        self.known_free
    }

    /// Feeds `hasher` the row's primary key. Without one: its unique columns or else all of them, less
    /// those that the statement sets.
    pub fn hash_key(&self, hasher: &mut impl Hasher) -> Option<()> {
        // SAFETY: the relation is open and the statement is running. The tuple is one of the
        // relation's own, on a locked page; the catalogs are read before it is locked.
        unsafe {
            let primary = IndexKey::primary(self.relation);
            let (unique, assigned) = match primary {
                Some(_) => (ColumnSet::EMPTY, ColumnSet::EMPTY),
                None => (
                    ColumnSet::unique(self.relation),
                    self.setter.map_or(ColumnSet::EMPTY, |it| ColumnSet::assigned(it.0, it.1)),
                ),
            };
            let mut all = 1..=(*(*self.relation).rd_att).natts as i16;
            let keeps_unique =
                primary.is_none() && all.any(|it| unique.has(it) && !assigned.has(it));
            let is_key = |column| match &primary {
                Some(key) => key.columns().contains(&column),
                None => (!keeps_unique || unique.has(column)) && !assigned.has(column),
            };
            let hashed = self.read_page(self.ctid.0, |page| {
                columns::hash(self.relation, &mut tuple_at(page, self.ctid.1)?, is_key, hasher);
                Some(())
            });
            unique.free();
            hashed
        }
    }

    /// Whether the snapshot's version has the same bytes in some columns as one that `follow` passed.
    pub(super) fn equals_version(
        &self,
        (block, offset): Ctid,
        wanted: impl Fn(i16) -> bool,
    ) -> bool {
        // SAFETY: both tuples are the relation's own. One is read on its locked page and the other
        // from a copy, so that two pages are never locked at once.
        unsafe {
            let copy = |page| {
                tuple_at(page, self.ctid.1).map(|mut tuple| heap_copytuple((&raw mut tuple).cast()))
            };
            let Some(own) = self.read_page(self.ctid.0, copy) else { return false };
            let is_equal = self.read_page(block, |page| {
                tuple_at(page, offset).is_some_and(|mut later| {
                    columns::are_equal(self.relation, [own.cast(), &raw mut later], wanted)
                })
            });
            pfree(own);
            is_equal
        }
    }

    pub fn look(&self) -> RowSighting {
        self.look_passing(|_, _| {})
    }

    /// Like `look`, without passing the versions that were outdated at `earlier`.
    pub fn look_again(&self, earlier: RowSighting) -> RowSighting {
        self.follow(earlier.version, |_, _| {})
    }

    /// Like `look`, and shows `pass` each version that a committed update has replaced, oldest first.
    pub(super) fn look_passing(&self, pass: impl FnMut(Ctid, &HeapTupleHeaderData)) -> RowSighting {
        self.follow(Version { ctid: self.ctid, xmin: None }, pass)
    }

    /// Locks a page once for all the versions that follow each other on it.
    fn follow(
        &self,
        mut version: Version,
        mut pass: impl FnMut(Ctid, &HeapTupleHeaderData),
    ) -> RowSighting {
        loop {
            let block = version.ctid.0;
            let end = self.read_page(block, |page| {
                while version.ctid.0 == block {
                    // SAFETY: the page is locked.
                    version = unsafe { self.successor(page, version, &mut pass) }?;
                }
                ControlFlow::Continue(())
            });
            if let ControlFlow::Break(standing) = end {
                return RowSighting { standing, version };
            }
        }
    }

    /// # Safety
    /// `page` is the version's, and is locked.
    unsafe fn successor(
        &self,
        page: *mut pg_sys::PageHeaderData,
        version: Version,
        pass: &mut impl FnMut(Ctid, &HeapTupleHeaderData),
    ) -> ControlFlow<Standing, Version> {
        // SAFETY: the header is on the locked page.
        unsafe {
            let Some(tuple) = tuple_at(page, version.ctid.1) else {
                return ControlFlow::Break(Standing::Gone);
            };
            let header = &*tuple.t_data;
            let xmin = pg_sys::HeapTupleHeaderGetXmin(header).into_inner();
            if version.xmin.is_some_and(|expected| expected != xmin) {
                return ControlFlow::Break(Standing::Gone);
            }
            let next = item_pointer_get_both(header.t_ctid);
            match self.judge(header, xmin) {
                Verdict::Latest(standing) => ControlFlow::Break(standing),
                Verdict::ReplacedBy(_) if next == version.ctid || next.1 == MOVED_PARTITIONS => {
                    ControlFlow::Break(Standing::Gone)
                }
                Verdict::ReplacedBy(updater) => {
                    pass(version.ctid, header);
                    ControlFlow::Continue(Version { ctid: next, xmin: Some(updater) })
                }
            }
        }
    }

    fn read_page<T>(&self, block: u32, read: impl FnOnce(*mut pg_sys::PageHeaderData) -> T) -> T {
        // SAFETY: the block has the snapshot's version or a successor, so our lock on the relation
        // keeps it from being truncated. An error would release the buffer.
        unsafe {
            let buffer = ReadBuffer(self.relation.cast(), block);
            LockBuffer(buffer, pg_sys::BUFFER_LOCK_SHARE as c_int);
            let result = read(pg_sys::BufferGetPage(buffer).cast());
            UnlockReleaseBuffer(buffer);
            result
        }
    }

    /// # Safety
    /// The header's page is locked, so that its transactions can still be looked up.
    unsafe fn judge(&self, header: &HeapTupleHeaderData, xmin: TransactionId) -> Verdict {
        let has = |flag: u32| u32::from(header.t_infomask) & flag != 0;
        // SAFETY: a tuple on a page has the heap variant of the union.
        unsafe {
            let xmax = header.t_choice.t_heap.t_xmax.into_inner();
            if is_own(xmin) {
                return Verdict::Latest(Standing::Mine);
            }
            if xmax == 0 || has(pg_sys::HEAP_XMAX_INVALID) {
                return Verdict::Latest(Standing::Free);
            }
            let (key_share, exclusive) =
                (has(pg_sys::HEAP_XMAX_KEYSHR_LOCK), has(pg_sys::HEAP_XMAX_EXCL_LOCK));
            let only_locked = has(pg_sys::HEAP_XMAX_LOCK_ONLY);
            if has(pg_sys::HEAP_XMAX_IS_MULTI) {
                let from_before_9_3 = only_locked && !key_share && !exclusive;
                return self.judge_multixact(xmax, from_before_9_3, only_locked);
            }
            let status = match (only_locked, key_share, exclusive) {
                (_, true, false) => MultiXactStatus::MultiXactStatusForKeyShare,
                (false, false, false) if has(pg_sys::HEAP_XMAX_COMMITTED) => {
                    return Verdict::ReplacedBy(xmax);
                }
                (false, false, false) => MultiXactStatus::MultiXactStatusUpdate,
                _ => MultiXactStatus::MultiXactStatusForUpdate,
            };
            self.judge_members(&[pg_sys::MultiXactMember { xid: xmax.into(), status }])
        }
    }

    unsafe fn judge_multixact(&self, multi: u32, upgraded: bool, only_locked: bool) -> Verdict {
        let mut members = std::ptr::null_mut();
        // SAFETY: a positive count comes with an allocated array of that length.
        unsafe {
            let count = GetMultiXactIdMembers(multi, &mut members, upgraded, only_locked);
            if count <= 0 {
                return Verdict::Latest(Standing::Free);
            }
            let verdict = self.judge_members(std::slice::from_raw_parts(members, count as usize));
            pfree(members.cast());
            verdict
        }
    }

    unsafe fn judge_members(&self, members: &[pg_sys::MultiXactMember]) -> Verdict {
        let mut conflicting = members.iter().filter(|member| {
            self.excludes_key_sharers
                || member.status != MultiXactStatus::MultiXactStatusForKeyShare
        });
        let xid = |member: &pg_sys::MultiXactMember| member.xid.into_inner();
        // SAFETY: the transactions come from a tuple on a locked page. Whether one is in progress
        // is asked before whether it committed, as the server requires.
        unsafe {
            if conflicting.clone().any(|member| is_own(xid(member))) {
                return Verdict::Latest(Standing::Mine);
            }
            let mut running =
                conflicting.clone().map(xid).filter(|&xid| TransactionIdIsInProgress(xid));
            if let Some(holder) = running.next() {
                return Verdict::Latest(Standing::HeldBy(holder));
            }
            conflicting
                .find(|member| member.status > MultiXactStatus::MultiXactStatusForUpdate)
                .map(xid)
                .filter(|&updater| TransactionIdDidCommit(updater))
                .map_or(Verdict::Latest(Standing::Free), Verdict::ReplacedBy)
        }
    }
}

/// # Safety
/// `page` is a locked heap page.
unsafe fn tuple_at(
    page: *mut pg_sys::PageHeaderData,
    offset: u16,
) -> Option<pg_sys::HeapTupleData> {
    let index = usize::from(offset.checked_sub(1)?);
    // SAFETY: line pointers end at `pd_lower`, and a normal one gives the place of a tuple.
    unsafe {
        let item = (&raw const (*page).pd_linp).cast::<pg_sys::ItemIdData>().wrapping_add(index);
        let exists = item.addr() < page.addr() + usize::from((*page).pd_lower);
        (exists && (*item).lp_flags() == pg_sys::LP_NORMAL).then(|| pg_sys::HeapTupleData {
            t_len: (*item).lp_len(),
            t_data: page.byte_add((*item).lp_off() as usize).cast(),
            ..Default::default()
        })
    }
}
