//! The arithmetic of fast-path slots.

use crate::Oid;

pub const SLOTS_PER_GROUP: usize = 16;
pub const MAX_GROUPS: usize = 1024;
pub const STRONG_COUNTERS: usize = 1024;

const GROUP_MULTIPLIER: u32 = 49157;
/// The lowest of the three mode bits of each slot in a word of `fpLockBits`.
const SLOT_LOW_BITS: u64 = 0o1111_1111_1111_1111;

/// How many groups PostgreSQL 18 gives each backend.
pub fn groups_for(max_locks_per_transaction: u32) -> u32 {
    let wanted = max_locks_per_transaction.div_ceil(SLOTS_PER_GROUP as u32);
    wanted.clamp(1, MAX_GROUPS as u32).next_power_of_two()
}

/// The group of a relation. `groups` is a power of two.
#[inline]
pub const fn group_of(relid: Oid, groups: u32) -> u32 {
    relid.wrapping_mul(GROUP_MULTIPLIER) & groups.wrapping_sub(1)
}

/// One bit for each slot that is in use in a word of `fpLockBits`.
#[inline]
pub const fn occupied_slots(lock_bits: u64) -> u64 {
    (lock_bits | lock_bits >> 1 | lock_bits >> 2) & SLOT_LOW_BITS
}

/// Whether every slot is in use in a word of `fpLockBits`.
#[inline]
pub const fn is_full(lock_bits: u64) -> bool {
    occupied_slots(lock_bits) == SLOT_LOW_BITS
}

/// Whether the server takes a group for full, given how many lock bits it would have if no strong
/// locker had moved a lock out since the backend last released one.
///
/// The server keeps a private count of the slots in use, which it raises on a grant and recounts on
/// a release, so moved locks still count. A relation that was moved in two modes counts twice here.
pub fn counts_as_full(lock_bits: u64, expected_bits: u32) -> bool {
    let moved = expected_bits.saturating_sub(lock_bits.count_ones());
    occupied_slots(lock_bits).count_ones().saturating_add(moved) >= SLOTS_PER_GROUP as u32
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn groups_follow_max_locks_per_transaction() {
        let sizes = [10, 16, 17, 64, 65, 16384, u32::MAX].map(groups_for);
        assert_eq!(sizes, [1, 1, 2, 4, 8, 1024, 1024]);
    }

    #[test]
    fn four_groups_divide_by_remainder() {
        assert!((u32::MAX - 99..=u32::MAX).all(|relid| group_of(relid, 4) == relid % 4));
    }

    const FIFTEEN_SLOTS: u64 = SLOT_LOW_BITS >> 3;

    #[test]
    fn a_second_mode_shares_its_slot() {
        assert!(!is_full(FIFTEEN_SLOTS | 0b100));
        assert!(!counts_as_full(FIFTEEN_SLOTS | 0b100, 16));
        assert!(is_full(FIFTEEN_SLOTS | 0b100 << 45));
    }

    #[test]
    fn moved_locks_count_until_a_release() {
        assert!(counts_as_full(FIFTEEN_SLOTS, 16));
        assert!(!counts_as_full(FIFTEEN_SLOTS, 15));
    }
}
