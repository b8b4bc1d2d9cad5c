//! What the hook does at the end of a transaction. Each step first settles the open request, before
//! the server releases its lock or, at PREPARE, moves it out of the fast path.

use super::attach::{self, Backend};
use super::{naming, outside_wait, request, statement};
use crate::pg::statement as server;

#[inline(always)]
fn settled() -> Option<Backend> {
    request::settle();
    attach::backend()
}

#[inline]
pub fn committing() {
    if let Some(backend) = settled() {
        statement::committing(backend);
        naming::publish_changes();
    }
}

#[inline]
pub fn committed() {
    settled().map(statement::committed);
}

pub fn preparing() {
    // It may yet be rolled back, and whoever commits it will not know what it changed.
    naming::forget_changes();
    committing();
    request::set_preparing(true);
}

pub fn prepared() {
    request::set_preparing(false);
    committed();
}

pub fn aborted() {
    request::set_preparing(false);
    naming::forget_changes();
    // A procedure's ROLLBACK ends the transaction, but no statement.
    abort_level(if server::is_in_portal() && !crate::pg::process::is_exiting() {
        i32::MAX
    } else {
        0
    });
}

pub fn savepoint_aborted() {
    abort_level(server::transaction_level());
}

fn abort_level(level: i32) {
    if let Some(backend) = settled() {
        outside_wait::abort();
        statement::aborted(backend, level);
    }
}
