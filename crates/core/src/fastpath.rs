//! The arithmetic of fast-path slots.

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
pub const fn group_of(relid: u32, groups: u32) -> u32 {
    relid.wrapping_mul(GROUP_MULTIPLIER) & groups.wrapping_sub(1)
}

/// One bit for each slot that is in use in a word of `fpLockBits`.
#[inline]
pub const fn occupied_slots(lock_bits: u64) -> u64 {
    (lock_bits | lock_bits >> 1 | lock_bits >> 2) & SLOT_LOW_BITS
}

/// A copy of the server's private count of the slots in use in one group.
///
/// The server tries the fast path only while that count is below 16. It raises the count on a grant
/// and recounts on a release, so the count stays high after a strong locker has emptied slots.
#[derive(Clone, Copy, Debug, Default)]
pub struct UseCount {
    bits_at_recount: u64,
    slots_since: u32,
}

impl UseCount {
    pub const ZERO: Self = Self { bits_at_recount: 0, slots_since: 0 };

    /// Notes a fast-path grant, given the group's lock bits before and after it.
    #[inline]
    pub fn granted(&mut self, before: u64, after: u64) {
        // Nothing new shows if a strong locker moved the lock at once; it took a slot all the same.
        let added = after & !before;
        let shares_slot = occupied_slots(added) & occupied_slots(before) != 0;
        self.slots_since = self.slots_since.wrapping_add(u32::from(!shares_slot));
    }

    #[inline]
    pub fn recount(&mut self, bits: u64) {
        *self = Self { bits_at_recount: bits, slots_since: 0 };
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        let recounted = occupied_slots(self.bits_at_recount).count_ones();
        recounted.saturating_add(self.slots_since) >= SLOTS_PER_GROUP as u32
    }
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

    fn filled(slots: usize) -> (UseCount, u64) {
        let (mut count, mut bits) = (UseCount::ZERO, 0);
        for slot in 0..slots {
            count.granted(bits, bits | 1 << (3 * slot));
            bits |= 1 << (3 * slot);
        }
        (count, bits)
    }

    #[test]
    fn a_second_mode_shares_its_slot() {
        let (mut count, bits) = filled(15);
        count.granted(bits, bits | 0b100);
        assert!(!count.is_full());
    }

    #[test]
    fn moved_locks_count_until_a_release() {
        let (mut count, bits) = filled(15);
        let after_move = bits & !0b111;
        count.granted(after_move, bits);
        assert!(count.is_full());
        count.recount(bits);
        assert!(!count.is_full());
    }
}
