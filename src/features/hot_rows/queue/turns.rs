//! The queues that this backend is in, so that it leaves each however its transaction ends.

use pglockext_core::tag::LockTag;
use pglockext_turns::{Joined, QueueKey};

use super::pg::transaction;
use crate::pg::local::locals;
use crate::pg::protocol::MayRaise;
use crate::pg::transaction_events::{self, TransactionObserver};
use crate::store::row_queues;

/// A transaction that wants more turns than this gives up an earlier one, and keeps that row.
const MAX_TURNS: usize = 16;

#[derive(Clone, Copy)]
struct Membership {
    key: QueueKey,
    subtransaction: u32,
}

locals! {
    static IS_REGISTERED: bool = false;
    static MEMBERSHIPS: [Option<Membership>; MAX_TURNS] = None;
}

/// A process that exits aborts first.
struct Leaver;

impl TransactionObserver for Leaver {
    fn committed(_: MayRaise) {
        leave_where(|_| true);
    }

    fn prepared(_: MayRaise) {
        leave_where(|_| true);
    }

    fn aborted(_: MayRaise) {
        leave_where(|_| true);
    }

    fn savepoint_aborted(_: MayRaise, id: u32) {
        leave_where(|membership| membership.subtransaction >= id);
    }
}

pub fn join(key: QueueKey, tuple: LockTag) -> Joined {
    if !IS_REGISTERED.get() {
        transaction_events::register::<Leaver>();
        IS_REGISTERED.set(true);
    }
    // A seat is in one queue at most, even if C code has caught an error and aborted nothing.
    if let Some(earlier) = row_queues::waits_in() {
        leave(earlier);
    }
    remember(Membership { key, subtransaction: transaction::current_subtransaction() });
    row_queues::join(key, tuple)
}

pub fn leave(key: QueueKey) {
    leave_where(|membership| membership.key == key);
}

fn remember(new: Membership) {
    let vacant = MEMBERSHIPS.iter().find(|place| place.get().is_none());
    let same = MEMBERSHIPS.iter().find(|place| place.get().is_some_and(|old| old.key == new.key));
    let place = same.or(vacant).unwrap_or(&MEMBERSHIPS[MAX_TURNS - 1]);
    if let Some(old) = place.replace(Some(new)).filter(|old| old.key != new.key) {
        row_queues::leave(old.key);
    }
}

fn leave_where(wanted: impl Fn(&Membership) -> bool) {
    for place in MEMBERSHIPS.iter() {
        if let Some(membership) = place.get().filter(&wanted) {
            place.set(None);
            row_queues::leave(membership.key);
        }
    }
}
