//! The layout of tuple descriptors.

use pgrx::pg_sys;

/// # Safety
/// `description` is valid for `'a`.
pub unsafe fn attributes<'a>(
    description: pg_sys::TupleDesc,
) -> &'a [pg_sys::FormData_pg_attribute] {
    // SAFETY: `natts` attributes follow the header; on 18 they follow as many compact ones.
    unsafe {
        let count = (*description).natts as usize;
        #[cfg(feature = "pg18")]
        let first = (*description).compact_attrs.as_ptr().add(count).cast();
        #[cfg(not(feature = "pg18"))]
        let first = (*description).attrs.as_ptr();
        std::slice::from_raw_parts(first, count)
    }
}
