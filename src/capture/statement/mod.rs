//! Decides which statement each lock belongs to.
//!
//! Parse analysis and cached plans take their locks before any hook names the statement. So counts
//! are held back in `ledger` until a hook claims them.

mod ending;
mod ledger;
mod nested;
pub mod records;
mod story;

use std::hint::cold_path;
use std::sync::atomic::Ordering::Relaxed;

use pglockext_core::Oid;
use pglockext_core::saved::StatementKey;

pub use ending::{aborted, committed, committing, is_quiet, leave_transaction, try_commit_fast};
pub use ledger::{count_conflict, count_grant};

use super::attach::{self, Backend};
use super::detours::Detour;
use super::{history, locals, naming, relations, request, transaction, witness};
use crate::lookup::files;
use crate::pg::clock::{self, Timestamp};
use crate::pg::locallock::LocalLock;
use crate::pg::process;
use crate::pg::protocol::MayRaise;
use crate::pg::statement::{self as server, EXECUTING, Source, Stage, TextPart};
use crate::store::settings::{self, Track};
use crate::store::{lock_table, published, statements};
use ledger::Account;

/// A backend whose cache is too small for its workload empties it at most this often, in microseconds.
const FOLD_INTERVAL: u64 = 1_000_000;

/// Where the top-level statement stands.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    /// It has ended, so the next lock starts another.
    Over,
    /// It has asked for locks, and no hook has named it yet.
    Unnamed,
    Named,
    /// It has been counted as an execution.
    Started,
    /// It has ended, and its deferred triggers or its commit are taking locks.
    Committing,
}

/// What [`leave`] must undo.
#[derive(Clone, Copy)]
pub enum HookScope {
    /// The statement counts as part of the one around it.
    Merged,
    Top,
    Nested(u8),
}

locals! {
    static PHASE: Phase = Phase::Over;
    static TOP: Account = Account::NONE;
    /// When the message arrived in which the top-level statement was last seen.
    static MESSAGE: Timestamp = 0;
    /// The transaction level at which a hook of the top-level statement was entered; 0 outside them.
    static RUNNING_AT: i32 = 0;
    static HAS_DEFERRED_WORK: bool = false;
    static CACHE_IS_FULL: bool = false;
    static FOUND_LOCK_TABLE_FULL: bool = false;
    static HAS_FILE_QUESTION: bool = false;
    static FOLDED_AT: Timestamp = 0;
}

/// Asks for a call of `naming` and `history` as soon as they may lock and read the catalog.
#[inline]
pub fn defer_work() {
    HAS_DEFERRED_WORK.set(true);
}

#[inline]
pub fn cache_is_full() {
    CACHE_IS_FULL.set(true);
    defer_work();
}

pub fn found_lock_table_full() {
    lock_table::count_failure();
    FOUND_LOCK_TABLE_FULL.set(true);
    defer_work();
}

#[inline]
pub fn is_running() -> bool {
    RUNNING_AT.get() != 0
}

/// That of the latest top-level statement to have been named.
#[inline(always)]
pub fn current_key() -> StatementKey {
    TOP.get().key
}

pub fn is_between_statements() -> bool {
    !is_running() && PHASE.get() == Phase::Over && !server::is_in_trigger()
}

/// [`requesting`] in the usual cases, in which the depth is 0. False if it did nothing.
#[inline(always)]
pub fn try_requesting() -> bool {
    if is_tracked(false) {
        cold_path();
        return false;
    }
    is_running() || try_first_lock()
}

#[inline(always)]
fn try_first_lock() -> bool {
    match (PHASE.get(), attach::backend()) {
        (Phase::Over, Some(backend))
            if !records::may_have_lost_comment() && records::reuse(backend) =>
        {
            PHASE.set(Phase::Unnamed);
            true
        }
        (phase, _) => {
            cold_path();
            phase == Phase::Unnamed
        }
    }
}

