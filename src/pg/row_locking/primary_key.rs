//! A row's primary key, the one name that it keeps from version to version.
//!
//! The key is hashed as stored. That works for every type, runs no user code and opens no index.
//! Equal keys that are stored differently get two queues, which costs only speed.

use std::ffi::{CStr, c_int, c_void};
use std::hash::Hasher;

use pgrx::pg_sys::{self, Datum};

unsafe extern "C-unwind" {
    fn RelationGetIndexList(relation: *mut c_void) -> *mut c_void;
    fn list_free(list: *mut c_void);
    fn SearchSysCache1(cache: c_int, key: usize) -> *mut c_void;
    fn ReleaseSysCache(tuple: *mut c_void);
    fn heap_deform_tuple(
        tuple: *mut c_void,
        desc: *mut c_void,
        values: *mut c_void,
        nulls: *mut bool,
    );
    fn palloc(size: usize) -> *mut c_void;
    fn pfree(pointer: *mut c_void);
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

    /// # Safety
    /// `tuple` is a readable tuple of `relation`, whose key this is.
    pub unsafe fn hash(
        &self,
        relation: pg_sys::Relation,
        tuple: *mut pg_sys::HeapTupleData,
        hasher: &mut impl Hasher,
    ) {
        // SAFETY: both arrays have an entry for each column, and only such entries are read.
        unsafe {
            let desc = (*relation).rd_att;
            let count = (*desc).natts as usize;
            let values = palloc(count * (size_of::<Datum>() + size_of::<bool>())).cast::<Datum>();
            let nulls = values.add(count).cast::<bool>();
            heap_deform_tuple(tuple.cast(), desc.cast(), values.cast(), nulls);
            for index in self.0.iter().map_while(|&number| usize::try_from(number - 1).ok()) {
                if index < count && !*nulls.add(index) {
                    hash_datum(*values.add(index), storage(desc, index), hasher);
                }
            }
            pfree(values.cast());
        }
    }
}

/// Whether a column is passed by value, and its length.
unsafe fn storage(desc: pg_sys::TupleDesc, index: usize) -> (bool, i16) {
    // SAFETY: the caller checked the index against the number of columns.
    unsafe {
        #[cfg(feature = "pg18")]
        let column = &*(*desc).compact_attrs.as_ptr().add(index);
        #[cfg(not(feature = "pg18"))]
        let column = &*(*desc).attrs.as_ptr().add(index);
        (column.attbyval, column.attlen)
    }
}

unsafe fn hash_datum(datum: Datum, (by_value, length): (bool, i16), hasher: &mut impl Hasher) {
    if by_value {
        return hasher.write_usize(datum.value());
    }
    let start = datum.cast_mut_ptr::<u8>();
    // SAFETY: the datum points into a tuple, at a value that is stored as `length` says.
    unsafe {
        let length = match length {
            -1 => pgrx::varlena::varsize_any(start.cast()),
            -2 => CStr::from_ptr(start.cast()).count_bytes(),
            fixed => fixed as usize,
        };
        hasher.write(std::slice::from_raw_parts(start, length));
    }
}
