//! The kinds of record. Each has files of its own, so that a flood of one pushes out no other.

use crate::SECOND;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Series {
    /// How its files' names begin.
    pub name: &'static str,
    /// How much of the room is its own. It can use more while others use less.
    pub percent: u64,
}

impl Series {
    pub const SECONDS: Self = Self { name: "timeline_1s", percent: 11 };
    pub const TEN_SECONDS: Self = Self { name: "timeline_10s", percent: 7 };
    pub const MINUTES: Self = Self { name: "timeline_1min", percent: 19 };
    pub const TEN_MINUTES: Self = Self { name: "timeline_10min", percent: 26 };
    pub const LATE_IDS: Self = Self { name: "late_ids", percent: 1 };
    pub const WAITS: Self = Self { name: "waits", percent: 10 };
    pub const INCIDENTS: Self = Self { name: "incidents", percent: 6 };
    pub const STORIES: Self = Self { name: "incident_statements", percent: 2 };
    pub const CAUSES: Self = Self { name: "causes", percent: 5 };
    pub const DEADLOCKS: Self = Self { name: "deadlocks", percent: 2 };
    pub const FAILURES: Self = Self { name: "serialization_failures", percent: 2 };
    pub const RUNS: Self = Self { name: "load_runs", percent: 2 };
    pub const NAMES: Self = Self { name: "names", percent: 2 };
    pub const EXAMPLES: Self = Self { name: "examples", percent: 5 };

    pub const ALL: [Self; 14] = [
        Self::SECONDS,
        Self::TEN_SECONDS,
        Self::MINUTES,
        Self::TEN_MINUTES,
        Self::LATE_IDS,
        Self::WAITS,
        Self::INCIDENTS,
        Self::STORIES,
        Self::CAUSES,
        Self::DEADLOCKS,
        Self::FAILURES,
        Self::RUNS,
        Self::NAMES,
        Self::EXAMPLES,
    ];

    pub fn has_labels(self) -> bool {
        self == Self::NAMES || self == Self::EXAMPLES
    }
}

/// The timeline's series, finest first, each with the time that one of its slices covers.
pub const TIERS: [(Series, i64); 4] = [
    (Series::SECONDS, SECOND),
    (Series::TEN_SECONDS, 10 * SECOND),
    (Series::MINUTES, 60 * SECOND),
    (Series::TEN_MINUTES, 600 * SECOND),
];

/// How long after its second a slice can still be stored.
pub const LATENESS: i64 = 4 * SECOND;
