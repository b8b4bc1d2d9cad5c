//! Hashes and compares columns as they are stored. That works for every type, and runs no user code.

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
    // SAFETY: the caller's promise.
    unsafe {
        let columns = Columns::of(relation, tuple);
        for value in columns.wanted(&wanted) {
            hasher.write_u8(value.is_none().into());
            hasher.write(value.unwrap_or_default());
        }
        columns.free();
    }
}

/// Whether two tuples have the same bytes in the columns whose numbers are `wanted`.
///
/// # Safety
/// As for [`hash`], for both.
pub unsafe fn are_equal(
    relation: pg_sys::Relation,
    tuples: [*mut pg_sys::HeapTupleData; 2],
    wanted: impl Fn(i16) -> bool,
) -> bool {
    // SAFETY: the caller's promise.
    unsafe {
        let [first, second] = tuples.map(|tuple| Columns::of(relation, tuple));
        let are_equal = first.wanted(&wanted).eq(second.wanted(&wanted));
        first.free();
        second.free();
        are_equal
    }
}

/// A deformed tuple. It has no destructor, since errors jump over these frames.
struct Columns {
    desc: pg_sys::TupleDesc,
    count: usize,
    values: *mut Datum,
    nulls: *mut bool,
}

impl Columns {
    /// # Safety
    /// As for [`hash`], until the result is freed.
    unsafe fn of(relation: pg_sys::Relation, tuple: *mut pg_sys::HeapTupleData) -> Self {
        // SAFETY: both arrays have an entry for each column.
        unsafe {
            let desc = (*relation).rd_att;
            let count = (*desc).natts as usize;
            let values = palloc(count * (size_of::<Datum>() + size_of::<bool>())).cast::<Datum>();
            let nulls = values.add(count).cast::<bool>();
            heap_deform_tuple(tuple.cast(), desc.cast(), values.cast(), nulls);
            Self { desc, count, values, nulls }
        }
    }

    /// The bytes of each wanted column; `None` for NULL.
    fn wanted(&self, wanted: impl Fn(i16) -> bool) -> impl Iterator<Item = Option<&[u8]>> {
        // SAFETY: the index is that of a column, and the tuple is readable until `free`.
        (0..self.count).filter(move |&index| wanted(index as i16 + 1)).map(|index| unsafe {
            (!*self.nulls.add(index))
                .then(|| bytes(&*self.values.add(index), storage(self.desc, index)))
        })
    }

    fn free(self) {
        // SAFETY: `of` allocated it, and no borrow outlives `self`.
        unsafe { pfree(self.values.cast()) }
    }
}

/// Whether a column is passed by value, and its length.
pub(super) unsafe fn storage(desc: pg_sys::TupleDesc, index: usize) -> (bool, i16) {
    // SAFETY: the caller checked the index against the number of columns.
    unsafe {
        #[cfg(feature = "pg18")]
        let column = &*(*desc).compact_attrs.as_ptr().add(index);
        #[cfg(not(feature = "pg18"))]
        let column = &*(*desc).attrs.as_ptr().add(index);
        (column.attbyval, column.attlen)
    }
}

pub(super) unsafe fn bytes(datum: &Datum, (by_value, length): (bool, i16)) -> &[u8] {
    if by_value {
        // SAFETY: a datum is one word, without padding.
        return unsafe {
            std::slice::from_raw_parts(std::ptr::from_ref(datum).cast(), size_of::<Datum>())
        };
    }
    let start = datum.cast_mut_ptr::<u8>();
    // SAFETY: the datum points into a tuple, at a value that is stored as `length` says.
    unsafe {
        let length = match length {
            -1 => pgrx::varlena::varsize_any(start.cast()),
            -2 => CStr::from_ptr(start.cast()).count_bytes(),
            fixed => fixed as usize,
        };
        std::slice::from_raw_parts(start, length)
    }
}
