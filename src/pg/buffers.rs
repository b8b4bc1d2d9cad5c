//! Who waits for which buffer. The server keeps that in the buffer alone, so it takes a search.
//! Nothing is locked: a result can be a moment old, and a walk can end early.

use std::sync::OnceLock;

use pglockext_core::Oid;
use pgrx::pg_sys::{self, BufferDesc};
use zerocopy::FromZeros;

use super::process::{self, global};

/// The files of a relation. A rewrite gives it another number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, FromZeros)]
pub struct RelationFile {
    pub tablespace: Oid,
    /// 0 for a shared catalog.
    pub dbid: Oid,
    pub number: Oid,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, FromZeros)]
pub struct Page {
    pub file: RelationFile,
    fork: u32,
    pub block: u32,
}

/// A `BufferTag` is these five words in every version, under different names.
const _: () = assert!(size_of::<pg_sys::BufferTag>() == size_of::<[u32; 5]>());

impl Page {
    pub fn fork_name(&self) -> Option<&'static str> {
        ["main", "fsm", "vm", "init"].get(self.fork as usize).copied()
    }
}

pub fn count() -> usize {
    global!(NBuffers).unsigned_abs() as usize
}

/// The next buffer that the server will consider for reuse. Those before it have the newest pages.
pub fn clock_hand() -> usize {
    // SAFETY: with null arguments it only reads, under a spinlock.
    unsafe { pg_sys::StrategySyncStart(std::ptr::null_mut(), std::ptr::null_mut()) as usize }
}

/// lwlock.c's private `LW_FLAG_RELEASE_OK`, which is all the state of a new lock.
fn may_wake_flag() -> u32 {
    static FLAG: OnceLock<u32> = OnceLock::new();
    *FLAG.get_or_init(|| {
        let mut lock = pg_sys::LWLock::default();
        // SAFETY: it only fills in the lock.
        unsafe { pg_sys::LWLockInitialize(&mut lock, 0) };
        lock.state.value
    })
}

/// Those of the buffers that somebody waits for, or has just been woken for.
pub fn awaited_among(numbers: impl Iterator<Item = usize>) -> impl Iterator<Item = usize> {
    let may_wake = may_wake_flag();
    numbers.filter(move |&number| {
        let it = SharedBuffer::at(number);
        it.first_waiter() >= 0 || it.lock_state() & may_wake == 0 || it.is_pin_awaited()
    })
}

/// One of the shared buffers.
#[derive(Clone, Copy)]
pub struct SharedBuffer(*const BufferDesc);

impl SharedBuffer {
    /// Any number is one, modulo [`count`].
    #[inline]
    pub fn at(number: usize) -> Self {
        let number = if number < count() { number } else { number % count() };
        Self(global!(BufferDescriptors).wrapping_add(number).cast_const().cast())
    }

    pub fn exactly(number: usize) -> Option<Self> {
        (number < count()).then(|| Self::at(number))
    }

    pub fn is_locked_exclusively(self) -> bool {
        /// lwlock.c's private `LW_VAL_EXCLUSIVE`.
        const EXCLUSIVE: u32 = 1 << if super::MAJOR < 18 { 24 } else { 18 };
        self.lock_state() & EXCLUSIVE != 0
    }

    /// Whether a waiter for its content has been woken, and none has run since.
    pub fn has_woken(self) -> bool {
        self.lock_state() & may_wake_flag() == 0
    }

    pub fn pins(self) -> u32 {
        self.state() & pg_sys::BUF_REFCOUNT_MASK
    }

    #[inline]
    fn state(self) -> u32 {
        // SAFETY: as in `first_waiter`.
        unsafe { (&raw const (*self.0).state.value).read_volatile() }
    }

    #[inline]
    fn lock_state(self) -> u32 {
        // SAFETY: as in `first_waiter`.
        unsafe { (&raw const (*self.0).content_lock.state.value).read_volatile() }
    }

    #[inline]
    fn first_waiter(self) -> i32 {
        // SAFETY: the descriptors last as long as the server, and the field is an aligned word.
        let first = unsafe { (&raw const (*self.0).content_lock.waiters.head).read_volatile() };
        as_number(first)
    }

    #[inline]
    fn is_pin_awaited(self) -> bool {
        self.state() & pg_sys::BM_PIN_COUNT_WAITER != 0
    }

    pub fn page(self) -> Page {
        // SAFETY: as in `first_waiter`. A waiter has a pin, which keeps the tag as it is.
        let [tablespace, dbid, number, fork, block] =
            unsafe { (&raw const (*self.0).tag).cast::<[u32; 5]>().read_volatile() };
        Page { file: RelationFile { tablespace, dbid, number }, fork, block }
    }

    /// The `PGPROC` numbers of those who wait for its content, or for others' pins to go.
    pub fn waiters(self) -> impl Iterator<Item = usize> {
        let count = process::pgprocs().len();
        let valid = move |number: i32| usize::try_from(number).ok().filter(|&it| it < count);
        let next = move |&number: &usize| {
            // SAFETY: the PGPROC is in shared memory, and each field is an aligned word.
            let link =
                unsafe { (&raw const (*process::pgproc(number)?).lwWaitLink).read_volatile() };
            // One that has left the list has zeros, and not the mark of its end.
            valid(link.next).filter(|_| link.next != 0 || link.prev != 0)
        };
        let queue = std::iter::successors(valid(self.first_waiter()), next).take(count);
        queue.chain(self.is_pin_awaited().then(|| self.pin_waiter()).flatten())
    }

    fn pin_waiter(self) -> Option<usize> {
        #[cfg(feature = "pg14")]
        {
            // SAFETY: as in `first_waiter`.
            let pid = unsafe { (&raw const (*self.0).wait_backend_pid).read_volatile() };
            process::running().find(|&(_, other)| other == pid).map(|(number, _)| number)
        }
        #[cfg(not(feature = "pg14"))]
        {
            // SAFETY: as in `first_waiter`.
            let number = unsafe { (&raw const (*self.0).wait_backend_pgprocno).read_volatile() };
            usize::try_from(number).ok()
        }
    }
}

/// The mark for no process is the largest number up to 16, and -1 from 17 on.
#[inline]
fn as_number(number: i32) -> i32 {
    if number == i32::MAX { -1 } else { number }
}