/// A lock request opens. Returns the depth under which to count it; see `nested`.
#[inline(always)]
pub fn requesting(backend: Backend, entry: LocalLock) -> u8 {
    if !is_running() && PHASE.get() != Phase::Unnamed {
        requesting_outside_hooks(backend);
    }
    nested::context_depth(entry)
}

#[inline(never)]
fn requesting_outside_hooks(backend: Backend) {
    if PHASE.get() != Phase::Over {
        if MESSAGE.get() == clock::message_start() {
            return;
        }
        // What the rewriter locked after a Parse message is that statement's, not the next one's.
        ledger::claim_if_entered(backend, &TOP);
    }
    if !Detour::Probe.is_on() && process::has_user() {
        PHASE.set(Phase::Unnamed);
        records::begin(backend);
        if records::may_have_lost_comment() {
            records::keep_lost_comment(backend);
        }
    }
}

/// A deferred trigger or the commit goes on with the statement that has just ended.
#[inline(never)]
fn resume(backend: Backend) {
    if matches!(PHASE.get(), Phase::Over | Phase::Unnamed)
        && MESSAGE.get() == clock::message_start()
    {
        if PHASE.get() == Phase::Unnamed {
            records::set_key(backend, TOP.get().key);
        }
        PHASE.set(Phase::Committing);
    }
}

/// Parse analysis has ended.
#[inline(always)]
pub fn analyzed(frame: MayRaise, source: &Source<'_>) {
    request::settle();
    let Some(backend) = attach::backend() else { return };
    if is_nested() {
        resume_in_trigger(backend);
        nested::analyzed(frame, backend, source);
    } else {
        name_top(frame, backend, source, false);
        ledger::claim(frame, backend, &TOP, 0);
    }
    do_deferred_work(frame, backend, false);
}

/// Deferred triggers run outside the hooks of their statement, once that has ended.
#[inline(always)]
fn is_nested() -> bool {
    is_running()
        || (!matches!(PHASE.get(), Phase::Named | Phase::Started) && server::is_in_trigger())
}

#[inline(always)]
fn resume_in_trigger(backend: Backend) {
    if !is_running() {
        resume(backend);
    }
}

/// [`enter`] for the usual [`Stage::Run`], which follows the start of the same top-level statement.
/// False if it did nothing.
#[inline(always)]
pub fn goes_on(queryid: i64) -> bool {
    let is_usual = PHASE.get() == Phase::Started
        && !is_running()
        && TOP.get().key.queryid == queryid
        && !is_tracked(false);
    if is_usual {
        MESSAGE.set(clock::message_start());
        RUNNING_AT.set(transaction::level());
    }
    is_usual
}

#[inline(always)]
pub fn enter(frame: MayRaise, source: &Source<'_>, stage: Stage) -> HookScope {
    request::settle();
    let Some(backend) = attach::backend() else { return HookScope::Merged };
    if stage == Stage::Plan {
        records::forget_plan();
    }
    if is_nested() {
        resume_in_trigger(backend);
        return nested::enter(frame, backend, source, stage);
    }
    name_top(frame, backend, source, stage == Stage::Run);
    if stage != Stage::Plan {
        let is_new = PHASE.replace(Phase::Started) != Phase::Started && stage != Stage::Run;
        if is_new && !server::is_parallel_worker() {
            ledger::count_execution();
            story::started(backend, source, stage);
        }
    }
    nested::enter_top();
    RUNNING_AT.set(transaction::level());
    do_deferred_work(frame, backend, false);
    HookScope::Top
}

#[inline(always)]
pub fn leave(frame: MayRaise, scope: HookScope, stage: Stage) {
    request::settle();
    let Some(backend) = attach::backend() else { return };
    if let HookScope::Top = scope {
        RUNNING_AT.set(0);
        nested::leave_top();
        let has_ended = matches!(stage, Stage::Run | Stage::Utility);
        if has_ended {
            ledger::claim(frame, backend, &TOP, 0);
        }
        do_deferred_work(frame, backend, has_ended);
        if has_ended {
            story::ended(backend);
            EXECUTING.clear();
            PHASE.set(Phase::Over);
        }
    } else if let HookScope::Nested(nesting) = scope {
        cold_path();
        nested::leave(frame, backend, nesting.into());
    }
}

