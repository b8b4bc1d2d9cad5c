//! What an entry has counted lately: its totals, less what they were some time ago.

use pglockext_core::counters::Path;
use pglockext_core::saved::Totals;
use zerocopy::FromZeros;

/// The counters that advice judges by.
#[derive(Clone, Copy, Default, PartialEq, Eq, FromZeros)]
pub struct Counts {
    pub eligible: u64,
    pub ineligible: u64,
    pub missed_group_full: u64,
    pub missed_collision: u64,
    pub executions: u64,
    pub waits: u64,
    pub row_waits: u64,
    pub row_wait_time: u64,
}

impl Counts {
    pub(super) fn of(totals: &Totals) -> Self {
        let ineligible = totals.counters.granted(Path::Ineligible);
        Self {
            eligible: totals.counters.acquired() - ineligible,
            ineligible,
            missed_group_full: totals.counters.granted(Path::GroupFull),
            missed_collision: totals.counters.granted(Path::Collision),
            executions: totals.executions,
            waits: totals.counters.waits,
            row_waits: totals.row_waits,
            row_wait_time: totals.row_wait_time,
        }
    }

    pub(super) fn combine(self, other: Self, op: fn(u64, u64) -> u64) -> Self {
        Self {
            eligible: op(self.eligible, other.eligible),
            ineligible: op(self.ineligible, other.ineligible),
            missed_group_full: op(self.missed_group_full, other.missed_group_full),
            missed_collision: op(self.missed_collision, other.missed_collision),
            executions: op(self.executions, other.executions),
            waits: op(self.waits, other.waits),
            row_waits: op(self.row_waits, other.row_waits),
            row_wait_time: op(self.row_wait_time, other.row_wait_time),
        }
    }
}
