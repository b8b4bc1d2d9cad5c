//! Decides which statement each lock belongs to.
//!
//! Parse analysis and cached plans take their locks before any hook names the statement. So counts
//! are held back in `ledger` until a hook claims them.

mod ledger;
mod nested;

use pglockext_core::saved::StatementKey;
use pglockext_core::tag::LockTag;

pub use ledger::{count_conflict, count_grant};

use super::attach::{self, Backend};
use super::{held, history, locals, naming, request};
use crate::pg::clock::{self, Timestamp};
use crate::pg::statement::{self as server, Source};
use crate::pg::{lifecycle, process};
use crate::settings::{self, Track};
use crate::shmem::{published, relations, statements};
use ledger::Account;

/// A backend whose cache is too small for its workload empties it at most this often, in microseconds.
const FOLD_INTERVAL: u64 = 1_000_000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    Plan,
    Start,
    Run,
    Utility,
}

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
}

/// What [`leave`] must undo.
#[derive(Clone, Copy)]
pub enum Scope {
    /// The statement counts as part of the one around it.
    Merged,
    Top,
    Nested(usize),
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

#[inline]
pub fn is_running() -> bool {
    RUNNING_AT.get() != 0
}

pub fn is_between_statements() -> bool {
    !is_running() && PHASE.get() == Phase::Over && !server::is_in_trigger()
}

/// A lock request opens. Returns the depth under which to count it; see `nested`.
#[inline(always)]
pub fn requesting(backend: Backend, tag: LockTag) -> u8 {
    if !is_running() && PHASE.get() != Phase::Unnamed {
        requesting_outside_hooks(backend);
    }
    nested::context_depth(tag)
}

#[inline(never)]
fn requesting_outside_hooks(backend: Backend) {
    let message = clock::message_start();
    if PHASE.get() == Phase::Over {
        if MESSAGE.get() == message && server::is_in_trigger() {
            return resume();
        }
    } else if MESSAGE.get() == message {
        return;
    } else {
        // What the rewriter locked after a Parse message is that statement's, not the next one's.
        ledger::claim_if_entered(backend, &TOP);
    }
    if !crate::pg::catalog::is_probing() && process::has_user() {
        PHASE.set(Phase::Unnamed);
        Source::with_message(|message| held::begin_statement(backend, &message));
    }
}

/// A deferred trigger or the commit goes on with the statement that has just ended.
#[inline]
fn resume() {
    if PHASE.get() == Phase::Over && MESSAGE.get() == clock::message_start() {
        PHASE.set(Phase::Started);
    }
}

/// Parse analysis has ended, or an EXECUTE has named its statement.
#[inline]
pub fn analyzed(source: &Source<'_>) {
    let Some(backend) = attach::backend() else { return };
    request::settle();
    if is_nested() {
        nested::analyzed(backend, source);
    } else {
        name_top(backend, source, false);
        ledger::claim(backend, &TOP, 0);
    }
    do_deferred_work(backend, false);
}

#[inline]
fn is_nested() -> bool {
    is_running() || server::is_in_trigger()
}

#[inline(always)]
pub fn enter(source: &Source<'_>, stage: Stage) -> Scope {
    let Some(backend) = attach::backend() else { return Scope::Merged };
    request::settle();
    if is_nested() {
        return nested::enter(backend, source, stage);
    }
    name_top(backend, source, stage == Stage::Run);
    if stage != Stage::Plan {
        let is_new = PHASE.replace(Phase::Started) != Phase::Started && stage != Stage::Run;
        // Of the queries that a rule makes of one statement, only the original has its id.
        if is_new && !server::is_parallel_worker() {
            ledger::count_execution();
        }
    }
    nested::enter_top();
    RUNNING_AT.set(server::transaction_level().max(1));
    do_deferred_work(backend, false);
    Scope::Top
}

#[inline(always)]
pub fn leave(scope: Scope, stage: Stage) {
    let Some(backend) = attach::backend() else { return };
    request::settle();
    match scope {
        Scope::Merged => {}
        Scope::Nested(depth) => nested::leave(backend, depth),
        Scope::Top => {
            RUNNING_AT.set(0);
            nested::leave_top();
            let has_ended = matches!(stage, Stage::Run | Stage::Utility);
            if has_ended {
                ledger::claim(backend, &TOP, 0);
            }
            do_deferred_work(backend, has_ended);
            if has_ended {
                PHASE.set(Phase::Over);
            }
        }
    }
}

/// Makes `source` the top-level statement. `goes_on` says that it may have started earlier.
#[inline(always)]
fn name_top(backend: Backend, source: &Source<'_>, goes_on: bool) {
    let message = clock::message_start();
    let is_same = TOP.get().key.queryid == source.queryid
        && match PHASE.get() {
            Phase::Named => true,
            Phase::Unnamed => false,
            Phase::Started | Phase::Over => goes_on,
        };
    if !is_same {
        switch_top(backend, source, message);
    }
    MESSAGE.set(message);
}

#[inline(never)]
fn switch_top(backend: Backend, source: &Source<'_>, message: Timestamp) {
    let phase = PHASE.get();
    if phase != Phase::Unnamed
        && source.queryid == 0
        && MESSAGE.get() == message
        && TOP.get().key.queryid != 0
    {
        // A query that a rule added to the statement.
        return PHASE.set(if phase == Phase::Over { Phase::Started } else { phase });
    }
    if matches!(phase, Phase::Named | Phase::Started) {
        ledger::claim(backend, &TOP, 0);
    }
    if phase == Phase::Unnamed {
        held::identify_statement(backend, source);
    } else {
        held::begin_statement(backend, source);
    }
    PHASE.set(Phase::Named);
    let key = StatementKey {
        userid: process::user(),
        dbid: process::database(),
        queryid: source.queryid,
        toplevel: true,
    };
    TOP.set(if server::is_parallel_worker() {
        leaders_account(key)
    } else {
        ledger::open(key, source)
    });
}

/// A parallel worker's locks count on its leader's top-level statement.
#[cold]
fn leaders_account(own: StatementKey) -> Account {
    let leaders = lifecycle::guarded(|| published::current_statement(server::parallel_leader()?));
    ledger::reopen(leaders.map_or(own, |statement| statement.key))
}

#[inline(always)]
fn do_deferred_work(backend: Backend, is_final: bool) {
    if HAS_DEFERRED_WORK.get() {
        deferred_work(backend, is_final);
    }
}

#[cold]
#[inline(never)]
fn deferred_work(backend: Backend, is_final: bool) {
    HAS_DEFERRED_WORK.set(false);
    lifecycle::guarded(|| {
        naming::catch_up(backend, is_final);
        history::flush();
        if CACHE_IS_FULL.take()
            && clock::elapsed(FOLDED_AT.get(), clock::message_start()) >= FOLD_INTERVAL
        {
            FOLDED_AT.set(clock::message_start());
            statements::TABLE.fold(backend.slot);
            relations::TABLE.fold(backend.slot);
        }
    });
}

/// The transaction is about to commit or be prepared, and the catalog can still be read.
#[inline]
pub fn committing(backend: Backend) {
    resume();
    do_deferred_work(backend, true);
}

#[inline]
pub fn committed(backend: Backend) {
    if is_running() {
        nested::claim_for_innermost(backend);
    } else {
        match PHASE.replace(Phase::Over) {
            Phase::Named | Phase::Started => ledger::claim(backend, &TOP, 0),
            Phase::Over | Phase::Unnamed => claim_without_statement(backend),
        }
    }
    do_deferred_work(backend, true);
}

/// Autovacuum and the like run no statement; nor do the workers of a parallel index build or vacuum.
#[inline(never)]
fn claim_without_statement(backend: Backend) {
    if server::is_parallel_worker() {
        TOP.set(leaders_account(TOP.get().key));
        ledger::claim(backend, &TOP, 0);
    }
    ledger::discard();
}

/// The transaction or savepoint at `level` aborts, and with it every hook that was entered inside it.
pub fn aborted(backend: Backend, level: i32) {
    nested::abort(backend, level);
    if RUNNING_AT.get() >= level {
        RUNNING_AT.set(0);
    }
    if !is_nested() {
        fail_top(backend);
    }
    do_deferred_work(backend, !is_running());
}

fn fail_top(backend: Backend) {
    match PHASE.replace(Phase::Over) {
        Phase::Started => {}
        Phase::Named => ledger::count_execution(),
        Phase::Unnamed if !server::is_parallel_worker() && process::serves_statements() => {
            let queryid = server::reported_queryid();
            let key = StatementKey {
                userid: process::outer_user(),
                dbid: process::database(),
                queryid,
                toplevel: true,
            };
            held::set_queryid(backend, queryid);
            TOP.set(ledger::reopen(key));
            ledger::count_execution();
        }
        Phase::Unnamed | Phase::Over => return claim_without_statement(backend),
    }
    ledger::claim(backend, &TOP, 0);
}

/// Whether statements at this level have entries.
#[inline]
fn is_tracked(toplevel: bool) -> bool {
    if toplevel { !settings::tracks(Track::None) } else { settings::tracks(Track::All) }
}
