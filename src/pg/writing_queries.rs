//! What a query writes, and the row on which it has just failed with "concurrent update".
//!
//! That error names neither row nor table. But the executor still has the row in a slot, with its
//! buffer pinned, and the row's header names the transaction that changed it.

use std::ffi::c_void;
use std::ptr::null_mut;

use pglockext_core::tag::LockMode;
use pglockext_core::{Oid, TransactionId};
use pgrx::pg_sys::{self, CmdType, NodeTag, QueryDesc};

use super::local::locals;
use super::plan_walk::walk_children;
use super::process::global;
use super::{multixact, wait_queues};

unsafe extern "C-unwind" {
    fn MemoryContextAlloc(context: *mut c_void, size: usize) -> *mut c_void;
    fn MemoryContextRegisterResetCallback(context: *mut c_void, callback: *mut c_void);
}

/// It lies in its query's memory, and leaves the list just before that is freed.
struct Watched {
    callback: pg_sys::MemoryContextCallback,
    state: *const pg_sys::EState,
    /// That of its snapshot, which a failed query's memory can outlast.
    xmin: TransactionId,
    lock_rows: *const pg_sys::LockRowsState,
    older: *mut Watched,
}

locals! {
    static NEWEST: *mut Watched = null_mut();
}

/// Whether the transaction is repeatable read or serializable.
#[inline(always)]
pub fn uses_one_snapshot() -> bool {
    global!(XactIsoLevel) >= pg_sys::XACT_REPEATABLE_READ as i32
}

/// # Safety
/// `list` is null or a list of pointers to `T`, and stays unchanged.
unsafe fn items<T>(list: *const pg_sys::List) -> impl Iterator<Item = *const T> {
    // SAFETY: the caller's promise.
    unsafe {
        let length = list.as_ref().map_or(0, |list| list.length as usize);
        (0..length).map(move |index| (*(*list).elements.add(index)).ptr_value.cast_const().cast())
    }
}

/// Calls `found` with each table that the query writes, and whether it only inserts.
///
/// # Safety
/// `query` has been started.
pub unsafe fn targets(query: *const QueryDesc, found: impl Fn(Oid, bool)) {
    // SAFETY: the caller's promise. The plan of an INSERT starts with a `ModifyTable`.
    unsafe {
        let plan = &*(*query).plannedstmt;
        let only_inserts = plan.commandType == CmdType::CMD_INSERT
            && !plan.hasModifyingCTE
            && (*plan.planTree).type_ == NodeTag::T_ModifyTable
            && (*plan.planTree.cast::<pg_sys::ModifyTable>()).onConflictAction
                != pg_sys::OnConflictAction::ONCONFLICT_UPDATE;
        for target in items::<pg_sys::ResultRelInfo>((*(*query).estate).es_opened_result_relations)
        {
            found((*(*target).ri_RelationDesc).rd_id.to_u32(), only_inserts);
        }
    }
}

/// Lets [`stale_row`] look at the query, if it writes or locks rows.
///
/// # Safety
/// `query` has been started, and an error may jump over the caller.
pub unsafe fn watch(query: *const QueryDesc) {
    unsafe extern "C-unwind" fn find(node: *mut pg_sys::PlanState, own: *mut c_void) -> bool {
        // SAFETY: the walker passes live nodes, and the argument that it was given.
        unsafe {
            if (*node).type_ != NodeTag::T_LockRowsState {
                return walk_children(node, find, own);
            }
            (*own.cast::<Watched>()).lock_rows = node.cast();
            true
        }
    }
    unsafe extern "C-unwind" fn forget(own: *mut c_void) {
        let mut link = NEWEST.as_ptr();
        // SAFETY: `own` is in the list, all of whose members are live.
        unsafe {
            while *link != own.cast() {
                link = &raw mut (**link).older;
            }
            *link = (**link).older;
        }
    }
    // SAFETY: the caller's promise. The server calls `forget` once, before it frees the memory.
    unsafe {
        let state = (*query).estate;
        let locks_rows = !(*(*query).plannedstmt).rowMarks.is_null();
        if !locks_rows && (*state).es_opened_result_relations.is_null() {
            return;
        }
        let memory = (*state).es_query_cxt.cast();
        let own = MemoryContextAlloc(memory, size_of::<Watched>()).cast::<Watched>();
        let callback =
            pg_sys::MemoryContextCallback { func: Some(forget), arg: own.cast(), next: null_mut() };
        let xmin = (*state).es_snapshot.as_ref().map_or(0, |it| it.xmin.into_inner());
        own.write(Watched {
            callback,
            state,
            xmin,
            lock_rows: null_mut(),
            older: NEWEST.replace(own),
        });
        MemoryContextRegisterResetCallback(memory, (&raw mut (*own).callback).cast());
        if locks_rows {
            find((*query).planstate, own.cast());
        }
    }
}

