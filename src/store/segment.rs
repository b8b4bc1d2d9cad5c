//! Arrays and locks in the server's main shared memory.
//!
//! Declare one as a `static`, and call `request` on it from `_PG_init`. It starts zeroed, also
//! after a crash. Without preload, it is absent.

#![allow(unsafe_code)]

use std::ffi::CStr;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::Mutex;
use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering::Relaxed};

use pgrx::pg_sys;
use zerocopy::FromZeros;

use crate::pg::{protocol, startup};
use crate::sql::error::{Error, Result};

enum Request {
    Memory {
        name: &'static CStr,
        item_size: usize,
        len: Box<dyn Fn() -> usize + Send>,
        place: &'static Place,
    },
    Lock(&'static SharedLock),
    AfterCreation(fn()),
}

static REQUESTS: Mutex<Vec<Request>> = Mutex::new(Vec::new());

fn register(request: Request) {
    if let Ok(mut requests) = REQUESTS.lock() {
        requests.push(request);
    }
}

/// Runs `callback` in the postmaster each time that it has created the segments.
pub fn after_creation(callback: fn()) {
    register(Request::AfterCreation(callback));
}

/// Hands the requests to the server. It must follow every `request`.
pub fn install() {
    startup::on_shmem_request(reserve);
    startup::on_shmem_startup(create);
}

fn reserve() {
    for request in REQUESTS.lock().iter().flat_map(|requests| requests.iter()) {
        match *request {
            Request::Memory { item_size, ref len, .. } => {
                let padded = item_size * len() + pg_sys::PG_CACHE_LINE_SIZE as usize;
                // SAFETY: the server takes such requests now.
                unsafe { pg_sys::RequestAddinShmemSpace(padded) };
            }
            // SAFETY: as above; the server copies the name.
            Request::Lock(lock) => unsafe {
                pg_sys::RequestNamedLWLockTranche(lock.name.as_ptr(), 1)
            },
            Request::AfterCreation(_) => {}
        }
    }
}

fn create() {
    let Ok(requests) = REQUESTS.lock() else { return };
    for request in requests.iter() {
        match *request {
            Request::Memory { name, item_size, ref len, place } => {
                let (len, mut found) = (len(), false);
                let size = item_size.saturating_mul(len);
                // SAFETY: the space was reserved, and no other process is running yet.
                let start = unsafe { pg_sys::ShmemInitStruct(name.as_ptr(), size, &mut found) };
                assert!(!found, "the name {name:?} is taken");
                // The segment is fresh from the kernel, so it is zero, and pages that nobody uses
                // take no memory.
                place.start.store(start.cast(), Relaxed);
                place.len.store(len, Relaxed);
            }
            Request::Lock(lock) => {
                // SAFETY: the tranche was requested, with one lock.
                let first = unsafe { pg_sys::GetNamedLWLockTranche(lock.name.as_ptr()) };
                lock.lock.store(first.cast(), Relaxed);
            }
            Request::AfterCreation(_) => {}
        }
    }
    for request in requests.iter() {
        if let Request::AfterCreation(callback) = request {
            callback();
        }
    }
}

struct Place {
    start: AtomicPtr<u8>,
    len: AtomicUsize,
}

/// An array that needs no lock, because `T` is made of atomics.
pub struct Segment<T> {
    name: &'static CStr,
    place: Place,
    item: PhantomData<fn() -> T>,
}

impl<T: FromZeros> Segment<T> {
    pub const fn new(name: &'static CStr) -> Self {
        assert!(align_of::<T>() <= pg_sys::PG_CACHE_LINE_SIZE as usize);
        let place = Place {
            start: AtomicPtr::new(std::ptr::dangling_mut::<T>().cast()),
            len: AtomicUsize::new(0),
        };
        Self { name, place, item: PhantomData }
    }

    /// Asks for `len()` items. `len` runs once the settings and the number of backends are known.
    pub fn request(&'static self, len: impl Fn() -> usize + Send + 'static) {
        register(Request::Memory {
            name: self.name,
            item_size: size_of::<T>(),
            len: Box::new(len),
            place: &self.place,
        });
    }

    /// Empty, at a dangling address, until the memory is created.
    #[inline(always)]
    fn raw(&self) -> *mut [T] {
        std::ptr::slice_from_raw_parts_mut(
            self.place.start.load(Relaxed).cast(),
            self.place.len.load(Relaxed),
        )
    }
}

impl<T: FromZeros + Sync> Segment<T> {
    /// Empty without preload.
    #[inline]
    pub fn items(&self) -> &'static [T] {
        // SAFETY: the memory is aligned, lives as long as any process that can call this, and began
        // as zeros, which are a valid `T`. It is only ever reached by shared reference.
        unsafe { &*self.raw() }
    }
}

/// One value that needs no lock.
pub struct SharedCell<T>(Segment<T>);

