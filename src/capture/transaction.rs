//! What the hook does at the end of a transaction. Each step first settles the open request, before
//! the server releases its lock or, at PREPARE, moves it out of the fast path.

use super::attach::{self, Backend};
use super::detours::Detour;
use super::{
    locals, milestones, outside_wait, relations, renames, request, statement, witness, written,
};
use crate::pg::protocol::MayRaise;
use crate::pg::statement as server;

locals! {
    static LEVEL: i32 = 1;
    static ENDS_IN_FULL: bool = false;
}

/// Says that there is something to do or to forget when the transaction ends.
pub fn end_in_full() {
    ENDS_IN_FULL.set(true);
}

fn forget_transaction(backend: Backend) {
    if ENDS_IN_FULL.take() {
        written::forget(backend, 0);
        witness::leave_transaction();
        relations::forget_transients();
    }
}

/// 1 in a transaction, and one more for each savepoint. Cheaper than asking the server.
#[inline(always)]
pub fn level() -> i32 {
    LEVEL.get()
}

#[inline(always)]
fn settled() -> Option<Backend> {
    request::settle();
    attach::backend()
}

#[inline(always)]
pub fn committing(frame: MayRaise) {
    #[inline(never)]
    fn in_full(frame: MayRaise) {
        if let Some(backend) = settled() {
            statement::committing(frame, backend);
            renames::publish_changes(frame);
            frame.guarded(witness::measure);
        }
    }
    milestones::committing();
    if request::is_open() || ENDS_IN_FULL.get() || !statement::try_commit_fast() {
        in_full(frame);
    }
}

#[inline(always)]
pub fn committed(frame: MayRaise) {
    #[inline(never)]
    fn in_full(frame: MayRaise) {
        if let Some(backend) = settled() {
            statement::committed(frame, backend);
            forget_transaction(backend);
        }
    }
    if request::is_open() || ENDS_IN_FULL.get() || !statement::is_quiet() {
        in_full(frame)
    } else {
        statement::leave_transaction()
    }
}

#[inline(never)]
pub fn preparing(frame: MayRaise) {
    // It may yet be rolled back. Whoever commits it finds out what it changed.
    renames::forget_changes();
    committing(frame);
    Detour::Prepare.set(true);
}

#[inline(never)]
pub fn prepared(frame: MayRaise) {
    Detour::Prepare.set(false);
    committed(frame);
}

#[inline(never)]
pub fn aborted(frame: MayRaise) {
    LEVEL.set(1);
    Detour::Prepare.set(false);
    renames::forget_changes();
    // A procedure's ROLLBACK ends the transaction, but no statement.
    abort_level(
        frame,
        if server::is_in_portal() && !crate::pg::process::is_exiting() { i32::MAX } else { 0 },
    );
    attach::backend().inspect(|&backend| forget_transaction(backend));
}

pub fn savepoint_started() {
    LEVEL.set(server::transaction_level());
}

pub fn savepoint_committed() {
    written::keep(server::transaction_level());
    LEVEL.set(server::transaction_level() - 1);
}

pub fn savepoint_aborted(frame: MayRaise) {
    LEVEL.set(server::transaction_level() - 1);
    renames::doubt_changes();
    attach::backend().inspect(|&backend| written::forget(backend, server::transaction_level()));
    abort_level(frame, server::transaction_level());
}

fn abort_level(frame: MayRaise, level: i32) {
    // Error recovery has dropped the callback, and a serialization failure needs no new lock request.
    request::ERRORS.renew_if_alone();
    if let Some(backend) = settled() {
        outside_wait::abort();
        statement::aborted(frame, backend, level);
    }
}
