//! Publishes this backend's top-level statements: the current one, and those whose locks it holds.
//!
//! Records and their text are used as a stack, so a statement that keeps no lock leaves nothing.

use std::num::NonZeroUsize;
use std::sync::atomic::Ordering::Relaxed;

use pglockext_core::Oid;
use pglockext_core::saved::StatementKey;
use pglockext_lockfree::text_area::WORD;

use crate::capture::attach::Backend;
use crate::capture::{locals, transaction};
use crate::pg::statement::{ReportEnd, Source, TextPart};
use crate::store::holdings::{NO_RECORD, RECORDS, Record, TEXT_BYTES};
use crate::store::settings;
use crate::store::statements::MAX_TEXT;

locals! {
    /// How many locks refer to each record. Any `u8` is an index.
    static REFERENCES: [u16; 256] = 0;
    static CURRENT: u8 = NO_RECORD;
    /// No record from this one on is in use.
    static HEIGHT: usize = 0;
    /// How many bytes the current record's text may have.
    static ROOM: usize = 0;
    static SERIAL: u64 = 0;
    static REPORT_END: ReportEnd = ReportEnd::NONE;
    /// The plan whose id and text the current record has. A prepared statement that runs again
    /// need not write them again.
    static NAMED_PLAN: Option<NonZeroUsize> = None;
}

/// A new plan may get the address of one that was freed.
#[inline(always)]
pub fn forget_plan() {
    NAMED_PLAN.set(None);
}

#[inline(always)]
pub fn current() -> u8 {
    CURRENT.get()
}

#[inline(always)]
pub fn refer(record: u8) {
    let count = &REFERENCES[usize::from(record)];
    count.set(count.get().wrapping_add(1));
}

#[inline(always)]
pub fn let_go(record: u8) {
    let count = &REFERENCES[usize::from(record)];
    count.set(count.get().wrapping_sub(1));
}

#[inline(always)]
fn is_in_use(number: usize) -> bool {
    REFERENCES.get(number).is_some_and(|count| count.get() != 0)
}

#[inline(always)]
fn current_record(backend: Backend) -> Option<&'static Record> {
    backend.slot.holdings.records.get(usize::from(CURRENT.get()))
}

/// Starts the record of a new statement, which no hook has named yet.
#[inline(always)]
pub fn begin(backend: Backend) {
    if !reuse(backend) {
        begin_another(backend);
    }
}

/// [`begin`], if nothing refers to the only record, which is the current one.
#[inline(always)]
pub fn reuse(backend: Backend) -> bool {
    let is_free = HEIGHT.get() == 1 && !is_in_use(0);
    if is_free {
        backend.slot.holdings.records[0].flags.store(unnamed_flags(), Relaxed);
    }
    is_free
}

#[inline(always)]
fn unnamed_flags() -> u8 {
    Record::UNNAMED | if settings::tracks_query_text() { Record::SEE_ACTIVITY } else { 0 }
}

#[inline(never)]
fn begin_another(backend: Backend) {
    let holdings = &backend.slot.holdings;
    let (number, start) = make_room(backend);
    CURRENT.set(number);
    forget_plan();
    SERIAL.set(SERIAL.get().wrapping_add(1));
    holdings.changes.write(|| {
        if let Some(record) = holdings.records.get(usize::from(number)) {
            record.serial.store(SERIAL.get(), Relaxed);
            record.flags.store(unnamed_flags(), Relaxed);
            record.text_start.store(start, Relaxed);
            record.text_end.store(start, Relaxed);
        }
        holdings.current.store(number, Relaxed);
    });
}

