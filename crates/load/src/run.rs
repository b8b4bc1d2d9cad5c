//! The record of a run, which is kept in a fixed number of bytes.
//!
//! It is stored on disk too, so a new field goes last and has `#[serde(default)]`.

use pglockext_core::Oid;
use pglockext_core::tag::{LockMode, LockTag};
use serde::{Deserialize, Serialize};

use crate::fault::Fault;
use crate::tally::RunTally;

pub const RECORD_SIZE: usize = 1536;
pub const PARAMS_LIMIT: usize = 320;
/// The most bytes of the server's settings.
pub const SETTINGS_LIMIT: usize = 380;
/// How many of the commonest wait events are kept.
pub const WAIT_EVENTS: usize = 8;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum RunState {
    #[default]
    Queued,
    Running,
    Done,
    Canceled,
    Failed,
}

impl RunState {
    pub const fn name(self) -> &'static str {
        match self {
            Self::Queued => "queued",
            Self::Running => "running",
            Self::Done => "done",
            Self::Canceled => "canceled",
            Self::Failed => "failed",
        }
    }

    pub const fn is_over(self) -> bool {
        !matches!(self, Self::Queued | Self::Running)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub id: u64,
    pub state: RunState,
    pub scenario: String,
    /// JSON.
    pub params: String,
    pub role: Oid,
    pub clients: u32,
    /// As asked for, in nanoseconds.
    pub duration: u64,
    /// The shared memory with its plan, until it is over.
    pub area: u32,
    pub cancel_requested: bool,
    /// From the start of the measured period on.
    pub progress: Option<Progress>,
    pub results: Option<Results>,
    /// Why it failed. The tally then has no `first_error`, for which there is no room.
    pub failure: Option<Fault>,
    /// What held up a run that got nothing done.
    pub obstacle: Option<Obstacle>,
    pub clean_up: CleanUp,
    /// JSON; empty until it starts.
    pub server_settings: String,
}

/// A lock for which a worker waited.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Obstacle {
    pub tag: LockTag,
    pub mode: LockMode,
    pub blocker: RunBlocker,
    /// Whether it had waited for a second.
    pub is_lasting: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum RunBlocker {
    /// Of the same run.
    Worker,
    Process(i32),
    /// By its XID.
    Prepared(u32),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CleanUp {
    pub has_begun: bool,
    /// How many prepared transactions it found.
    pub prepared: u32,
    pub obstacle: Option<Obstacle>,
    pub is_incomplete: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    /// The server's timestamp.
    pub started_at: i64,
    /// Nanoseconds.
    pub elapsed: u64,
    pub transactions: u64,
}

impl Progress {
    pub fn tps(&self) -> Option<f64> {
        (self.elapsed > 0).then(|| self.transactions as f64 * 1e9 / self.elapsed as f64)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Results {
    pub tally: RunTally,
    pub latency_p50: u64,
    pub latency_p99: u64,
    /// The server's codes for events, 0 for none, each with its share of the samples.
    pub wait_events: Vec<(u32, f32)>,
    pub horizon_held: bool,
}

impl Run {
    pub fn fail(&mut self, fault: Fault) {
        self.state = RunState::Failed;
        self.failure = Some(fault);
        if let Some(results) = &mut self.results {
            results.tally.first_error = None;
        }
    }

    pub fn first_error(&self) -> Option<&Fault> {
        self.failure
            .as_ref()
            .or_else(|| Some(&self.results.as_ref()?.tally.first_error.as_ref()?.1))
    }

    pub fn encode(&self) -> Option<[u8; RECORD_SIZE]> {
        let mut record = [0; RECORD_SIZE];
        postcard::to_slice(self, &mut record).ok()?;
        Some(record)
    }

    pub fn decode(record: &[u8; RECORD_SIZE]) -> Option<Self> {
        postcard::from_bytes(record).ok()
    }
}

#[cfg(test)]
mod tests {
    use pglockext_core::counters::Counters;
    use pglockext_lockfree::mailbox::Mailbox;
    use zerocopy::FromZeros;

    use super::*;
    use crate::tally::Locks;

    const MAX: u64 = u64::MAX;

    fn largest_fault() -> Fault {
        Fault::new("42601", &"x".repeat(5000), &"y".repeat(5000))
    }

    fn largest_tally() -> RunTally {
        let counters = Counters {
            grants: [MAX; 5],
            failures: [MAX; 4],
            waits: MAX,
            total_wait: MAX,
            max_wait: MAX,
        };
        RunTally {
            transactions: MAX,
            total_latency: MAX,
            max_latency: MAX,
            plan_time: MAX,
            serialization_failures: MAX,
            errors: MAX,
            first_error: Some((MAX, largest_fault())),
            page_faults: MAX,
            locks: Some(Locks { counters, hold_micros: MAX }),
            wrote: true,
            ended_at: MAX,
        }
    }

    #[test]
    fn the_largest_run_fits_its_record() {
        let obstacle = Some(Obstacle {
            tag: LockTag { field4: u16::MAX, ..LockTag::tuple(u32::MAX, u32::MAX, u32::MAX, 0) },
            mode: LockMode::AccessExclusive,
            blocker: RunBlocker::Prepared(u32::MAX),
            is_lasting: true,
        });
        let mut run = Run {
            obstacle,
            clean_up: CleanUp { prepared: u32::MAX, obstacle, ..CleanUp::default() },
            id: MAX,
            scenario: "strong_locks".into(),
            params: "p".repeat(PARAMS_LIMIT),
            server_settings: "s".repeat(SETTINGS_LIMIT),
            role: Oid::MAX,
            clients: 10_000,
            duration: MAX,
            area: u32::MAX,
            progress: Some(Progress { started_at: i64::MAX, elapsed: MAX, transactions: MAX }),
            results: Some(Results {
                tally: largest_tally(),
                latency_p50: MAX,
                latency_p99: MAX,
                wait_events: vec![(u32::MAX, 0.1); WAIT_EVENTS],
                horizon_held: true,
            }),
            ..Run::default()
        };
        assert_eq!(Run::decode(&run.encode().unwrap()).unwrap(), run);
        run.fail(largest_fault());
        assert_eq!(Run::decode(&run.encode().unwrap()).unwrap(), run);
    }

    #[test]
    fn the_largest_report_fits_a_mailbox() {
        let (mailbox, report) = (Mailbox::new_zeroed(), (largest_tally(), Some(largest_fault())));
        assert_eq!(mailbox.get::<(RunTally, Option<Fault>)>(), None);
        mailbox.put(&report);
        assert_eq!(mailbox.get(), Some(report));
    }
}
