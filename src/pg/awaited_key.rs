//! The primary key of the row that this backend is about to wait for. Apart from [`prepare`], it is
//! safe in lock callbacks: it reads only the relation cache and the row's page.

use std::cell::UnsafeCell;
use std::ffi::{c_int, c_void};

use pglockext_core::Oid;
use pglockext_core::row_key::{ColumnLayout, RowKey};
use pgrx::pg_sys::{self, SysCacheIdentifier as Cache};

use super::buffers::SharedBuffer;
use super::catalog::{self, Catalogs};
use super::local::{Local, locals};
use super::process::global;
use super::tuples;

const PAGE: usize = pg_sys::BLCKSZ as usize;
const KNOWN_KEYS: usize = 4096;
/// More columns than a [`RowKey`] has room for.
const MOST_COLUMNS: usize = 24;
/// Others lock the page for moments.
const ATTEMPTS: usize = 200;

/// Column numbers, then zeros.
pub type KeyColumns = [i16; MOST_COLUMNS];

locals! {
    /// By the OID of the key's index, whose columns never change.
    static KEYS: [(Oid, KeyColumns); KNOWN_KEYS] = (0, [0; MOST_COLUMNS]);
}

static COPY: Local<UnsafeCell<[u8; PAGE]>> = Local::new(UnsafeCell::new([0; PAGE]));

unsafe extern "C" {
    fn bms_next_member(set: *const c_void, previous: c_int) -> c_int;
}

/// Whether a plan can wait for rows without the server having listed the key's columns, as it does
/// for an update.
#[inline(always)]
pub fn is_needed_by(plan: &pg_sys::PlannedStmt) -> bool {
    use pg_sys::CmdType::{CMD_INSERT, CMD_SELECT, CMD_UPDATE};
    !plan.rowMarks.is_null()
        || plan.hasModifyingCTE
        || !matches!(plan.commandType, CMD_SELECT | CMD_INSERT | CMD_UPDATE)
}

/// Learns the keys of the tables whose rows a new plan locks. A change of key invalidates the plan.
///
/// # Safety
/// The plan has just been made, so its tables are locked. A guard is above.
pub unsafe fn prepare(plan: &pg_sys::PlannedStmt) {
    // SAFETY: the range table is a list of its entries, and each relation is closed again.
    unsafe {
        let entries = plan
            .rtable
            .as_ref()
            .map(|it| std::slice::from_raw_parts(it.elements, it.length as usize));
        for cell in entries.unwrap_or_default() {
            let entry = &*cell.ptr_value.cast::<pg_sys::RangeTblEntry>();
            let is_table =
                entry.rtekind == pg_sys::RTEKind::RTE_RELATION && entry.relkind as u8 == b'r';
            if !is_table || entry.rellockmode < pg_sys::RowShareLock as c_int {
                continue;
            }
            let Some(relation) = pg_sys::RelationIdGetRelation(entry.relid).as_mut() else {
                continue;
            };
            let index = relation.rd_pkindex.to_u32();
            pg_sys::RelationClose(relation);
            let known = &KEYS[index as usize % KNOWN_KEYS];
            if index != 0 && known.get().0 != index {
                let open = Catalogs::try_open(catalog::RELATION_LINEAGE);
                open.and_then(|open| columns_of(&open, index))
                    .inspect(|&it| known.set((index, it)));
            }
        }
    }
}

/// In the order of the index. Needs `RELATION_LINEAGE`.
pub fn columns_of(_: &Catalogs, index: Oid) -> Option<KeyColumns> {
    let read = |row: &pg_sys::FormData_pg_index| {
        let (mut columns, count) = ([0; MOST_COLUMNS], row.indnkeyatts as usize);
        // SAFETY: `indkey` has at least that many entries.
        columns.get_mut(..count)?.copy_from_slice(unsafe { row.indkey.values.as_slice(count) });
        Some(columns)
    };
    // SAFETY: the cache holds rows of pg_index.
    unsafe { catalog::cached(Cache::INDEXRELID, index, read) }?
}