/// How the executor met the row.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Meeting {
    Writing,
    Locking,
    /// `ON CONFLICT` found a version that is too new.
    Upserting,
}

#[derive(Clone, Copy)]
pub struct StaleRow {
    pub relid: Oid,
    pub block: u32,
    pub offset: u16,
    pub changed_by: TransactionId,
}

/// A row that a query has at hand, of a table that `is_target`, which a transaction has changed that
/// may have ended after the query's snapshot. It needs a guard above it, and no LWLock held.
pub fn stale_row(meeting: Meeting, is_target: impl Fn(Oid) -> bool) -> Option<StaleRow> {
    // SAFETY: the list has live queries alone, and their slots are freed with them. A `LockRows`
    // has a place for a slot of each table from its start.
    unsafe {
        let mut queries = std::iter::successors(NEWEST.get().as_ref(), |it| it.older.as_ref());
        queries.find_map(|query| {
            let slots: Vec<_> = match query.lock_rows.as_ref() {
                Some(node) if meeting == Meeting::Locking => {
                    let by_table = node.lr_epqstate.relsubs_slot;
                    let tables = 0..(*query.state).es_range_table_size as usize;
                    tables.map(|table| (*by_table.add(table)).cast_const()).collect()
                }
                _ => items((*query.state).es_tupleTable).collect(),
            };
            // The slot for the old version of a row is made after those of the scans.
            slots.into_iter().rev().filter_map(|slot| changed_row(slot, meeting)).find(|row| {
                row.changed_by.wrapping_sub(query.xmin) as i32 >= 0
                    && is_target(row.relid)
                    && wait_queues::proc_running(row.changed_by).is_none()
            })
        })
    }
}

/// # Safety
/// `slot` is null or belongs to a live query.
unsafe fn changed_row(slot: *const pg_sys::TupleTableSlot, meeting: Meeting) -> Option<StaleRow> {
    // SAFETY: the caller's promise, and the slot's type is checked. The header is read only if it
    // lies in shared buffers, where a stale value does no harm.
    let (tuple, flags, xmin, xmax) = unsafe {
        if slot.as_ref()?.tts_ops != &raw const pg_sys::TTSOpsBufferHeapTuple {
            return None;
        }
        let slot = &*slot.cast::<pg_sys::BufferHeapTupleTableSlot>();
        let tuple = slot.base.tuple.as_ref().filter(|_| slot.buffer > 0)?;
        let header = tuple.t_data;
        let place = header.addr().checked_sub(pg_sys::BufferBlocks.addr())?;
        if place >= pg_sys::NBuffers as usize * pg_sys::BLCKSZ as usize || !header.is_aligned() {
            return None;
        }
        let flags = u32::from((&raw const (*header).t_infomask).read_volatile());
        let fields = (&raw const (*header).t_choice.t_heap).read_volatile();
        (tuple, flags, fields.t_xmin.into_inner(), fields.t_xmax.into_inner())
    };
    let changed_by = if meeting == Meeting::Upserting {
        xmin
    } else if flags & (pg_sys::HEAP_XMAX_INVALID | pg_sys::HEAP_XMAX_LOCK_ONLY) != 0 {
        return None;
    } else if flags & pg_sys::HEAP_XMAX_IS_MULTI != 0 {
        multixact::members(xmax).into_iter().rfind(|&(_, mode)| mode >= LockMode::Exclusive)?.0
    } else {
        xmax
    };
    let block = tuple.t_self.ip_blkid;
    Some(StaleRow {
        relid: tuple.t_tableOid.to_u32(),
        block: u32::from(block.bi_hi) << 16 | u32::from(block.bi_lo),
        offset: tuple.t_self.ip_posid,
        changed_by,
    })
}
