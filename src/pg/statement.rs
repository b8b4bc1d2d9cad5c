//! A statement as the server's hooks present it, and where in a session this backend stands.

use std::cell::Cell;
use std::ffi::c_char;
use std::mem::offset_of;
use std::num::NonZeroUsize;
use std::ptr::NonNull;

use pglockext_core::sql_text::tags;
use pgrx::pg_sys;

use super::clock::{self, Timestamp};
use super::local::Local;
use super::process::global;

unsafe extern "C" {
    safe fn GetCurrentTransactionNestLevel() -> i32;
    safe fn pgstat_get_my_query_id() -> i64;
    fn FetchPreparedStatement(
        name: *const c_char,
        must_exist: bool,
    ) -> *mut pg_sys::PreparedStatement;
    fn pg_trigger_depth(call: pg_sys::FunctionCallInfo) -> usize;
}

/// The hook that a statement is in.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    Plan,
    Start,
    Run,
    Utility,
}

/// A statement, as long as its node lasts.
#[derive(Clone, Copy)]
pub struct Source<'a> {
    /// 0 if it has none.
    pub queryid: i64,
    /// The address of its plan, if the planner has made one.
    pub plan: Option<NonZeroUsize>,
    pub text: TextPart<'a>,
}

/// A statement's part of a query string. It is two words, which calls pass in registers.
#[derive(Clone, Copy)]
pub struct TextPart<'a> {
    string: *const c_char,
    /// A node's `stmt_location` and `stmt_len`.
    bounds: &'a [i32; 2],
}

const _: () = {
    use pg_sys::{PlannedStmt, Query};
    assert!(offset_of!(Query, stmt_len) == offset_of!(Query, stmt_location) + 4);
    assert!(offset_of!(PlannedStmt, stmt_len) == offset_of!(PlannedStmt, stmt_location) + 4);
};

impl<'a> Source<'a> {
    /// # Safety
    /// `string` is null, or terminated and valid for `'a`.
    #[inline(always)]
    pub unsafe fn of_query(query: &'a pg_sys::Query, string: *const c_char) -> Self {
        // SAFETY: the offset is that of a field of this node.
        let text =
            unsafe { TextPart::new(query, offset_of!(pg_sys::Query, stmt_location), string) };
        Self { queryid: query_id(query.queryId), plan: None, text }
    }

    /// # Safety
    /// As for [`Self::of_query`].
    #[inline(always)]
    pub unsafe fn of_plan(plan: &'a pg_sys::PlannedStmt, string: *const c_char) -> Self {
        // SAFETY: as above.
        let text =
            unsafe { TextPart::new(plan, offset_of!(pg_sys::PlannedStmt, stmt_location), string) };
        Self { queryid: query_id(plan.queryId), plan: Some(NonNull::from(plan).addr()), text }
    }
}

impl<'a> TextPart<'a> {
    /// # Safety
    /// Two `i32` lie `offset` bytes into `node`, and `string` is as for [`Source::of_query`].
    #[inline(always)]
    unsafe fn new<T>(node: &'a T, offset: usize, string: *const c_char) -> Self {
        // SAFETY: the caller's promise.
        Self { string, bounds: unsafe { &*std::ptr::from_ref(node).byte_add(offset).cast() } }
    }

