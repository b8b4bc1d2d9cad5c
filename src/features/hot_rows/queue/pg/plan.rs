//! Tells a [`Watcher`] of each row that a plan is about to lock.
//!
//! ModifyTable and LockRows, the *lockers*, fetch a row from their child, the *source*, and then
//! lock it. Both nodes' `ExecProcNode` are wrapped: a row is announced when the source returns it,
//! and is finished when the locker returns or asks for the next.

use std::ffi::{c_int, c_void};
use std::num::NonZeroU64;
use std::ptr::null_mut;

use pglockext_core::Oid;
use pgrx::pg_sys::{self, CmdType, NodeTag, OnConflictAction, PlanState, TupleTableSlot};

use super::key::IndexKey;
use super::shortcut::Shortcut;
use super::{ContendedRow, Upsert, target, upsert};
use crate::pg::clock::Timestamp;
use crate::pg::local::locals;
use crate::pg::plan_walk::walk_children;
use crate::pg::process::global;
use crate::pg::waiting;

/// # Safety
/// The methods of [`ContendedRow`] and [`Upsert`], and sleeping, raise by `longjmp`. So no frame of a
/// watcher may hold a destructor across them.
pub unsafe trait Watcher {
    /// A ticket asks for a call of `after_lock`, which an error prevents.
    fn before_lock(frame: MaySleep, row: &ContendedRow) -> Option<Ticket>;
    /// `locked` is false if the locker is not known to have kept the row.
    fn after_lock(id: NonZeroU64, locked: bool);
    /// The result names the row for `after_contended_upsert`, when its values may have been freed.
    fn before_upsert(frame: MaySleep, upsert: &Upsert) -> Option<NonZeroU64>;
    /// The upsert has slept in the lock manager, and now has its row.
    fn after_contended_upsert(id: NonZeroU64, relid: Oid);
}

/// Says that the caller is a [`Watcher`], which has promised that an error may jump over it.
#[derive(Clone, Copy)]
pub struct MaySleep(());

pub struct Ticket {
    pub id: NonZeroU64,
    /// If so, the row may have many new versions.
    pub has_slept: bool,
}

type Step = unsafe extern "C-unwind" fn(*mut PlanState) -> *mut TupleTableSlot;

unsafe extern "C-unwind" {
    fn MemoryContextAlloc(context: *mut c_void, size: usize) -> *mut c_void;
    fn MemoryContextRegisterResetCallback(context: *mut c_void, callback: *mut c_void);
}

/// One locker and its source. It lives in the query's memory, and is in [`PAIRS`] for as long.
struct Pair {
    locker: *mut PlanState,
    source: *mut PlanState,
    /// What each node's `ExecProcNode` would be without us.
    locker_step: Step,
    source_step: Step,
    ticket: Option<NonZeroU64>,
    /// The statement's row count when the ticket was given.
    processed: u64,
    shortcut: Shortcut,
    /// The row that an upsert is working on, and when this process had last slept on a lock before that.
    proposed: Option<(NonZeroU64, Oid, Timestamp)>,
    /// An upsert's conflict target, looked up at its first row.
    arbiter: Option<IndexKey>,
    next: *mut Pair,
    on_free: pg_sys::MemoryContextCallback,
}

locals! {
    /// Newest first, since that is the one running unless cursors take turns.
    static PAIRS: *mut Pair = null_mut();
}

/// Watches every locker of a query in READ COMMITTED. At stricter levels those who wait for an
/// update fail when it commits, and must not be kept from that.
///
/// # Safety
/// `query` has just been through `standard_ExecutorStart`.
pub unsafe fn watch<W: Watcher>(query: *mut pg_sys::QueryDesc) {
    if global!(XactIsoLevel) >= pg_sys::XACT_REPEATABLE_READ as c_int {
        return;
    }
    // SAFETY: a started query has a statement, and its plan state is complete.
    unsafe {
        let (statement, top) = ((*query).plannedstmt, (*query).planstate);
        if top.is_null() {
            return;
        }
        if (*statement).hasModifyingCTE || !(*statement).rowMarks.is_null() {
            wrap_tree::<W>(top, null_mut());
        } else {
            wrap::<W>(top);
        }
    }
}

unsafe extern "C-unwind" fn wrap_tree<W: Watcher>(node: *mut PlanState, arg: *mut c_void) -> bool {
    // SAFETY: the walker passes nodes of the same complete tree.
    unsafe {
        if node.is_null() {
            return false;
        }
        wrap::<W>(node);
        walk_children(node, wrap_tree::<W>, arg)
    }
}

unsafe fn wrap<W: Watcher>(locker: *mut PlanState) {
    // SAFETY: the tag says what the node is, and both kinds have a source. The pair is in the same
    // context as the nodes, so it lasts as long as they can run.
    unsafe {
        let locks_rows = match (*locker).type_ {
            NodeTag::T_LockRowsState => true,
            NodeTag::T_ModifyTableState => {
                let plan = &*(*locker).plan.cast::<pg_sys::ModifyTable>();
                !inserts(locker) || plan.onConflictAction == OnConflictAction::ONCONFLICT_UPDATE
            }
            _ => false,
        };
        // A subplan that is used twice is visited twice.
        if !locks_rows || find(|pair| pair.locker == locker).is_some() {
            return;
        }
        let source = (*locker).lefttree;
        let (Some(locker_step), Some(source_step)) =
            ((*locker).ExecProcNode, (*source).ExecProcNode)
        else {
            return;
        };
        let memory = (*(*locker).state).es_query_cxt.cast();
        let pair = MemoryContextAlloc(memory, size_of::<Pair>()).cast::<Pair>();
        let on_free = pg_sys::MemoryContextCallback {
            func: Some(forget),
            arg: pair.cast(),
            next: null_mut(),
        };
        let next = PAIRS.replace(pair);
        pair.write(Pair {
            locker,
            source,
            locker_step,
            source_step,
            ticket: None,
            processed: 0,
            shortcut: Shortcut::default(),
            proposed: None,
            arbiter: None,
            next,
            on_free,
        });
        MemoryContextRegisterResetCallback(memory, (&raw mut (*pair).on_free).cast());
        (*locker).ExecProcNode = Some(run_locker::<W>);
        (*source).ExecProcNode = Some(run_source::<W>);
    }
}

