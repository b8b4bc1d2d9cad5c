//! Rust's heap.
//!
//! When it cannot allocate, Rust would abort, and the postmaster would restart every backend.
//! An allocator may not unwind, so an `ERROR` is out of reach; `FATAL` ends this backend alone.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::protocol::assert_outside_lock_callback;

struct ServerAllocator;

#[global_allocator]
static ALLOCATOR: ServerAllocator = ServerAllocator;
static MAY_FAIL: AtomicBool = AtomicBool::new(false);

/// Makes room for `more` items. False if there is no memory, for callers that can do without.
pub fn try_reserve<T>(items: &mut Vec<T>, more: usize) -> bool {
    MAY_FAIL.store(true, Relaxed);
    let has_room = items.try_reserve(more).is_ok();
    MAY_FAIL.store(false, Relaxed);
    has_room
}

super::local::locals! {
    static TOP_PAD: Option<i32> = None;
}

/// Has malloc keep this many freed bytes for reuse, or go back to its default.
pub fn set_top_pad(bytes: Option<i32>) {
    const GLIBC_DEFAULT: i32 = 128 * 1024;
    // Any call to mallopt stops glibc from adapting its thresholds, so none is made unasked.
    if let Some(_bytes) = bytes.or(TOP_PAD.replace(bytes).map(|_| GLIBC_DEFAULT)) {
        // SAFETY: mallopt accepts any value.
        #[cfg(target_env = "gnu")]
        unsafe {
            libc::mallopt(libc::M_TOP_PAD, _bytes)
        };
    }
}

/// Returns freed memory to the kernel. glibc would keep it for as long as the backend lives.
pub fn give_back() {
    // SAFETY: it only releases pages that hold nothing.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::malloc_trim(TOP_PAD.get().unwrap_or(0) as usize)
    };
}

#[inline]
fn checked(memory: *mut u8) -> *mut u8 {
    if memory.is_null() && !MAY_FAIL.load(Relaxed) {
        super::report::out_of_memory();
    }
    memory
}

// SAFETY: each method is that of `System`, and a failure either returns null or ends the process.
unsafe impl GlobalAlloc for ServerAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        assert_outside_lock_callback();
        // SAFETY: the caller's promise is passed on.
        checked(unsafe { System.alloc(layout) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        assert_outside_lock_callback();
        // SAFETY: the caller's promise is passed on.
        checked(unsafe { System.alloc_zeroed(layout) })
    }

    unsafe fn realloc(&self, memory: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        assert_outside_lock_callback();
        // SAFETY: the caller's promise is passed on.
        checked(unsafe { System.realloc(memory, layout, size) })
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        assert_outside_lock_callback();
        // SAFETY: the caller's promise is passed on.
        unsafe { System.dealloc(memory, layout) }
    }
}
