//! A statement as the server's hooks present it, and where in a session this backend stands.

use std::ffi::c_char;
use std::marker::PhantomData;
use std::num::NonZeroUsize;
use std::ptr::NonNull;

use pglockext_core::sql_text::tags;
use pgrx::pg_sys;

use super::clock::{self, Timestamp};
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

/// A statement whose text is valid for `'a`.
#[derive(Clone, Copy)]
pub struct Source<'a> {
    /// 0 if it has none.
    pub queryid: i64,
    pub is_utility: bool,
    /// The address of its plan, if it has one yet.
    pub plan: Option<NonZeroUsize>,
    string: *const c_char,
    location: i32,
    length: i32,
    lifetime: PhantomData<&'a c_char>,
}

impl<'a> Source<'a> {
    /// # Safety
    /// `string` is null, or terminated and valid for `'a`.
    #[inline]
    pub unsafe fn of_query(query: &pg_sys::Query, string: *const c_char) -> Self {
        Self {
            queryid: query_id(query.queryId),
            is_utility: !query.utilityStmt.is_null(),
            plan: None,
            string,
            location: query.stmt_location,
            length: query.stmt_len,
            lifetime: PhantomData,
        }
    }

    /// # Safety
    /// As for [`Self::of_query`].
    #[inline]
    pub unsafe fn of_plan(plan: &pg_sys::PlannedStmt, string: *const c_char) -> Self {
        Self {
            queryid: query_id(plan.queryId),
            is_utility: !plan.utilityStmt.is_null(),
            plan: Some(NonNull::from(plan).addr()),
            string,
            location: plan.stmt_location,
            length: plan.stmt_len,
            lifetime: PhantomData,
        }
    }

    /// The start of the statement's text, in whole characters and at most `max` bytes.
    #[inline]
    pub fn text(&self, max: usize) -> &'a [u8] {
        if self.string.is_null() {
            return &[];
        }
        // A few bytes more show whether the last character is whole.
        let (start, mut limit) = (self.location.max(0) as usize, max + 4);
        // Without a location or a length, the statement runs to the end of the string.
        if self.location >= 0 && self.length > 0 {
            limit = limit.min(self.length as usize);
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
}

impl Source<'_> {
    /// Calls `keep` with at most `max` bytes of the text, including the comments around it.
    #[inline(always)]
    pub fn with_comments(&self, max: usize, keep: impl FnOnce(&[u8])) {
        let text = self.text(max);
        // SAFETY: a text that is not empty lies in the terminated string, so a byte follows it; and
        // another follows that, unless it is the end.
        let is_all = text.is_empty()
            || (self.location <= 0
                && text.len() + 4 < max
                && unsafe {
                    let after = text.as_ptr().add(text.len());
                    *after == 0 || *after.add(1) == 0
                });
        if is_all { keep(text) } else { keep(self.gather(text, max, &mut [0; MOST_GATHERED])) }
    }

    /// The server's bounds leave out a comment after the semicolon and, from 18 on, one before the
    /// first word. And a cut would lose the one at the end.
    #[inline(never)]
    fn gather<'b>(&self, text: &[u8], max: usize, buffer: &'b mut [u8; MOST_GATHERED]) -> &'b [u8] {
        // SAFETY: `text` is not empty, and so lies in the terminated string, `location` bytes in.
        let (before, whole, after) = unsafe {
            let bytes = |start: *const u8, most| {
                std::slice::from_raw_parts(start, libc::strnlen(start.cast(), most))
            };
            let has_length = self.location >= 0 && self.length > 0;
            let whole = bytes(
                text.as_ptr(),
                if has_length { self.length as usize } else { isize::MAX as usize },
            );
            let before =
                std::slice::from_raw_parts(self.string.cast::<u8>(), self.location.max(0) as usize);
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

/// The name in an EXECUTE, copied so that it outlives a failure of the statement.
#[derive(Clone, Copy)]
pub struct PreparedName([c_char; pg_sys::NAMEDATALEN as usize]);

impl PreparedName {
    pub const NONE: Self = Self([0; _]);

    /// # Safety
    /// `name` is a terminated string.
    #[inline]
    pub unsafe fn new(name: *const c_char) -> Self {
        let mut copy = Self::NONE;
        // SAFETY: the last byte is left zero.
        unsafe { libc::strncpy(copy.0.as_mut_ptr(), name, copy.0.len() - 1) };
        copy
    }

    /// Calls `read` with the prepared statement, if there is one of this name.
    ///
    /// # Safety
    /// `read` neither deallocates nor replans it.
    pub unsafe fn with_source<T>(&self, read: impl FnOnce(&Source<'_>) -> T) -> Option<T> {
        // SAFETY: the lookup is told not to raise, and a plan source keeps its queries and text
        // whole also while it is invalid.
        unsafe {
            let prepared =
                FetchPreparedStatement(self.0.as_ptr(), false).as_ref()?.plansource.as_ref()?;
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
