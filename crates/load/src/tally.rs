//! What clients count during the measured period. Times are nanoseconds unless they say otherwise.

use pglockext_core::counters::Counters;
use serde::{Deserialize, Serialize};

use crate::fault::{Consequence, Fault};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RunTally {
    pub transactions: u64,
    pub total_latency: u64,
    pub max_latency: u64,
    pub plan_time: u64,
    pub serialization_failures: u64,
    pub errors: u64,
    /// With the time at which it happened.
    pub first_error: Option<(u64, Fault)>,
    pub page_faults: u64,
    /// `None` if the hook did not count for every client.
    pub locks: Option<Locks>,
    pub wrote: bool,
    /// When the last transaction that was not cut short ended.
    pub ended_at: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Locks {
    pub counters: Counters,
    pub hold_micros: u64,
}

impl RunTally {
    pub fn count_transaction(&mut self, latency: u64) {
        self.transactions += 1;
        self.total_latency += latency;
        self.max_latency = self.max_latency.max(latency);
    }

    pub fn count_failure(&mut self, fault: Fault, at: u64) {
        match fault.consequence() {
            // The lock counters have it.
            Consequence::Deadlock => {}
            Consequence::SerializationFailure => self.serialization_failures += 1,
            Consequence::Error | Consequence::EndsRun => {
                self.errors += 1;
                self.first_error.get_or_insert((at, fault));
            }
        }
    }

    #[must_use]
    pub fn plus(self, other: Self) -> Self {
        let locks = self.locks.zip(other.locks).map(|(mut sum, more)| {
            sum.counters.add(&more.counters);
            Locks { hold_micros: sum.hold_micros + more.hold_micros, ..sum }
        });
        Self {
            transactions: self.transactions + other.transactions,
            total_latency: self.total_latency + other.total_latency,
            max_latency: self.max_latency.max(other.max_latency),
            plan_time: self.plan_time + other.plan_time,
            serialization_failures: self.serialization_failures + other.serialization_failures,
            errors: self.errors + other.errors,
            first_error: self
                .first_error
                .into_iter()
                .chain(other.first_error)
                .min_by_key(|error| error.0),
            page_faults: self.page_faults + other.page_faults,
            locks,
            wrote: self.wrote || other.wrote,
            ended_at: self.ended_at.max(other.ended_at),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_error_is_the_earliest_of_any_client() {
        let (mut early, mut late) = (RunTally::default(), RunTally::default());
        late.count_failure(Fault::new("40001", "conflict", ""), 1);
        late.count_failure(Fault::new("23505", "late", ""), 9);
        early.count_failure(Fault::new("55P03", "early", ""), 5);
        early.count_failure(Fault::new("55P03", "again", ""), 6);
        let sum = late.plus(early);
        assert_eq!((sum.errors, sum.serialization_failures), (3, 1));
        assert_eq!(sum.first_error.unwrap().1.message, "early");
    }

    #[test]
    fn locks_are_unknown_unless_every_client_counted_them() {
        let counted = RunTally { locks: Some(Locks::default()), ..RunTally::default() };
        assert_eq!(counted.plus(RunTally::default()).locks, None);
    }
}