/// Makes `source` the top-level statement. `goes_on` says that it may have started earlier.
#[inline(always)]
fn name_top(frame: MayRaise, backend: Backend, source: &Source<'_>, goes_on: bool) {
    let can_be_same = match PHASE.get() {
        Phase::Named => true,
        Phase::Unnamed | Phase::Committing => false,
        Phase::Started | Phase::Over => goes_on,
    };
    if !can_be_same || TOP.get().key.queryid != source.queryid {
        switch_top(frame, backend, source);
    }
    MESSAGE.set(clock::message_start());
}

#[inline(always)]
fn switch_top(frame: MayRaise, backend: Backend, source: &Source<'_>) {
    if PHASE.replace(Phase::Named) != Phase::Unnamed {
        leave_previous(frame, backend);
    }
    let (userid, queryid) = (process::user(), source.queryid);
    records::name(backend, userid, source);
    if backend.slot.doings.is_asked.load(Relaxed) {
        answer_sampler(backend, userid, queryid);
    }
    if !TOP.get().is_open_for(userid, queryid) {
        cold_path();
        open_top(frame, userid, queryid, source.text);
    }
}

#[inline(never)]
fn open_top(frame: MayRaise, userid: Oid, queryid: i64, text: TextPart<'_>) {
    let key = top_key(userid, queryid);
    if server::is_parallel_worker() {
        TOP.set(leaders_account(frame, key));
    } else {
        ledger::open(frame, &TOP, key, text);
    }
}

#[cold]
#[inline(never)]
fn answer_sampler(backend: Backend, userid: Oid, queryid: i64) {
    backend.slot.doings.answer(clock::message_start(), top_key(userid, queryid));
    if backend.slot.doings.has_file_question.swap(false, Relaxed) {
        HAS_FILE_QUESTION.set(true);
        defer_work();
    }
}

#[inline(never)]
fn leave_previous(frame: MayRaise, backend: Backend) {
    ledger::claim(frame, backend, &TOP, 0);
    do_deferred_work(frame, backend, false);
    records::begin(backend);
}

#[inline(always)]
fn top_key(userid: Oid, queryid: i64) -> StatementKey {
    StatementKey { userid, dbid: process::database(), queryid, toplevel: true }
}

/// A parallel worker's locks count on its leader's top-level statement.
#[cold]
fn leaders_account(frame: MayRaise, own: StatementKey) -> Account {
    let leaders = frame.guarded(|| published::current_statement(server::parallel_leader()?));
    ledger::reopen(leaders.map_or(own, |statement| statement.key))
}

#[inline(always)]
fn do_deferred_work(frame: MayRaise, backend: Backend, is_final: bool) {
    if HAS_DEFERRED_WORK.get() {
        deferred_work(frame, backend, is_final);
    }
}

#[cold]
#[inline(never)]
fn deferred_work(frame: MayRaise, backend: Backend, is_final: bool) {
    HAS_DEFERRED_WORK.set(false);
    frame.guarded(|| {
        naming::catch_up(backend, is_final);
        history::flush();
        super::errors::flush(backend);
        super::refusals::follow_up(backend);
        ledger::keep_example(backend);
        witness::name(TOP.get().key);
        if HAS_FILE_QUESTION.take() {
            files::answer_questions();
        }
        if FOUND_LOCK_TABLE_FULL.take() {
            lock_table::name_failure(published::current_statement(backend.number()));
        }
        if CACHE_IS_FULL.take()
            && clock::elapsed(FOLDED_AT.get(), clock::message_start()) >= FOLD_INTERVAL
        {
            FOLDED_AT.set(clock::message_start());
            statements::TABLE.fold(backend.slot);
            relations::fold(backend);
        }
    });
}

/// Whether statements at this level have entries.
#[inline]
fn is_tracked(toplevel: bool) -> bool {
    if toplevel { !settings::tracks(Track::None) } else { settings::tracks(Track::All) }
}
