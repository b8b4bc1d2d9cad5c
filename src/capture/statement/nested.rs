//! Statements inside functions and triggers, which have their own entries with `track = all`.
//!
//! When a hook names a nested statement, the unclaimed counts are partly its own (from parse analysis
//! or a cached plan) and partly those of the statement around it. The error context tells them apart:
//! SPI and SQL functions push a callback before they prepare a statement and keep it while that runs.
//! So the nested statement claims the relation and object locks that were asked for at its own depth
//! of context or deeper, and the outer statement claims the rest.

use std::cell::Cell;
use std::hint::cold_path;

use pglockext_core::saved::StatementKey;
use pglockext_core::tag::LockType;

use super::ledger::{self, Account, DEPTHS};
use super::{HookScope, TOP, do_deferred_work, is_tracked};
use crate::capture::attach::Backend;
use crate::capture::request::ERRORS;
use crate::capture::{locals, transaction};
use crate::pg::locallock::LocalLock;
use crate::pg::process;
use crate::pg::protocol::MayRaise;
use crate::pg::statement::{self as server, Source, Stage, TextPart};

/// Statements that are nested deeper count as the one at this depth.
const MAX_NESTING: usize = 64;

#[derive(Clone, Copy)]
struct Frame {
    transaction_level: i32,
    outer_context: usize,
}

locals! {
    static ACCOUNTS: [Account; MAX_NESTING] = Account::NONE;
    static FRAMES: [Frame; MAX_NESTING] = Frame { transaction_level: 0, outer_context: 0 };
    static NESTING: usize = 0;
    /// The top of the error context when the innermost statement's hook was entered.
    static CONTEXT: usize = 0;
}

#[inline(always)]
pub fn context_depth(entry: LocalLock) -> u8 {
    if is_tracked(false) && (entry.is(LockType::Relation) || entry.is(LockType::Object)) {
        current_depth() as u8
    } else {
        0
    }
}

#[inline(never)]
fn current_depth() -> usize {
    ERRORS.depth_since(CONTEXT.get(), DEPTHS - 1)
}

#[inline(always)]
pub fn enter_top() {
    if is_tracked(false) {
        cold_path();
        CONTEXT.set(ERRORS.mark());
    }
}

#[inline(always)]
pub fn leave_top() {
    CONTEXT.set(0);
}

fn innermost() -> &'static Cell<Account> {
    ACCOUNTS.get(NESTING.get().wrapping_sub(1)).unwrap_or(&TOP)
}

#[inline(never)]
pub fn claim_for_innermost(frame: MayRaise, backend: Backend) {
    ledger::claim(frame, backend, innermost(), 0);
}

#[inline(always)]
pub fn analyzed(frame: MayRaise, backend: Backend, source: &Source<'_>) {
    if is_tracked(false) {
        cold_path();
        split(frame, backend, source.queryid, source.text);
    }
}

/// Divides the unclaimed counts, and returns the nested statement's account if it has its own.
#[inline(never)]
fn split(
    frame: MayRaise,
    backend: Backend,
    queryid: i64,
    text: TextPart<'_>,
) -> Option<&'static Cell<Account>> {
    let is_own = queryid != 0 && !server::is_parallel_worker();
    let account = ACCOUNTS.get(NESTING.get()).filter(|_| is_own)?;
    let key = StatementKey {
        userid: process::user(),
        dbid: process::database(),
        queryid,
        toplevel: false,
    };
    ledger::open(frame, account, key, text);
    // At depth 0 it is the query of an EXPLAIN, a COPY or the like, whose locks that statement took.
    ledger::claim(frame, backend, account, current_depth().max(1));
    claim_for_innermost(frame, backend);
    Some(account)
}

#[inline(always)]
pub fn enter(frame: MayRaise, backend: Backend, source: &Source<'_>, stage: Stage) -> HookScope {
    let scope = if is_tracked(false) {
        cold_path();
        push(frame, backend, source.queryid, source.text, stage)
    } else {
        HookScope::Merged
    };
    do_deferred_work(frame, backend, false);
    scope
}

#[inline(never)]
fn push(
    frame: MayRaise,
    backend: Backend,
    queryid: i64,
    text: TextPart<'_>,
    stage: Stage,
) -> HookScope {
    let nesting = NESTING.get();
    let (Some(_), Some(nesting_frame)) =
        (split(frame, backend, queryid, text), FRAMES.get(nesting))
    else {
        return HookScope::Merged;
    };
    let outer_context = CONTEXT.replace(ERRORS.mark());
    nesting_frame.set(Frame { transaction_level: transaction::level(), outer_context });
    NESTING.set(nesting + 1);
    if matches!(stage, Stage::Start | Stage::Utility) {
        ledger::count_execution();
    }
    HookScope::Nested(nesting as u8)
}

#[inline(never)]
pub fn leave(frame: MayRaise, backend: Backend, nesting: usize) {
    let (Some(account), Some(nesting_frame)) = (ACCOUNTS.get(nesting), FRAMES.get(nesting)) else {
        return;
    };
    ledger::claim(frame, backend, account, 0);
    CONTEXT.set(nesting_frame.get().outer_context);
    NESTING.set(nesting);
}

/// Leaves the statements that were entered at this transaction level or deeper.
#[inline]
pub fn abort(frame: MayRaise, backend: Backend, level: i32) {
    while let Some(nesting_frame) = FRAMES.get(NESTING.get().wrapping_sub(1)) {
        if nesting_frame.get().transaction_level < level {
            break;
        }
        leave(frame, backend, NESTING.get() - 1);
    }
}
