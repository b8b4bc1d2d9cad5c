//! Hashes columns as they are stored. That works for every type, and runs no user code.

use std::ffi::{CStr, c_void};
use std::hash::Hasher;

use pgrx::pg_sys::{self, Datum};

unsafe extern "C-unwind" {
    fn heap_deform_tuple(
        tuple: *mut c_void,
        desc: *mut c_void,
        values: *mut c_void,
        nulls: *mut bool,
    );
    fn palloc(size: usize) -> *mut c_void;
    fn pfree(pointer: *mut c_void);
}

/// Feeds `hasher` the columns whose numbers are `wanted`.
///
/// # Safety
/// `tuple` is a readable tuple of `relation`, which is open.
pub unsafe fn hash(
    relation: pg_sys::Relation,
    tuple: *mut pg_sys::HeapTupleData,
    wanted: impl Fn(i16) -> bool,
    hasher: &mut impl Hasher,
) {
    // SAFETY: both arrays have an entry for each column, and only such entries are read.
    unsafe {
        let desc = (*relation).rd_att;
        let count = (*desc).natts as usize;
        let values = palloc(count * (size_of::<Datum>() + size_of::<bool>())).cast::<Datum>();
        let nulls = values.add(count).cast::<bool>();
        heap_deform_tuple(tuple.cast(), desc.cast(), values.cast(), nulls);
        for index in (0..count).filter(|&index| wanted(index as i16 + 1)) {
            hasher.write_u8((*nulls.add(index)).into());
            if !*nulls.add(index) {
                hash_datum(*values.add(index), storage(desc, index), hasher);
            }
        }
        pfree(values.cast());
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
