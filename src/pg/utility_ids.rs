//! The query ids of cached utility statements. pg_stat_statements zeroes the id in the plan itself,
//! so from its second run on, a prepared one reaches us without.

use super::local::locals;

const REMEMBERED: usize = 1021;

locals! {
    static IDS: [(usize, i64); REMEMBERED] = (0, 0);
}

/// The id that the plan at `address` has, or had when it last ran.
pub fn recall(address: usize, queryid: i64) -> i64 {
    let place = &IDS[address % REMEMBERED];
    if queryid != 0 {
        place.set((address, queryid));
    }
    match place.get() {
        (known, queryid) if known == address => queryid,
        _ => 0,
    }
}
