//! Counts and records waits for a row that happen outside the lock manager, in the row queue.
//! They count as waits for the row's tuple lock.

use pglockext_core::counters::Outcome;
use pglockext_core::tag::{LockMode, LockTag};

use super::history::FinishedWait;
use super::{attach, locals, request, tally};
use crate::pg::clock::{self, Timestamp};

locals! {
    static WAIT: Option<(LockTag, Timestamp)> = None;
    static OUTCOME: Outcome = Outcome::Error;
}

/// `tuple` is a [`LockTag::tuple`]. If an error ends the wait, it is counted at the abort.
pub fn begin(tuple: LockTag, started_at: Timestamp) {
    request::settle();
    request::ERRORS.renew();
    WAIT.set(Some((tuple, started_at)));
    OUTCOME.set(Outcome::Error);
}

pub fn end() {
    finish(Outcome::Granted);
}

/// The tuple lock of the row that is being waited for.
pub(super) fn row() -> Option<LockTag> {
    WAIT.get().map(|(tag, _)| tag)
}

pub(super) fn failed(outcome: Outcome) {
    OUTCOME.set(outcome);
}

pub(super) fn abort() {
    finish(OUTCOME.get());
}

fn finish(outcome: Outcome) {
    if let (Some((tag, started_at)), Some(backend)) = (WAIT.take(), attach::backend()) {
        let wait = FinishedWait {
            tag,
            mode: LockMode::Exclusive,
            row: None,
            key: None,
            started_at,
            ended_at: clock::now(),
            outcome,
        };
        tally::waited(backend, &wait, 0);
    }
}
