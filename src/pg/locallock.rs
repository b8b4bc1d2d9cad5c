//! The backend's private table of its locks, whose callbacks the hook replaces.
//!
//! This is the one private layout that counting depends on, so [`LocalLockTable::find`] checks it in
//! every process before anything is written.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::NonNull;

use pglockext_core::Oid;
use pglockext_core::tag::{LockMode, LockTag, LockType};
use pgrx::pg_sys;

use super::process::global;
use super::protocol::{InLockCallback, in_lock_callback};
use super::wait_queues;

const TABLE_NAME: &CStr = c"LOCALLOCK hash";
/// The size of an `HTAB`, behind which dynahash stores the table's name.
const HTAB_SIZE: usize = 96;

type HashFn = unsafe extern "C-unwind" fn(*const c_void, usize) -> u32;
type MatchFn = unsafe extern "C-unwind" fn(*const c_void, *const c_void, usize) -> c_int;
type KeyCopyFn = unsafe extern "C-unwind" fn(*mut c_void, *const c_void, usize) -> *mut c_void;

/// The start of dynahash's `HTAB`, the same from 14 to 18.
#[repr(C)]
struct Htab {
    header: *mut c_void,
    directory: *mut c_void,
    hash: Option<HashFn>,
    matches: Option<MatchFn>,
    key_copy: Option<KeyCopyFn>,
    allocate: *mut c_void,
    context: pg_sys::MemoryContext,
    name: *const c_char,
}

// "C-unwind" spares the callbacks a landing pad, and with it a stack frame. None of them unwinds.
unsafe extern "C-unwind" {
    fn memcmp(left: *const c_void, right: *const c_void, size: usize) -> c_int;
    fn memcpy(to: *mut c_void, from: *const c_void, size: usize) -> *mut c_void;
    fn tag_hash(key: *const c_void, size: usize) -> u32;
    pub(super) fn hash_get_num_entries(table: *mut pg_sys::HTAB) -> std::ffi::c_long;
}

/// A `LOCALLOCKTAG`.
#[repr(C)]
#[derive(Clone, Copy, PartialEq, Eq)]
struct Key {
    tag: LockTag,
    mode: i32,
}

const _: () =
    assert!(size_of::<pg_sys::HASHELEMENT>().is_multiple_of(pg_sys::MAXIMUM_ALIGNOF as usize));
const _: () = assert!(size_of::<Key>() == size_of::<pg_sys::LOCALLOCKTAG>());
const _: () = assert!(std::mem::offset_of!(pg_sys::LOCALLOCK, tag) == 0);

/// What happens in the table. These run under the server's locks and during abort, so they must not
/// raise, panic, allocate or lock.
pub trait LockObserver {
    /// Whether [`Self::searching`] is wanted.
    fn awaits_search() -> bool;
    /// A search starts.
    fn searching(key: SearchKey);
    /// The search added an entry, of which only the tag and mode are set yet.
    fn added(entry: LocalLock);
    /// The search found an entry.
    fn found(callback: InLockCallback, entry: LocalLock);
    /// The entry is being removed. It means nothing after this call.
    fn removed(callback: InLockCallback, entry: LocalLock);
}

pub struct LocalLockTable(NonNull<Htab>);

/// The table, if it is laid out as expected; else why not. Its callbacks may be anyone's.
pub(super) fn locate() -> Result<NonNull<pg_sys::HTAB>, &'static str> {
    // SAFETY: the children of a memory context form a list of live contexts. The table is
    // only read once its context says that the name lies in it, `HTAB_SIZE` bytes into a chunk.
    unsafe {
        let first = (*global!(TopMemoryContext)).firstchild.as_mut();
        let context = std::iter::successors(first, |context| context.nextchild.as_mut())
            .find(|context| !context.ident.is_null() && CStr::from_ptr(context.ident) == TABLE_NAME)
            .ok_or("the table was not found")?;
        let table = NonNull::new(context.ident.wrapping_sub(HTAB_SIZE).cast::<Htab>().cast_mut());
        let table = table.filter(|table| table.is_aligned()).ok_or("its size differs")?;
        let fields = table.as_ref();
        if fields.name != context.ident || fields.context != std::ptr::from_mut(context) {
            return Err("its fields are not where they are expected");
        }
        Ok(table.cast())
    }
}

