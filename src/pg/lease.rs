//! Notices when the server frees memory that a Rust value points into.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::ffi::c_void;

use pgrx::pg_sys;

thread_local! {
    static LAST: Cell<usize> = const { Cell::new(0) };
    static LIVE: RefCell<BTreeSet<usize>> = const { RefCell::new(BTreeSet::new()) };
}

/// A pointer that can be had until one of the memory contexts behind it is reset or deleted.
#[derive(Clone, Copy)]
pub struct Leased<P> {
    pointer: P,
    lease: usize,
}

impl<P: Copy> Leased<P> {
    /// For what was allocated in the current memory context.
    pub fn new(pointer: P) -> Self {
        let lease = LAST.replace(LAST.get() + 1);
        LIVE.with_borrow_mut(|live| live.insert(lease));
        Self { pointer, lease }.derive(pointer)
    }

    /// For what was allocated in the current memory context, and may point into this. Both then
    /// end together.
    pub fn derive<Q>(self, pointer: Q) -> Leased<Q> {
        unsafe extern "C-unwind" fn freed(lease: *mut c_void) {
            // The process's exit may have destroyed the set.
            _ = LIVE.try_with(|live| live.borrow_mut().remove(&lease.addr()));
        }
        // SAFETY: the callback's record lies in the context that it watches, as the server asks.
        unsafe {
            let callback = pg_sys::palloc0(size_of::<pg_sys::MemoryContextCallback>());
            let callback = &mut *callback.cast::<pg_sys::MemoryContextCallback>();
            callback.func = Some(freed);
            callback.arg = std::ptr::without_provenance_mut(self.lease);
            pg_sys::MemoryContextRegisterResetCallback(pg_sys::CurrentMemoryContext, callback);
        }
        Leased { pointer, lease: self.lease }
    }

    /// Panics if the memory is gone.
    pub fn get(self) -> P {
        assert!(LIVE.with_borrow(|live| live.contains(&self.lease)), "its memory has been freed");
        self.pointer
    }
}