/// A free record and where its text starts: on top of the stack or, if that is full, in a hole.
fn make_room(backend: Backend) -> (u8, u16) {
    let records = &backend.slot.holdings.records;
    let below = |number: usize| (0..number).rfind(|&it| is_in_use(it));
    let end_of = |number: Option<usize>| {
        number
            .and_then(|it| records.get(it))
            .map_or(0, |it| it.text_range().end.next_multiple_of(WORD))
    };
    let top = below(HEIGHT.get()).map_or(0, |number| number + 1);
    let room_at = |number: usize| {
        let above = (number..top).find(|&it| is_in_use(it)).and_then(|it| records.get(it));
        let limit = above.map_or(TEXT_BYTES, |record| record.text_range().start);
        limit.saturating_sub(end_of(below(number))).min(MAX_TEXT)
    };
    let holes =
        (0..RECORDS.min(top + 1)).filter(|&it| !is_in_use(it) && (it == 0 || is_in_use(it - 1)));
    let on_top = Some(top).filter(|&top| top < RECORDS && room_at(top) == MAX_TEXT);
    let Some(number) = on_top.or_else(|| holes.max_by_key(|&it| room_at(it))) else {
        backend.slot.dropped.add_own(1);
        return (NO_RECORD, 0);
    };
    HEIGHT.set(top.max(number + 1));
    ROOM.set(room_at(number));
    (number as u8, end_of(below(number)) as u16)
}

/// Says which statement the current record stands for.
#[inline(always)]
pub fn name(backend: Backend, userid: Oid, source: &Source<'_>) {
    debug_assert!(backend.slot.is_own());
    let Some(record) = current_record(backend) else { return };
    let is_named = source.plan.is_some()
        && NAMED_PLAN.get() == source.plan
        && record.userid.load(Relaxed) == userid
        && settings::tracks_query_text();
    if is_named {
        record.flags.store(named_flags(), Relaxed);
    } else {
        NAMED_PLAN.set(source.plan.filter(|_| settings::tracks_query_text()));
        write(backend, record, userid, source.queryid, source.text);
    }
}

#[inline(always)]
fn named_flags() -> u8 {
    if transaction::level() > 1 { Record::IN_SAVEPOINT } else { 0 }
}

#[inline(never)]
fn write(backend: Backend, record: &Record, userid: Oid, queryid: i64, text: TextPart<'_>) {
    let holdings = &backend.slot.holdings;
    text.with_comments(if settings::tracks_query_text() { ROOM.get() } else { 0 }, |text| {
        let start = usize::from(record.text_start.load(Relaxed));
        holdings.changes.write(|| {
            record.flags.store(named_flags(), Relaxed);
            record.queryid.store(queryid, Relaxed);
            record.userid.store(userid, Relaxed);
            record.text_end.store((start + text.len()) as u16, Relaxed);
            holdings.text.write(start, text);
        });
    });
}

pub fn start() {
    REPORT_END.set(ReportEnd::of_this_backend());
}

#[inline(always)]
pub fn may_have_lost_comment() -> bool {
    REPORT_END.get().is_reached()
}

/// A statement can wait before any hook names it. Its text is then read from pg_stat_activity, which
/// cuts a long one. Runs in a lock callback.
#[cold]
pub fn keep_lost_comment(backend: Backend) {
    let (holdings, Some(record)) = (&backend.slot.holdings, current_record(backend)) else {
        return;
    };
    REPORT_END.get().lost_comment(|comment| {
        if settings::tracks_query_text() && comment.len() <= ROOM.get() {
            forget_plan();
            let start = record.text_range().start;
            holdings.changes.write(|| {
                record.flags.store(unnamed_flags() | Record::HAS_COMMENT, Relaxed);
                record.text_end.store((start + comment.len()) as u16, Relaxed);
                holdings.text.write(start, comment);
            });
        }
    });
}

/// It tells the current statement from the others that hold locks.
pub fn serial() -> u64 {
    SERIAL.get()
}

/// For a statement that no hook names: one that failed early, or a commit.
#[cold]
#[inline(never)]
pub fn set_key(backend: Backend, key: StatementKey) {
    forget_plan();
    if let Some(record) = current_record(backend) {
        backend.slot.holdings.changes.write(|| {
            record.queryid.store(key.queryid, Relaxed);
            record.userid.store(key.userid, Relaxed);
            record.text_end.store(record.text_start.load(Relaxed), Relaxed);
            record.flags.store(record.flags.load(Relaxed) & !Record::UNNAMED, Relaxed);
        });
    }
}
