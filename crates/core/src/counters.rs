//! What is counted about lock requests. Times are microseconds.

use serde::{Deserialize, Serialize};

/// How a granted request was served.
#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Path {
    Fastpath,
    GroupFull,
    StrongLock,
    Collision,
    Ineligible,
}

impl Path {
    pub const ALL: [Self; 5] =
        [Self::Fastpath, Self::GroupFull, Self::StrongLock, Self::Collision, Self::Ineligible];

    pub const fn name(self) -> &'static str {
        match self {
            Self::Fastpath => "fastpath",
            Self::GroupFull => "group_full",
            Self::StrongLock => "strong_lock",
            Self::Collision => "collision",
            Self::Ineligible => "ineligible",
        }
    }
}

/// Why a request ended without its lock.
#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    Nowait,
    Timeout,
    Canceled,
    Deadlock,
}

/// How a wait ended.
#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Outcome {
    Granted,
    LockTimeout,
    StatementTimeout,
    TransactionTimeout,
    Canceled,
    Terminated,
    Deadlock,
    Error,
}

impl Outcome {
    pub const ALL: [Self; 8] = [
        Self::Granted,
        Self::LockTimeout,
        Self::StatementTimeout,
        Self::TransactionTimeout,
        Self::Canceled,
        Self::Terminated,
        Self::Deadlock,
        Self::Error,
    ];

    pub const fn name(self) -> &'static str {
        match self {
            Self::Granted => "granted",
            Self::LockTimeout => "lock_timeout",
            Self::StatementTimeout => "statement_timeout",
            Self::TransactionTimeout => "transaction_timeout",
            Self::Canceled => "canceled",
            Self::Terminated => "terminated",
            Self::Deadlock => "deadlock",
            Self::Error => "error",
        }
    }

    /// The counter that a wait with this outcome raises.
    pub const fn failure(self) -> Option<Failure> {
        match self {
            Self::Granted => None,
            Self::LockTimeout | Self::StatementTimeout | Self::TransactionTimeout => {
                Some(Failure::Timeout)
            }
            Self::Canceled | Self::Terminated | Self::Error => Some(Failure::Canceled),
            Self::Deadlock => Some(Failure::Deadlock),
        }
    }
}

/// The upper bounds of the wait histogram's buckets. The last bucket has none.
pub const WAIT_BOUNDS: [u64; 7] = [100, 1_000, 10_000, 100_000, 1_000_000, 10_000_000, 100_000_000];
pub const WAIT_BUCKETS: usize = WAIT_BOUNDS.len() + 1;

pub fn wait_bucket(micros: u64) -> usize {
    WAIT_BOUNDS.partition_point(|&bound| bound <= micros)
}

/// Microseconds as the milliseconds that SQL shows.
pub fn millis(micros: u64) -> f64 {
    micros as f64 / 1000.0
}

/// What became of one request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub path: Option<Path>,
    pub failure: Option<Failure>,
    pub wait: Option<u64>,
}

impl Tally {
    pub const NOTHING: Self = Self { path: None, failure: None, wait: None };

    pub fn counters(&self) -> Counters {
        let wait = self.wait.unwrap_or(0);
        Counters {
            grants: std::array::from_fn(|i| self.path.is_some_and(|it| it as usize == i).into()),
            failures: std::array::from_fn(|i| {
                self.failure.is_some_and(|it| it as usize == i).into()
            }),
            waits: self.wait.is_some().into(),
            total_wait: wait,
            max_wait: wait,
        }
    }
}

/// The counters that every statistics view has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counters {
    /// Grants, by [`Path`].
    pub grants: [u64; 5],
    /// Requests that ended without the lock, by [`Failure`].
    pub failures: [u64; 4],
    pub waits: u64,
    pub total_wait: u64,
    pub max_wait: u64,
}

impl Counters {
    pub const ZERO: Self =
        Self { grants: [0; 5], failures: [0; 4], waits: 0, total_wait: 0, max_wait: 0 };

    pub fn granted(&self, path: Path) -> u64 {
        self.grants[path as usize]
    }

    pub fn failed(&self, failure: Failure) -> u64 {
        self.failures[failure as usize]
    }

    pub fn acquired(&self) -> u64 {
        self.grants.iter().sum()
    }

    /// Eligible locks that did not get the fast path.
    pub fn missed(&self) -> u64 {
        self.acquired() - self.granted(Path::Fastpath) - self.granted(Path::Ineligible)
    }

    /// Whether any request slept or failed.
    pub fn met_conflict(&self) -> bool {
        self.waits != 0 || self.failures != [0; 4]
    }

    pub fn is_zero(&self) -> bool {
        *self == Self::ZERO
    }

    /// Orders rows so that the greatest is the worst.
    pub fn severity(&self) -> (u64, u64, u64, u64) {
        (self.total_wait, self.failures.iter().sum(), self.missed(), self.acquired())
    }

    pub fn add(&mut self, other: &Self) {
        *self = self.combine(other, u64::wrapping_add);
        self.max_wait = self.max_wait.max(other.max_wait);
    }

    /// What was counted after `earlier`. A maximum cannot be subtracted, so it stays.
    #[must_use]
    pub fn since(&self, earlier: &Self) -> Self {
        self.combine(earlier, u64::saturating_sub)
    }

    fn combine(&self, other: &Self, op: fn(u64, u64) -> u64) -> Self {
        Self {
            grants: std::array::from_fn(|i| op(self.grants[i], other.grants[i])),
            failures: std::array::from_fn(|i| op(self.failures[i], other.failures[i])),
            waits: op(self.waits, other.waits),
            total_wait: op(self.total_wait, other.total_wait),
            max_wait: self.max_wait,
        }
    }
}

/// [`Counters`] with what is kept for each lock type and mode alone.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LockTotals {
    pub counters: Counters,
    pub total_hold: u64,
    pub max_hold: u64,
    pub wait_histogram: [u64; WAIT_BUCKETS],
}

impl LockTotals {
    pub fn add(&mut self, other: &Self) {
        self.counters.add(&other.counters);
        self.total_hold = self.total_hold.wrapping_add(other.total_hold);
        self.max_hold = self.max_hold.max(other.max_hold);
        for (bucket, more) in self.wait_histogram.iter_mut().zip(other.wait_histogram) {
            *bucket = bucket.wrapping_add(more);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bound_belongs_to_the_bucket_above() {
        assert_eq!([0, 99, 100, 200_000, u64::MAX].map(wait_bucket), [0, 0, 1, 4, 7]);
    }

    #[test]
    fn sums_add_and_maxima_do_not() {
        let first = Counters { grants: [1, 2, 3, 4, 5], waits: 1, max_wait: 9, ..Counters::ZERO };
        let mut both = Counters { grants: [10; 5], waits: 2, max_wait: 7, ..Counters::ZERO };
        both.add(&first);
        assert_eq!((both.acquired(), both.missed(), both.waits, both.max_wait), (65, 39, 3, 9));
        assert_eq!(both.since(&first).grants, [10; 5]);
    }
}