unsafe fn inserts(locker: *mut PlanState) -> bool {
    // SAFETY: the tag says what the node is.
    unsafe {
        (*locker).type_ == NodeTag::T_ModifyTableState
            && (*locker.cast::<pg_sys::ModifyTableState>()).operation == CmdType::CMD_INSERT
    }
}

fn find(wanted: impl Fn(&Pair) -> bool) -> Option<*mut Pair> {
    let mut pair = PAIRS.get();
    // SAFETY: a pair leaves the list before its memory is freed.
    while let Some(candidate) = unsafe { pair.as_ref() } {
        if wanted(candidate) {
            return Some(pair);
        }
        pair = candidate.next;
    }
    None
}

unsafe extern "C-unwind" fn forget(pair: *mut c_void) {
    let pair = pair.cast::<Pair>();
    // SAFETY: the server calls this before it frees the pair.
    unsafe {
        match find(|newer| newer.next == pair) {
            Some(newer) => (*newer).next = (*pair).next,
            None => PAIRS.set((*pair).next),
        }
    }
}

/// Runs a node's own step. Its first step replaces itself, so ours has to be put back.
unsafe fn step(node: *mut PlanState, own: *mut Step) -> *mut TupleTableSlot {
    // SAFETY: `own` is in the node's pair, and holds the function that belongs to the node.
    unsafe {
        let ours = (*node).ExecProcNode.replace(*own);
        let slot = (*own)(node);
        if let Some(next) = std::mem::replace(&mut (*node).ExecProcNode, ours) {
            *own = next;
        }
        slot
    }
}

unsafe extern "C-unwind" fn run_locker<W: Watcher>(node: *mut PlanState) -> *mut TupleTableSlot {
    // SAFETY: the executor passes the node that was wrapped, and its pair is alive while it is.
    unsafe {
        let Some(pair) = find(|pair| pair.locker == node) else {
            return unwatched(node);
        };
        let slot = step(node, &raw mut (*pair).locker_step);
        finish_row::<W>(pair, holds_row(slot));
        slot
    }
}

unsafe extern "C-unwind" fn run_source<W: Watcher>(node: *mut PlanState) -> *mut TupleTableSlot {
    // SAFETY: as in `run_locker`. The slot is the source's latest result.
    unsafe {
        let Some(pair) = find(|pair| pair.source == node) else {
            return unwatched(node);
        };
        finish_row::<W>(pair, false);
        let slot = step(node, &raw mut (*pair).source_step);
        let locker = (*pair).locker;
        if holds_row(slot) && inserts(locker) {
            (*pair).arbiter = (*pair).arbiter.or_else(|| upsert::arbiter_of(locker.cast()));
            let Some(arbiter) = (*pair).arbiter else { return slot };
            let upsert = Upsert::new(locker.cast(), slot, arbiter);
            (*pair).proposed = W::before_upsert(MaySleep(()), &upsert)
                .map(|id| (id, upsert.relid(), waiting::last_sleep_start()));
        } else if holds_row(slot) {
            let target = match (*locker).type_ {
                NodeTag::T_LockRowsState => target::of_lock_rows(locker.cast(), slot),
                _ => target::of_modify_table(locker.cast(), slot),
            };
            (*pair).ticket = target.and_then(|target| {
                let ticket = W::before_lock(MaySleep(()), &target.row)?;
                if ticket.has_slept {
                    Shortcut::take(&raw mut (*pair).shortcut, &target);
                }
                Some(ticket.id)
            });
            (*pair).processed = (*(*node).state).es_processed;
        }
        slot
    }
}

/// For a node that somebody copied, wrapper and all.
unsafe fn unwatched(node: *mut PlanState) -> *mut TupleTableSlot {
    // SAFETY: every node has its real function.
    unsafe { (*node).ExecProcNodeReal.map_or(null_mut(), |real| real(node)) }
}

unsafe fn finish_row<W: Watcher>(pair: *mut Pair, returned: bool) {
    // SAFETY: the caller found the pair in the list.
    unsafe {
        if let Some((id, relid, slept)) = (*pair).proposed.take()
            && slept != waiting::last_sleep_start()
        {
            W::after_contended_upsert(id, relid);
        }
        if let Some(ticket) = (*pair).ticket.take() {
            Shortcut::undo(&raw mut (*pair).shortcut);
            let counted = (*(*(*pair).locker).state).es_processed != (*pair).processed;
            W::after_lock(ticket, returned || counted);
        }
    }
}

unsafe fn holds_row(slot: *mut TupleTableSlot) -> bool {
    // SAFETY: a node returns null or a slot.
    unsafe { slot.as_ref() }
        .is_some_and(|slot| u32::from(slot.tts_flags) & pg_sys::TTS_FLAG_EMPTY == 0)
}
