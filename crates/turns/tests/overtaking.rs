use pglockext_turns::Status;
use pglockext_turns::overtaking::{
    OVERTAKING_TIME, is_worth_spinning, must_queue_for_free_row, must_queue_for_held_row,
};

const NOW: u64 = 1_000_000;
const LONG: u64 = OVERTAKING_TIME + 1;

fn queue(stay: u64, turn: u64, waiting: u32) -> Option<Status> {
    Some(Status { owner: 0, owner_arrived: NOW - stay, since: NOW - turn, waiting })
}

#[test]
fn only_a_held_row_gets_a_queue() {
    assert!(must_queue_for_held_row(None, NOW));
    assert!(!must_queue_for_free_row(None, NOW));
}

#[test]
fn newcomers_wait_beside_a_queue_until_a_member_has_waited_long() {
    assert!(!must_queue_for_held_row(queue(OVERTAKING_TIME, OVERTAKING_TIME, 3), NOW));
    assert!(must_queue_for_held_row(queue(LONG, 0, 0), NOW));
}

#[test]
fn a_free_row_is_left_alone_only_for_a_turn_that_is_overdue() {
    assert!(!must_queue_for_free_row(queue(100 * LONG, OVERTAKING_TIME, 400), NOW));
    assert!(must_queue_for_free_row(queue(LONG, LONG, 0), NOW));
}

#[test]
fn nobody_spins_behind_a_crowd_or_an_overdue_turn() {
    assert!(is_worth_spinning(None, NOW));
    assert!(is_worth_spinning(queue(LONG, 0, 8), NOW));
    assert!(!is_worth_spinning(queue(LONG, 0, 400), NOW));
    assert!(!is_worth_spinning(queue(LONG, LONG, 0), NOW));
}

/// The status is read without a lock, so it can be newer than the reader's clock.
#[test]
fn a_turn_from_the_future_is_not_overdue() {
    assert!(!must_queue_for_free_row(queue(0, 0, 0), NOW - 1));
    assert!(!must_queue_for_held_row(queue(0, 0, 0), NOW - 1));
}
