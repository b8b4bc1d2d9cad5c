//! A dynamic shared memory segment: a header and an array, both of atomics, and read-only bytes.

use std::any::TypeId;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::marker::PhantomData;
use std::ptr::NonNull;

use pgrx::pg_sys;
use zerocopy::FromZeros;

/// Names an area across processes.
pub type AreaHandle = u32;

#[repr(C)]
struct Start<H> {
    /// Tells an area of this `H` and `T` from any other segment.
    fingerprint: u64,
    item_count: usize,
    payload_len: usize,
    header: H,
}

pub struct Area<H, T> {
    segment: NonNull<pg_sys::dsm_segment>,
    start: *mut Start<H>,
    item: PhantomData<T>,
}

impl<H: FromZeros + Sync + 'static, T: FromZeros + Sync + 'static> Area<H, T> {
    const ITEMS: usize = size_of::<Start<H>>().next_multiple_of(align_of::<T>());

    /// The area ends with the last process that has it attached, unless it is pinned.
    pub fn create(item_count: usize, payload: &[u8]) -> Option<Self> {
        let payload_offset = item_count.checked_mul(size_of::<T>())?.checked_add(Self::ITEMS)?;
        let size = payload_offset.checked_add(payload.len())?;
        // SAFETY: the segment has the size asked for, and nobody else knows it yet. It may be
        // recycled memory, so it is zeroed.
        unsafe {
            let flags = pg_sys::DSM_CREATE_NULL_IF_MAXSEGMENTS as i32;
            let area = Self::adopt(pg_sys::dsm_create(size, flags))?;
            let bytes = area.start.cast::<u8>();
            bytes.write_bytes(0, payload_offset);
            bytes.add(payload_offset).copy_from_nonoverlapping(payload.as_ptr(), payload.len());
            (*area.start).item_count = item_count;
            (*area.start).payload_len = payload.len();
            (*area.start).fingerprint = Self::fingerprint();
            Some(area)
        }
    }

    /// `None` if the area is gone, or the handle now names a segment of another kind.
    pub fn attach(handle: AreaHandle) -> Option<Self> {
        // SAFETY: the server checks the handle, and the fingerprint is read only if it lies within
        // the segment. `create` writes it last.
        unsafe {
            Self::adopt(pg_sys::dsm_attach(handle)).filter(|area| {
                pg_sys::dsm_segment_map_length(area.segment.as_ptr()) >= Self::ITEMS
                    && (&raw const (*area.start).fingerprint).read_volatile() == Self::fingerprint()
            })
        }
    }

    /// The same in each process, since all are forked with this library loaded.
    fn fingerprint() -> u64 {
        BuildHasherDefault::<DefaultHasher>::default().hash_one(TypeId::of::<Self>())
    }

    unsafe fn adopt(segment: *mut pg_sys::dsm_segment) -> Option<Self> {
        let segment = NonNull::new(segment)?;
        // SAFETY: the segment is attached. From here on `drop` detaches it, not a resource owner.
        unsafe {
            pg_sys::dsm_pin_mapping(segment.as_ptr());
            let start = pg_sys::dsm_segment_address(segment.as_ptr()).cast();
            Some(Self { segment, start, item: PhantomData })
        }
    }

    pub fn handle(&self) -> AreaHandle {
        // SAFETY: the segment is attached.
        unsafe { pg_sys::dsm_segment_handle(self.segment.as_ptr()) }
    }

    /// Keeps the area until [`unpin`].
    pub fn pin(&self) {
        // SAFETY: the segment is attached.
        unsafe { pg_sys::dsm_pin_segment(self.segment.as_ptr()) }
    }

    pub fn header(&self) -> &H {
        // SAFETY: the header began as zeros, which are valid, and is only reached by shared reference.
        unsafe { &(*self.start).header }
    }

    pub fn items(&self) -> &[T] {
        // SAFETY: as for the header; `create` made room for this many.
        unsafe {
            std::slice::from_raw_parts(
                self.start.byte_add(Self::ITEMS).cast(),
                (*self.start).item_count,
            )
        }
    }

    pub fn payload(&self) -> &[u8] {
        let offset = Self::ITEMS + size_of_val(self.items());
        // SAFETY: `create` wrote these bytes, and nothing changes them.
        unsafe {
            std::slice::from_raw_parts(
                self.start.byte_add(offset).cast(),
                (*self.start).payload_len,
            )
        }
    }
}

impl<H, T> Drop for Area<H, T> {
    fn drop(&mut self) {
        // SAFETY: the segment is attached, and no reference into it outlives `self`.
        unsafe { pg_sys::dsm_detach(self.segment.as_ptr()) }
    }
}

/// Call it once for each [`Area::pin`].
pub fn unpin(handle: AreaHandle) {
    // SAFETY: the server checks the handle, and raises if it is not pinned.
    unsafe { pg_sys::dsm_unpin_segment(handle) }
}
