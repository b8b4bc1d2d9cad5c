//! Finds the server's own structures in shared memory by name.

use std::ffi::CStr;

use pgrx::pg_sys;

/// `ShmemInitStruct` creates what it does not find, and the next process would find that.
const CREATED_BY_US: u64 = u64::from_ne_bytes(*b"pglockex");

/// The structure's address; `None` if this server has none of that name. The server raises an
/// error unless `size` is the structure's own.
pub fn find(name: &CStr, size: usize) -> Option<usize> {
    let mut found = false;
    // SAFETY: the result is aligned, and has at least the eight bytes that are used here. A
    // process that looks before they are written sees zeros, which stand for an empty structure.
    unsafe {
        let size = size.max(size_of::<u64>());
        let start = pg_sys::ShmemInitStruct(name.as_ptr(), size, &mut found).cast::<u64>();
        if !found {
            start.write_volatile(CREATED_BY_US);
        }
        (start.read_volatile() != CREATED_BY_US).then(|| start.expose_provenance())
    }
}
