//! When a newcomer may pass a row's queue by. Times are in microseconds.
//!
//! A running newcomer is done with a tiny transaction before a sleeper is even awake, so strict
//! order would leave the row idle for a context switch each time. Order comes first only once
//! somebody has waited for a while.

use crate::Status;

/// How long newcomers may go ahead of whoever has the turn.
pub const OVERTAKING_TIME: u64 = 2_000;

/// Behind this many, a newcomer that overtakes gains less than it spends on trying.
const CROWD: u32 = 32;

/// Whether to wait a moment on the processor for the row's holder, before going to sleep.
pub fn is_worth_spinning(queue: Option<Status>, now: u64) -> bool {
    !must_queue_for_free_row(queue, now) && queue.is_none_or(|queue| queue.waiting < CROWD)
}

/// The first to find a row held opens its queue, and so starts the clock. A crowd soon makes its
/// wait long, while a few quick transactions never do.
pub fn must_queue_for_held_row(queue: Option<Status>, now: u64) -> bool {
    queue.is_none_or(|queue| is_overdue(queue.owner_arrived, now))
}

/// A row is free between two holders, until the one with the turn has woken.
pub fn must_queue_for_free_row(queue: Option<Status>, now: u64) -> bool {
    queue.is_some_and(|queue| is_overdue(queue.since, now))
}

fn is_overdue(since: u64, now: u64) -> bool {
    now.saturating_sub(since) > OVERTAKING_TIME
}