impl LocalLockTable {
    /// The table, if it is laid out as expected and nobody has replaced its callbacks; else why not.
    pub fn find() -> Result<Self, &'static str> {
        let table = locate()?.cast::<Htab>();
        // SAFETY: `locate` verified the layout.
        let fields = unsafe { table.as_ref() };
        let is_stock = fields.hash.is_some_and(|it| std::ptr::fn_addr_eq(it, tag_hash as HashFn))
            && fields.matches.is_some_and(|it| std::ptr::fn_addr_eq(it, memcmp as MatchFn))
            && fields.key_copy.is_some_and(|it| std::ptr::fn_addr_eq(it, memcpy as KeyCopyFn));
        is_stock.then_some(Self(table)).ok_or("its callbacks are not the server's own")
    }

    /// Replaces the callbacks. The hash function changes, so this declines unless the table is empty.
    pub fn observe<O: LockObserver>(&self) -> bool {
        let table = self.0.as_ptr();
        // SAFETY: `find` verified the layout, no search is under way, and the new callbacks compare
        // and copy keys exactly as the old ones did.
        unsafe {
            if hash_get_num_entries(table.cast()) != 0 {
                return false;
            }
            (*table).hash = Some(hash::<O>);
            (*table).matches = Some(matches::<O>);
            (*table).key_copy = Some(key_copy::<O>);
        }
        true
    }
}

unsafe extern "C-unwind" fn hash<O: LockObserver>(key: *const c_void, _size: usize) -> u32 {
    // Apart, so that the usual case needs no stack frame.
    #[inline(never)]
    fn observed<O: LockObserver>(key: SearchKey) -> u32 {
        in_lock_callback(|_| O::searching(key));
        key.hash()
    }
    // SAFETY: dynahash passes a key of this table, which nothing changes during the call.
    let key = SearchKey(unsafe { &*key.cast() });
    if O::awaits_search() { observed::<O>(key) } else { key.hash() }
}

#[inline(always)]
fn differ(left: &Key, right: &Key) -> bool {
    let ([low, high], other) = (left.tag.to_words(), right.tag.to_words());
    low != other[0] || high != other[1] || left.mode != right.mode
}

/// The key of a search that is starting.
#[derive(Clone, Copy)]
pub struct SearchKey<'a>(&'a Key);

impl SearchKey<'_> {
    #[inline(always)]
    fn hash(self) -> u32 {
        self.0.tag.hash_with(self.0.mode as u32)
    }

    /// The server removes an entry by searching for the entry's own key.
    pub fn removes(self, entry: LocalLock) -> bool {
        std::ptr::from_ref(self.0).addr() == entry.address()
    }

    /// Whether this is the lock that a transaction takes on a new XID of its own.
    pub fn is_for_own_xid(self) -> bool {
        let Key { tag, mode } = *self.0;
        tag.is(LockType::Transaction) && mode == LockMode::Exclusive as i32
    }
}

unsafe extern "C-unwind" fn matches<O: LockObserver>(
    entry: *const c_void,
    key: *const c_void,
    _size: usize,
) -> c_int {
    let lock = LocalLock(entry.cast());
    if entry == key {
        in_lock_callback(|callback| O::removed(callback, lock));
        return 0;
    }
    // SAFETY: dynahash passes an entry, which starts with its key, and a key.
    if unsafe { differ(&*entry.cast(), &*key.cast()) } {
        return 1;
    }
    in_lock_callback(|callback| O::found(callback, lock));
    0
}

unsafe extern "C-unwind" fn key_copy<O: LockObserver>(
    entry: *mut c_void,
    key: *const c_void,
    _size: usize,
) -> *mut c_void {
    // SAFETY: dynahash passes a new entry and a key. The entry's other fields are not initialized,
    // and the server sets each after this, so zeroing them only makes a `LocalLock` safe to read.
    unsafe {
        entry
            .cast::<pg_sys::LOCALLOCK>()
            .write(pg_sys::LOCALLOCK { tag: *key.cast(), ..std::mem::zeroed() })
    };
    in_lock_callback(|_| O::added(LocalLock(entry.cast())));
    entry
}

/// An entry of the table. Its memory stays readable for the life of the process, since dynahash
/// reuses entries and never frees them. Its fields are meaningful from `added` to `removed`, and
/// its pointers are always null or live: the server clears `lockOwners` when it frees that.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct LocalLock(*const pg_sys::LOCALLOCK);

macro_rules! field {
    ($entry:expr, $($name:ident).+) => {{
        // SAFETY: see `LocalLock`. The read makes no reference, and this process is the only writer.
        unsafe { (*$entry.0).$($name).+ }
    }};
}

impl LocalLock {
    /// Stands in where no entry is meant. It holds nothing.
    pub const NONE: Self = {
        // SAFETY: a `LOCALLOCK` is integers and raw pointers, for which zero is valid.
        const EMPTY: &[pg_sys::LOCALLOCK; 2] = &unsafe { std::mem::zeroed() };
        // The second, so that there is memory in front of it too.
        Self(EMPTY.as_ptr().wrapping_add(1))
    };

