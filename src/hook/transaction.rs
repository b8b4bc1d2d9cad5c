//! What the hook does at the end of a transaction. Each step first settles the open request, before
//! the server releases its lock or, at PREPARE, moves it out of the fast path.

use super::attach::{self, Backend};
use super::{locals, milestones, naming, outside_wait, request, statement};
use crate::pg::statement as server;

locals! {
    static LEVEL: i32 = 1;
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
pub fn committing() {
    #[inline(never)]
    fn in_full() {
        if let Some(backend) = settled() {
            statement::committing(backend);
            naming::publish_changes();
        }
    }
    milestones::committing();
    if request::is_open() || naming::has_changes() || !statement::commits_quietly() {
        in_full();
    }
}

#[inline(always)]
pub fn committed() {
    #[inline(never)]
    fn in_full() {
        if let Some(backend) = settled() {
            statement::committed(backend);
        }
    }
    if request::is_open() || !statement::is_quiet() {
        in_full()
    } else {
        statement::leave_transaction()
    }
}

#[inline(never)]
pub fn preparing() {
    // It may yet be rolled back, and whoever commits it will not know what it changed.
    naming::forget_changes();
    committing();
    request::set_preparing(true);
}

#[inline(never)]
pub fn prepared() {
    request::set_preparing(false);
    committed();
}

#[inline(never)]
pub fn aborted() {
    LEVEL.set(1);
    request::set_preparing(false);
    naming::forget_changes();
    // A procedure's ROLLBACK ends the transaction, but no statement.
    abort_level(if server::is_in_portal() && !crate::pg::process::is_exiting() {
        i32::MAX
    } else {
        0
    });
}

pub fn savepoint_started() {
    LEVEL.set(server::transaction_level());
}

pub fn savepoint_committed() {
    LEVEL.set(server::transaction_level() - 1);
}

pub fn savepoint_aborted() {
    LEVEL.set(server::transaction_level() - 1);
    naming::doubt_changes();
    abort_level(server::transaction_level());
}

fn abort_level(level: i32) {
    if let Some(backend) = settled() {
        outside_wait::abort();
        statement::aborted(backend, level);
    }
}
