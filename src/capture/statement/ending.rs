//! What becomes of the statement, and of unclaimed counts, when a transaction or savepoint ends.

use super::{
    HAS_DEFERRED_WORK, MESSAGE, PHASE, Phase, RUNNING_AT, TOP, do_deferred_work, is_nested,
    is_running, leaders_account, ledger, nested, records, resume, top_key,
};
use crate::capture::attach::Backend;
use crate::pg::protocol::MayRaise;
use crate::pg::statement::{self as server, EXECUTING, Source};
use crate::pg::{clock, process};

/// The transaction is about to commit or be prepared, and the catalog can still be read.
pub fn committing(frame: MayRaise, backend: Backend) {
    match PHASE.get() {
        Phase::Over => PHASE.set(Phase::Committing),
        Phase::Unnamed => resume(backend),
        _ => {}
    }
    do_deferred_work(frame, backend, true);
}

/// [`committing`] in the usual case. False if it did nothing.
#[inline(always)]
pub fn try_commit_fast() -> bool {
    let is_usual = PHASE.get() == Phase::Over && !HAS_DEFERRED_WORK.get();
    if is_usual {
        PHASE.set(Phase::Committing);
    }
    is_usual
}

/// Whether [`committed`] would do no more than [`leave_transaction`].
#[inline(always)]
pub fn is_quiet() -> bool {
    ledger::is_empty() && !HAS_DEFERRED_WORK.get()
}

pub fn committed(frame: MayRaise, backend: Backend) {
    if !ledger::is_empty() {
        claim_at_commit(frame, backend);
    }
    leave_transaction();
    // Out of memory, a backend that has committed would take the server down with it.
    ledger::forgo_example();
    do_deferred_work(frame, backend, true);
}

#[inline(always)]
pub fn leave_transaction() {
    if !is_running() {
        PHASE.set(Phase::Over);
        // What comes next without a message, such as the clean-up at exit, is no part of the statement.
        MESSAGE.set(0);
    }
}

fn claim_at_commit(frame: MayRaise, backend: Backend) {
    if is_running() {
        nested::claim_for_innermost(frame, backend);
    } else if matches!(PHASE.get(), Phase::Over | Phase::Unnamed) {
        claim_without_statement(frame, backend);
    } else {
        ledger::claim(frame, backend, &TOP, 0);
    }
}

/// Autovacuum and the like run no statement; nor do the workers of a parallel index build or vacuum.
#[inline(never)]
fn claim_without_statement(frame: MayRaise, backend: Backend) {
    if server::is_parallel_worker() {
        TOP.set(leaders_account(frame, TOP.get().key));
        ledger::claim(frame, backend, &TOP, 0);
    }
    ledger::discard(backend);
}

/// The transaction or savepoint at `level` aborts, and with it every hook that was entered inside it.
pub fn aborted(frame: MayRaise, backend: Backend, level: i32) {
    nested::abort(frame, backend, level);
    if RUNNING_AT.get() >= level {
        RUNNING_AT.set(0);
    }
    if !is_nested() {
        super::story::failed(backend);
        fail_top(frame, backend);
        EXECUTING.clear();
        MESSAGE.set(0);
    }
    do_deferred_work(frame, backend, !is_running());
}

fn fail_top(frame: MayRaise, backend: Backend) {
    match PHASE.replace(Phase::Over) {
        Phase::Started | Phase::Committing => {}
        Phase::Named => ledger::count_execution(),
        Phase::Unnamed if !server::is_parallel_worker() && process::serves_statements() => {
            name_failed(frame, backend)
        }
        Phase::Unnamed | Phase::Over => return claim_without_statement(frame, backend),
    }
    ledger::claim(frame, backend, &TOP, 0);
}

/// The statement failed before any hook named it. A prepared one has an id all the same.
#[allow(unsafe_code)]
fn name_failed(frame: MayRaise, backend: Backend) {
    let (message, reported) = (clock::message_start(), server::reported_queryid());
    let is_commit = MESSAGE.get() == message && reported != 0 && reported == TOP.get().key.queryid;
    if is_commit {
        return records::set_key(backend, TOP.get().key);
    }
    let open = |source: &Source<'_>| {
        ledger::open(frame, &TOP, top_key(process::outer_user(), source.queryid), source.text);
    };
    // SAFETY: opening an account runs no SQL.
    if unsafe { EXECUTING.with_source(open) }.is_none() {
        TOP.set(ledger::reopen(top_key(process::outer_user(), reported)));
    }
    records::set_key(backend, TOP.get().key);
    ledger::count_execution();
}