fn key_columns(relation: &pg_sys::RelationData) -> Option<KeyColumns> {
    let index = Some(relation.rd_pkindex.to_u32()).filter(|&index| index != 0)?;
    if relation.rd_pkattr.is_null() {
        let (known, columns) = KEYS[index as usize % KNOWN_KEYS].get();
        return (known == index).then_some(columns);
    }
    // SAFETY: the relation cache owns the set, and the function only reads it.
    let next =
        |&previous: &c_int| Some(unsafe { bms_next_member(relation.rd_pkattr.cast(), previous) });
    let mut members = std::iter::successors(next(&-1), next).take_while(|&it| it >= 0);
    let number = |member| (member + pg_sys::FirstLowInvalidHeapAttributeNumber) as i16;
    let columns = std::array::from_fn(|_| members.next().map_or(0, number));
    members.next().is_none().then_some(columns)
}

/// # Safety
/// `relation` is an open heap table, and `tuple` is one of its rows that the server has just read. It
/// may have given up its pin since, unless `is_pinned`.
pub unsafe fn read(
    relation: &pg_sys::RelationData,
    tuple: &pg_sys::HeapTupleData,
    is_pinned: bool,
) -> Option<RowKey> {
    let numbers = key_columns(relation)?;
    let last = usize::try_from(numbers.into_iter().max()?).ok()?;
    // SAFETY: the caller's promise. Nothing else uses the copy, and this is not entered twice.
    unsafe {
        let copy = (&mut *COPY.get()).get_mut(..tuple.t_len as usize)?;
        (0..ATTEMPTS).find_map(|_| copy_row(relation, tuple, is_pinned, copy))?;
        let columns =
            tuples::attributes(relation.rd_att).get(..last)?.iter().map(|it| ColumnLayout {
                sql_type: it.atttypid.to_u32(),
                length: it.attlen,
                alignment: match it.attalign as u8 {
                    pg_sys::TYPALIGN_CHAR => 1,
                    pg_sys::TYPALIGN_SHORT => 2,
                    pg_sys::TYPALIGN_INT => 4,
                    _ => pg_sys::ALIGNOF_DOUBLE as usize,
                },
                is_in_key: numbers.contains(&it.attnum),
            });
        RowKey::extract(copy, relation.rd_pkindex.to_u32(), columns)
    }
}

/// Without a pin, the page can be pruned or replaced. Pruning holds the page's lock and moves the
/// line pointers, so a copy is good if neither is seen before it or after it.
///
/// # Safety
/// As for [`read`].
unsafe fn copy_row(
    relation: &pg_sys::RelationData,
    tuple: &pg_sys::HeapTupleData,
    is_pinned: bool,
    copy: &mut [u8],
) -> Option<()> {
    let place = tuple.t_data.addr().checked_sub(global!(BufferBlocks).addr())?;
    let (buffer, offset) = (SharedBuffer::exactly(place / PAGE)?, place % PAGE);
    let id = tuple.t_self;
    let block = u32::from(id.ip_blkid.bi_hi) << 16 | u32::from(id.ip_blkid.bi_lo);
    let pointer_at = usize::from(id.ip_posid).checked_sub(1)? * 4
        + std::mem::offset_of!(pg_sys::PageHeaderData, pd_linp);
    (offset + copy.len() <= PAGE && pointer_at < offset).then_some(())?;
    // SAFETY: all reads lie in that page of shared buffers. A relation's description starts with the
    // three OIDs of its file in every version.
    unsafe {
        let (row, file) =
            (tuple.t_data.cast::<u8>(), std::ptr::from_ref(relation).cast::<[Oid; 3]>().read());
        let is_in_place = || {
            std::sync::atomic::fence(std::sync::atomic::Ordering::Acquire);
            let pointer =
                row.sub(offset).add(pointer_at).cast::<pg_sys::ItemIdData>().read_volatile();
            let page = buffer.page();
            (is_pinned || !buffer.is_locked_exclusively())
                && ([page.file.tablespace, page.file.dbid, page.file.number], page.block)
                    == (file, block)
                && (pointer.lp_flags(), pointer.lp_off() as usize) == (pg_sys::LP_NORMAL, offset)
                && pointer.lp_len() == tuple.t_len
        };
        is_in_place().then_some(())?;
        std::ptr::copy_nonoverlapping(row, copy.as_mut_ptr(), copy.len());
        is_in_place().then_some(())
    }
}
