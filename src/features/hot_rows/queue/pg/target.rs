//! Which rows a locker will lock, read from the hidden columns of its source's result.

use std::ffi::{c_int, c_void};

use pglockext_core::Oid;
use pgrx::pg_sys::{self, CmdType, LockWaitPolicy, NodeTag, RowMarkType, TupleTableSlot};

use super::ContendedRow;

unsafe extern "C-unwind" {
    fn slot_getsomeattrs_int(slot: *mut TupleTableSlot, attnum: c_int);
    fn ExecLookupResultRelByOid(
        node: *mut c_void,
        relid: Oid,
        missing_ok: bool,
        update_cache: bool,
    ) -> *mut c_void;
}

/// A row that a locker is about to lock.
pub struct Target {
    pub row: ContendedRow,
    /// Where the locker will read its ctid.
    pub ctid_column: *mut pg_sys::Datum,
    pub is_merge: bool,
}

/// The row that an UPDATE or DELETE is about to change, or that a MERGE has matched.
///
/// # Safety
/// `slot` is the latest result of the source of `node`, and the row is not used beyond that.
pub unsafe fn of_modify_table(
    node: *mut pg_sys::ModifyTableState,
    slot: *mut TupleTableSlot,
) -> Option<Target> {
    // SAFETY: these are the fields that the node itself reads next.
    unsafe {
        let mut target = (*node).resultRelInfo.add((*node).mt_lastResultIndex as usize);
        if (*node).mt_resultOidAttno > 0 {
            let relid = column(slot, (*node).mt_resultOidAttno as i16)?.value() as u32;
            if relid != (*node).mt_lastResultOid.to_u32() {
                target = ExecLookupResultRelByOid(node.cast(), relid, true, false).cast();
            }
        }
        let (relation, ctid_column) =
            target.as_ref().map(|target| (target.ri_RelationDesc, target.ri_RowIdAttNo))?;
        let is_delete = (*node).operation == CmdType::CMD_DELETE;
        let mut found = row((*node).ps.lefttree, slot, relation, ctid_column, is_delete)?;
        found.row.setter = (!is_delete).then_some((target, (*node).ps.state));
        found.is_merge = !is_delete && (*node).operation != CmdType::CMD_UPDATE;
        Some(found)
    }
}

/// The first row that a locking SELECT is about to lock, if that is for update.
///
/// The others of a join are left alone. A turn for one of them would be taken before the first is
/// locked, and so against the order that keeps the application free of deadlocks.
///
/// # Safety
/// `slot` is the latest result of the source of `node`.
pub unsafe fn of_lock_rows(
    node: *mut pg_sys::LockRowsState,
    slot: *mut TupleTableSlot,
) -> Option<Target> {
    // SAFETY: these are the fields that the node itself reads next; the list holds ExecAuxRowMarks.
    unsafe {
        let list = (*node).lr_arowMarks.as_ref()?;
        let mut marks = std::slice::from_raw_parts(list.elements, list.length as usize)
            .iter()
            .map(|cell| &*cell.ptr_value.cast::<pg_sys::ExecAuxRowMark>());
        // A wait for one table of a join must not put off the NOWAIT or SKIP LOCKED of another.
        if marks.clone().any(|aux| (*aux.rowmark).waitPolicy != LockWaitPolicy::LockWaitBlock) {
            return None;
        }
        let first = marks.find(|aux| has_row(slot, aux))?;
        let excludes_key_sharers = match (*first.rowmark).markType {
            RowMarkType::ROW_MARK_EXCLUSIVE => true,
            RowMarkType::ROW_MARK_NOKEYEXCLUSIVE => false,
            _ => return None,
        };
        let relation = (*first.rowmark).relation;
        row((*node).ps.lefttree, slot, relation, first.ctidAttNo, excludes_key_sharers)
    }
}

/// False for a partition other than the one that the row came from.
unsafe fn has_row(slot: *mut TupleTableSlot, aux: &pg_sys::ExecAuxRowMark) -> bool {
    // SAFETY: the mark and the slot belong to the same running node.
    unsafe {
        let mark = &*aux.rowmark;
        mark.rti == mark.prti
            || column(slot, aux.toidAttNo)
                .is_some_and(|it| it.value() as u32 == mark.relid.to_u32())
    }
}

unsafe fn row(
    source: *mut pg_sys::PlanState,
    slot: *mut TupleTableSlot,
    relation: pg_sys::Relation,
    ctid_column: i16,
    excludes_key_sharers: bool,
) -> Option<Target> {
    // SAFETY: the executor keeps the relation open, and for a heap table the column is a ctid.
    unsafe {
        let class = &*relation.as_ref()?.rd_rel;
        if class.relkind as u8 != pg_sys::RELKIND_RELATION
            || class.relam.to_u32() != pg_sys::HEAP_TABLE_AM_OID.to_u32()
        {
            return None;
        }
        let ctid = column(slot, ctid_column)?.cast_mut_ptr::<pg_sys::ItemPointerData>().read();
        Some(Target {
            row: ContendedRow::new(relation, ctid, excludes_key_sharers, scanned_tuple(source)),
            ctid_column: (*slot).tts_values.add(ctid_column as usize - 1),
            is_merge: false,
        })
    }
}

/// `None` for NULL, and for a number below 1.
pub(super) unsafe fn column(slot: *mut TupleTableSlot, number: i16) -> Option<pg_sys::Datum> {
    let index = usize::try_from(number - 1).ok()?;
    // SAFETY: the executor chose the number for this slot, whose arrays are filled up to it first.
    unsafe {
        if (*slot).tts_nvalid < number {
            slot_getsomeattrs_int(slot, number.into());
        }
        (!*(*slot).tts_isnull.add(index)).then(|| *(*slot).tts_values.add(index))
    }
}

/// The tuple that `source` stands on, if it is a plain scan of a heap.
unsafe fn scanned_tuple<'a>(source: *mut pg_sys::PlanState) -> Option<&'a pg_sys::HeapTupleData> {
    // SAFETY: the tag says that the node is a scan, and the slot's methods say what the slot is.
    unsafe {
        let (NodeTag::T_IndexScanState | NodeTag::T_SeqScanState | NodeTag::T_BitmapHeapScanState) =
            (*source).type_
        else {
            return None;
        };
        let slot = (*source.cast::<pg_sys::ScanState>()).ss_ScanTupleSlot;
        if (*slot).tts_ops != &raw const pg_sys::TTSOpsBufferHeapTuple {
            return None;
        }
        (*slot.cast::<pg_sys::HeapTupleTableSlot>()).tuple.as_ref()
    }
}
