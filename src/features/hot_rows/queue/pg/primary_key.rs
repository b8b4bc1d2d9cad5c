//! A row's primary key, the one name that it keeps from version to version.
//!
//! It is hashed as stored. Equal keys that are stored differently get two queues, which costs only speed.

use std::ffi::{c_int, c_void};

use pgrx::pg_sys;

unsafe extern "C-unwind" {
    fn RelationGetIndexList(relation: *mut c_void) -> *mut c_void;
    fn list_free(list: *mut c_void);
    fn SearchSysCache1(cache: c_int, key: usize) -> *mut c_void;
    fn ReleaseSysCache(tuple: *mut c_void);
}

/// The numbers of the key's columns, then zeros.
pub struct PrimaryKey([i16; pg_sys::INDEX_MAX_KEYS as usize]);

impl PrimaryKey {
    /// # Safety
    /// `relation` is open.
    pub unsafe fn of(relation: pg_sys::Relation) -> Option<Self> {
        // SAFETY: listing the indexes sets `rd_pkindex`, and `indkey` is at a fixed offset of a
        // pg_index row, with at least `indnkeyatts` entries.
        unsafe {
            if !(*relation).rd_indexvalid {
                list_free(RelationGetIndexList(relation.cast()));
            }
            let index = Some((*relation).rd_pkindex.to_u32()).filter(|&oid| oid != 0)?;
            let cached =
                SearchSysCache1(pg_sys::SysCacheIdentifier::INDEXRELID as c_int, index as usize);
            if cached.is_null() {
                return None;
            }
            let form = pg_sys::GETSTRUCT(cached.cast()).cast::<pg_sys::FormData_pg_index>();
            let mut columns = [0; pg_sys::INDEX_MAX_KEYS as usize];
            let numbers = (*form).indkey.values.as_slice((*form).indnkeyatts as usize);
            columns.iter_mut().zip(numbers).for_each(|(column, &number)| *column = number);
            ReleaseSysCache(cached);
            Some(Self(columns))
        }
    }

    pub fn has(&self, column: i16) -> bool {
        self.0.contains(&column)
    }
}
