//! The columns that name a row from version to version.
//!
//! They are hashed as stored. Equal keys that are stored differently get two queues, which costs only speed.

use std::ffi::{c_int, c_uint, c_void};

use pglockext_core::Oid;
use pgrx::pg_sys::{self, IndexAttrBitmapKind::INDEX_ATTR_BITMAP_KEY};

unsafe extern "C-unwind" {
    fn RelationGetIndexList(relation: *mut c_void) -> *mut c_void;
    fn RelationGetIndexAttrBitmap(relation: *mut c_void, kind: c_uint) -> *mut c_void;
    fn list_free(list: *mut c_void);
    fn bms_is_member(member: c_int, set: *mut c_void) -> bool;
    fn bms_free(set: *mut c_void);
    fn SearchSysCache1(cache: c_int, key: usize) -> *mut c_void;
    fn ReleaseSysCache(tuple: *mut c_void);
}

/// The numbers of an index's key columns; 0 stands for an expression.
#[derive(Clone, Copy)]
pub struct IndexKey {
    columns: [i16; pg_sys::INDEX_MAX_KEYS as usize],
    count: usize,
}

impl IndexKey {
    /// # Safety
    /// `relation` is open, and an error may jump over the caller.
    pub unsafe fn primary(relation: pg_sys::Relation) -> Option<Self> {
        // SAFETY: listing the indexes sets `rd_pkindex`.
        unsafe {
            if !(*relation).rd_indexvalid {
                list_free(RelationGetIndexList(relation.cast()));
            }
            Self::of(Some((*relation).rd_pkindex.to_u32()).filter(|&oid| oid != 0)?)
        }
    }

    /// # Safety
    /// A transaction is in progress, and an error may jump over the caller.
    pub unsafe fn of(index: Oid) -> Option<Self> {
        // SAFETY: `indkey` is at a fixed offset of a pg_index row, with at least `indnkeyatts` entries.
        unsafe {
            let cached =
                SearchSysCache1(pg_sys::SysCacheIdentifier::INDEXRELID as c_int, index as usize);
            if cached.is_null() {
                return None;
            }
            let form = pg_sys::GETSTRUCT(cached.cast()).cast::<pg_sys::FormData_pg_index>();
            let mut key = Self { columns: [0; _], count: (*form).indnkeyatts as usize };
            let numbers = (*form).indkey.values.as_slice(key.count);
            key.columns.iter_mut().zip(numbers).for_each(|(column, &number)| *column = number);
            ReleaseSysCache(cached);
            Some(key)
        }
    }

    pub fn columns(&self) -> &[i16] {
        self.columns.get(..self.count).unwrap_or_default()
    }
}

/// A `Bitmapset` of columns; null if it is empty. It has no destructor, since errors jump over it.
#[derive(Clone, Copy)]
pub struct ColumnSet(*mut c_void);

impl ColumnSet {
    pub const EMPTY: Self = Self(std::ptr::null_mut());

    /// The columns of all unique indexes that a foreign key could use. The caller frees the set.
    ///
    /// # Safety
    /// `relation` is open, and an error may jump over the caller.
    pub unsafe fn unique(relation: pg_sys::Relation) -> Self {
        // SAFETY: the caller's promise.
        Self(unsafe { RelationGetIndexAttrBitmap(relation.cast(), INDEX_ATTR_BITMAP_KEY) })
    }

    /// Those that a statement's SET names. The query owns the set.
    ///
    /// # Safety
    /// `table` is a target of the running query of `state`, and an error may jump over the caller.
    pub unsafe fn assigned(table: *mut pg_sys::ResultRelInfo, state: *mut pg_sys::EState) -> Self {
        unsafe extern "C-unwind" {
            fn ExecGetUpdatedCols(target: *mut c_void, state: *mut c_void) -> *mut c_void;
        }
        // SAFETY: the caller's promise.
        Self(unsafe { ExecGetUpdatedCols(table.cast(), state.cast()) })
    }

    /// # Safety
    /// The set has not been freed, and `column` is positive.
    pub unsafe fn has(self, column: i16) -> bool {
        let member = c_int::from(column) - pg_sys::FirstLowInvalidHeapAttributeNumber;
        // SAFETY: the caller's promise.
        unsafe { bms_is_member(member, self.0) }
    }

    /// # Safety
    /// The set is the caller's, and is not used again.
    pub unsafe fn free(self) {
        // SAFETY: the caller's promise.
        unsafe { bms_free(self.0) }
    }
}