    /// The start of the statement's text, in whole characters and at most `max` bytes.
    #[inline(always)]
    pub fn start(self, max: usize) -> &'a [u8] {
        let [location, length] = *self.bounds;
        if self.string.is_null() {
            return &[];
        }
        // A few bytes more show whether the last character is whole.
        let (start, mut limit) = (location.max(0) as usize, max + 4);
        // Without a location or a length, the statement runs to the end of the string.
        if location >= 0 && length > 0 {
            limit = limit.min(length as usize);
        }
        // SAFETY: the string is terminated, and no byte beyond its end is read. An extension may
        // pair a statement with another string, so the location is checked too.
        unsafe {
            if start != 0 && !reaches(self.string, start) {
                return &[];
            }
            let text = self.string.add(start);
            super::text::clip(
                std::slice::from_raw_parts(text.cast(), libc::strnlen(text, limit)),
                max,
            )
        }
    }

    /// Calls `keep` with at most `max` bytes of the text, including the comments around it.
    #[inline(always)]
    pub fn with_comments(self, max: usize, keep: impl FnOnce(&[u8])) {
        let text = self.start(max);
        // SAFETY: a text that is not empty lies in the terminated string, so a byte follows it; and
        // another follows that, unless it is the end.
        let is_all = text.is_empty()
            || (self.bounds[0] <= 0
                && text.len() + 4 < max
                && unsafe {
                    let after = text.as_ptr().add(text.len());
                    *after == 0 || *after.add(1) == 0
                });
        let mut buffer;
        keep(if is_all {
            text
        } else {
            buffer = [0; MOST_GATHERED];
            self.gather(text, max, &mut buffer)
        });
    }

    /// The server's bounds leave out a comment after the semicolon and, from 18 on, one before the
    /// first word. And a cut would lose the one at the end.
    #[inline(never)]
    fn gather<'b>(self, text: &[u8], max: usize, buffer: &'b mut [u8; MOST_GATHERED]) -> &'b [u8] {
        let [location, length] = *self.bounds;
        // SAFETY: `text` is not empty, and so lies in the terminated string, `location` bytes in.
        let (before, whole, after) = unsafe {
            let bytes = |start: *const u8, most| {
                std::slice::from_raw_parts(start, libc::strnlen(start.cast(), most))
            };
            let has_length = location >= 0 && length > 0;
            let whole = bytes(
                text.as_ptr(),
                if has_length { length as usize } else { isize::MAX as usize },
            );
            let before =
                std::slice::from_raw_parts(self.string.cast::<u8>(), location.max(0) as usize);
            (before, whole, bytes(whole.as_ptr().add(whole.len()), 2 * tags::MAX_COMMENT))
        };
        let alone =
            |around| tags::trailing_comment(around).filter(|it| it.len() + FILLER >= around.len());
        let leading = alone(before).unwrap_or_default();
        let own = tags::trailing_comment(whole).filter(|_| leading.len() + 1 + whole.len() > max);
        let (mut room, mut length) = (max.min(MOST_GATHERED), 0);
        let trailing =
            alone(after).or(own).filter(|it| it.len() + tags::CUT.len() < room).unwrap_or_default();
        room -= if trailing.is_empty() { 0 } else { trailing.len() + tags::CUT.len() };
        let leading = if leading.len() < room { leading } else { &[] };
        let space = |comment: &[u8]| &b" "[..comment.len().min(1)];
        let kept = super::text::clip(whole, room - leading.len() - space(leading).len());
        let joint = if kept.len() < whole.len() && !trailing.is_empty() {
            tags::CUT
        } else {
            space(trailing)
        };
        for part in [leading, space(leading), kept, joint, trailing] {
            buffer[length..][..part.len()].copy_from_slice(part);
            length += part.len();
        }
        &buffer[..length]
    }
}

/// How many spaces and semicolons may stand around a comment that is outside its statement.
const FILLER: usize = 6;
const MOST_GATHERED: usize = 1024;

/// The last byte that the server's report of this backend's query can have.
#[derive(Clone, Copy)]
pub struct ReportEnd(*mut u8);

impl ReportEnd {
    pub const NONE: Self = Self(std::ptr::from_ref(&0).cast_mut());

    pub fn of_this_backend() -> Self {
        let size = global!(pgstat_track_activity_query_size) as usize;
        // SAFETY: the entry is null or this backend's own, and its buffer has that size.
        unsafe {
            global!(MyBEEntry)
                .as_ref()
                .map_or(Self::NONE, |it| Self(it.st_activity_raw.add(size - 2).cast()))
        }
    }

    /// Whether pg_stat_activity may have cut the current query.
    #[inline(always)]
    pub fn is_reached(self) -> bool {
        // SAFETY: it points to a byte that lasts as long as the process.
        unsafe { self.0.read() != 0 }
    }

    /// Calls `keep` with the comment that the cut has taken from the query, if any.
    pub fn lost_comment(self, keep: impl FnOnce(&[u8])) {
        let query = global!(debug_query_string);
        if query.is_null() || !self.is_reached() {
            return;
        }
        // SAFETY: the query is a terminated string. The byte is not that of `NONE`, and only this
        // backend writes it. Beyond the end of a shorter report, nobody reads it.
        unsafe {
            let report = (*global!(MyBEEntry)).st_activity_raw;
            if report.add(libc::strlen(report)).cast::<u8>() <= self.0 {
                return self.0.write(0);
            }
            tags::trailing_comment(std::ffi::CStr::from_ptr(query).to_bytes()).map(keep);
        }
    }
}