    /// The hash of its search, which dynahash keeps in front of the entry.
    #[inline]
    pub fn search_hash(self) -> u32 {
        // SAFETY: see `LocalLock`. Each entry follows a `HASHELEMENT`, filled in before `added`.
        unsafe { (*self.0.cast::<pg_sys::HASHELEMENT>().sub(1)).hashvalue }
    }

    /// Whether a backend of database `dbid`, which is not 0, may take it by the fast path.
    #[inline]
    pub fn is_eligible(self, dbid: Oid) -> bool {
        let tag = self.tag();
        tag.to_words()[1] == LockTag::relation(0, 0).to_words()[1]
            && tag.field1 == dbid
            && self.raw_mode() < LockMode::ShareUpdateExclusive as u8
    }

    #[inline]
    pub fn is(self, kind: LockType) -> bool {
        field!(self, tag.lock.locktag_type) == kind as u8
    }

    /// For a lock on a relation.
    #[inline]
    pub fn relid(self) -> Oid {
        field!(self, tag.lock.locktag_field2)
    }

    #[inline]
    pub fn raw_mode(self) -> u8 {
        field!(self, tag.mode) as u8
    }

    #[inline]
    pub fn address(self) -> usize {
        self.0.addr()
    }

    #[inline]
    pub fn tag(self) -> LockTag {
        // SAFETY: see `LocalLock`; a `LOCALLOCK` starts with its tag.
        unsafe { *self.0.cast::<LockTag>() }
    }

    /// The server refuses other modes before it makes an entry.
    #[inline]
    pub fn mode(self) -> LockMode {
        LockMode::from_raw(field!(self, tag.mode)).unwrap_or(LockMode::AccessExclusive)
    }

    /// How often the backend holds this lock.
    #[inline]
    pub fn holds(self) -> i64 {
        field!(self, nLocks)
    }

    /// The tag's hash in the shared lock table.
    #[inline]
    pub fn hashcode(self) -> u32 {
        field!(self, hashcode)
    }

    /// For a held lock: whether it was granted through the shared lock table.
    #[inline]
    pub fn is_in_shared_table(self) -> bool {
        !field!(self, lock).is_null()
    }

    /// The modes that are awaited on this lock's object, as a mask. It is empty unless the lock is
    /// held in the shared table.
    #[inline]
    pub fn awaited_modes(self) -> u32 {
        let lock = field!(self, lock);
        if lock.is_null() || self.holds() == 0 {
            return 0;
        }
        // SAFETY: a `LOCK` lives in shared memory that is never unmapped. Others write the mask, so
        // it is read once, as a whole word.
        unsafe { (&raw const (*lock).waitMask).read_volatile() as u32 }
    }

    /// For a lock that is held in the shared table: whether anyone holds or awaits a strong one.
    pub fn meets_strong_lock(self) -> bool {
        let lock = field!(self, lock);
        // SAFETY: a pointer that is not null leads into the lock table.
        !lock.is_null() && unsafe { wait_queues::requested_modes(lock) } & LockMode::STRONG != 0
    }

    /// For a lock that was just granted: whether the session, not the transaction, owns it.
    pub fn is_session_lock(self) -> bool {
        let owners = field!(self, lockOwners);
        // SAFETY: the array has `numLockOwners` items for as long as it is not null.
        !owners.is_null() && field!(self, numLockOwners) > 0 && unsafe { (*owners).owner.is_null() }
    }
}

/// This backend's words of `fpLockBits`, one for each group.
#[derive(Clone, Copy)]
pub struct FastPathBits {
    words: *const u64,
    groups: u32,
}

impl FastPathBits {
    /// One group that is always empty.
    pub const NONE: Self = Self { words: &0, groups: 1 };

    pub fn of_this_backend() -> Self {
        let proc = global!(MyProc);
        if proc.is_null() {
            return Self::NONE;
        }
        // SAFETY: `MyProc` points into shared memory.
        #[cfg(feature = "pg18")]
        let words = unsafe { (*proc).fpLockBits };
        // SAFETY: as above.
        #[cfg(not(feature = "pg18"))]
        let words = unsafe { &raw const (*proc).fpLockBits };
        Self { words, groups: super::process::fastpath_groups() }
    }

    #[inline]
    pub fn group_of(self, relid: Oid) -> usize {
        pglockext_core::fastpath::group_of(relid, self.groups) as usize
    }

    /// The bits of a relation's group.
    #[inline]
    pub fn of(self, relid: Oid) -> u64 {
        // SAFETY: the group is below `groups`. A strong locker may clear bits at any time, so the
        // word is read once.
        unsafe { self.words.add(self.group_of(relid)).read_volatile() }
    }
}