impl<T: FromZeros + Sync> SharedCell<T> {
    pub const fn new(name: &'static CStr) -> Self {
        Self(Segment::new(name))
    }

    pub fn request(&'static self) {
        self.0.request(|| 1);
    }

    /// `None` without preload.
    #[inline]
    pub fn get(&self) -> Option<&'static T> {
        self.0.items().first()
    }
}

/// An LWLock. Its name is its wait event.
pub struct SharedLock {
    name: &'static CStr,
    lock: AtomicPtr<pg_sys::LWLock>,
}

/// Holds a [`SharedLock`]. Interrupts wait until it is dropped.
pub struct LWLockGuard(*mut pg_sys::LWLock);

impl SharedLock {
    pub const fn new(name: &'static CStr) -> Self {
        Self { name, lock: AtomicPtr::new(std::ptr::null_mut()) }
    }

    pub fn request(&'static self) {
        register(Request::Lock(self));
    }

    pub fn shared(&self) -> Result<LWLockGuard> {
        self.acquire(pg_sys::LWLockMode::LW_SHARED)
    }

    pub fn exclusive(&self) -> Result<LWLockGuard> {
        self.acquire(pg_sys::LWLockMode::LW_EXCLUSIVE)
    }

    /// `None` rather than a wait.
    fn try_acquire(&self, mode: pg_sys::LWLockMode::Type) -> Option<LWLockGuard> {
        let lock = self.lock.load(Relaxed);
        protocol::taking(lock);
        // SAFETY: a pointer that is not null is the server's own lock.
        let got = !lock.is_null() && unsafe { pg_sys::LWLockConditionalAcquire(lock, mode) };
        got.then(|| LWLockGuard(lock))
    }

    fn acquire(&self, mode: pg_sys::LWLockMode::Type) -> Result<LWLockGuard> {
        let lock = self.lock.load(Relaxed);
        if lock.is_null() {
            return Err(Error::not_preloaded());
        }
        protocol::taking(lock);
        // SAFETY: it is the server's own lock.
        unsafe { pg_sys::LWLockAcquire(lock, mode) };
        Ok(LWLockGuard(lock))
    }
}

impl Drop for LWLockGuard {
    fn drop(&mut self) {
        // SAFETY: this process holds the lock. An error zeroes the count of held-off interrupts,
        // which a release lowers, so it is made good first.
        unsafe {
            if pg_sys::InterruptHoldoffCount == 0 {
                pg_sys::InterruptHoldoffCount = 1;
            }
            pg_sys::LWLockRelease(self.0);
        }
    }
}

/// An array of plain data behind its own lock. Do not take it twice: the second would never return.
pub struct Locked<T> {
    items: Segment<T>,
    lock: SharedLock,
}

pub struct ReadGuard<T: 'static> {
    items: &'static [T],
    _held: LWLockGuard,
}

pub struct WriteGuard<T: 'static> {
    items: &'static mut [T],
    _held: LWLockGuard,
}

impl<T: FromZeros> Locked<T> {
    pub const fn new(name: &'static CStr) -> Self {
        Self { items: Segment::new(name), lock: SharedLock::new(name) }
    }

    pub fn request(&'static self, len: impl Fn() -> usize + Send + 'static) {
        self.items.request(len);
        self.lock.request();
    }

    pub fn read(&self) -> Result<ReadGuard<T>>
    where
        T: Sync,
    {
        Ok(self.read_guard(self.lock.shared()?))
    }

    /// `None` rather than a wait.
    pub fn try_read(&self) -> Option<ReadGuard<T>>
    where
        T: Sync,
    {
        Some(self.read_guard(self.lock.try_acquire(pg_sys::LWLockMode::LW_SHARED)?))
    }

    fn read_guard(&self, held: LWLockGuard) -> ReadGuard<T> {
        // SAFETY: the memory began as valid zeros, and the lock keeps writers out while the guard lives.
        ReadGuard { items: unsafe { &*self.items.raw() }, _held: held }
    }

    pub fn write(&self) -> Result<WriteGuard<T>> {
        Ok(self.guard(self.lock.exclusive()?))
    }

    /// `None` rather than a wait.
    pub fn try_write(&self) -> Option<WriteGuard<T>> {
        Some(self.guard(self.lock.try_acquire(pg_sys::LWLockMode::LW_EXCLUSIVE)?))
    }

    fn guard(&self, held: LWLockGuard) -> WriteGuard<T> {
        // SAFETY: the memory began as valid zeros, and the lock keeps all others out while the guard lives.
        WriteGuard { items: unsafe { &mut *self.items.raw() }, _held: held }
    }
}

impl<T> Deref for ReadGuard<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        self.items
    }
}

impl<T> Deref for WriteGuard<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        self.items
    }
}

impl<T> DerefMut for WriteGuard<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        self.items
    }
}