/// Whether a string has at least `length` bytes. The statements of a client's message come in
/// order, so this goes on from where it last stopped, and a long script costs no more than its length.
///
/// # Safety
/// `string` is terminated.
#[inline(never)]
unsafe fn reaches(string: *const c_char, length: usize) -> bool {
    /// Cheaper to read again each time.
    const SHORT: usize = 4096;
    super::local::locals! {
        /// A string's address and the arrival of its message, and how many bytes it is known to have.
        static CHECKED: ((usize, Timestamp), usize) = ((0, 0), 0);
    }
    // Any other string can be freed unnoticed, and a shorter one take its address.
    let is_long_message =
        length > SHORT && string == global!(debug_query_string) && !global!(MyProcPort).is_null();
    let message = is_long_message.then(|| (string.addr(), clock::message_start()));
    let from = if message == Some(CHECKED.get().0) { CHECKED.get().1.min(length) } else { 0 };
    // SAFETY: the first `from` bytes of this very string were seen not to end it.
    let reaches = unsafe { libc::strnlen(string.add(from), length - from) } == length - from;
    if let (true, Some(message)) = (reaches, message) {
        CHECKED.set((message, length));
    }
    reaches
}

/// The name in an EXECUTE, copied so that it outlives a failure of the statement. Empty if none.
pub struct PreparedName([Cell<c_char>; pg_sys::NAMEDATALEN as usize]);

/// The top-level EXECUTE, whose plan takes locks before any hook names the statement.
pub static EXECUTING: Local<PreparedName> = Local::new(PreparedName([const { Cell::new(0) }; _]));

impl PreparedName {
    /// # Safety
    /// `name` is a terminated string.
    #[inline(always)]
    pub(super) unsafe fn set(&self, name: *const c_char) {
        let copy = self.0.as_ptr().cast::<c_char>().cast_mut();
        // SAFETY: the name is cut to leave room for its terminator, and cells may be written.
        unsafe {
            let length = libc::strnlen(name, self.0.len() - 1);
            copy.copy_from_nonoverlapping(name, length);
            copy.add(length).write(0);
        }
    }

    #[inline(always)]
    pub fn clear(&self) {
        self.0[0].set(0);
    }

    /// Calls `read` with the prepared statement, if there is one of this name.
    ///
    /// # Safety
    /// `read` neither deallocates nor replans it.
    pub unsafe fn with_source<T>(&self, read: impl FnOnce(&Source<'_>) -> T) -> Option<T> {
        (self.0[0].get() != 0).then_some(())?;
        // SAFETY: the lookup is told not to raise, and a plan source keeps its queries and text
        // whole also while it is invalid.
        unsafe {
            let prepared = FetchPreparedStatement(self.0.as_ptr().cast(), false)
                .as_ref()?
                .plansource
                .as_ref()?;
            let query = (*prepared.query_list.as_ref()?.elements).ptr_value.cast::<pg_sys::Query>();
            Some(read(&Source::of_query(&*query, prepared.query_string)))
        }
    }
}

#[cfg(feature = "pg18")]
const fn query_id(id: i64) -> i64 {
    id
}

#[cfg(not(feature = "pg18"))]
const fn query_id(id: u64) -> i64 {
    id as i64
}

/// The id in this backend's row of pg_stat_activity, which Bind reports before it takes any lock.
pub fn reported_queryid() -> i64 {
    pgstat_get_my_query_id()
}

/// 1 in a transaction, and one more for each savepoint.
#[inline]
pub fn transaction_level() -> i32 {
    GetCurrentTransactionNestLevel()
}

#[inline]
pub fn is_in_trigger() -> bool {
    // SAFETY: the function takes no argument and returns a global.
    unsafe { pg_trigger_depth(std::ptr::null_mut()) != 0 }
}

/// False once an error has unwound to the top; true while a procedure rolls back.
pub fn is_in_portal() -> bool {
    !global!(ActivePortal).is_null()
}

/// The `PGPROC` number of a parallel worker's leader.
pub fn parallel_leader() -> Option<usize> {
    // SAFETY: `MyProc` is null or points into shared memory.
    let leader = unsafe { global!(MyProc).as_ref() }?.lockGroupLeader;
    super::process::number_of(leader).filter(|_| is_parallel_worker())
}

#[inline]
pub fn is_parallel_worker() -> bool {
    global!(ParallelWorkerNumber) >= 0
}

/// Has the server compute query ids, unless `compute_query_id` is off.
pub fn enable_query_ids() {
    // SAFETY: it sets a flag.
    unsafe { pg_sys::EnableQueryId() };
}
