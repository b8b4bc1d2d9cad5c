//! Follows each wait: leaves a note for a hooked backend, and records the wait of any other process.

use pglockext_core::counters::Outcome;
use pglockext_history::pile_ups::Sample;
use pglockext_history::records::{Blame, Party, WaitRecord};
use pglockext_history::tenure::Tenure;
use rustc_hash::FxHashMap;

use crate::graph::party;
use crate::pg::activity::ProcessKind;
use crate::pg::clock::{self, Timestamp};
use crate::pg::safe_snapshot;
use crate::pg::sleepers::Sleeper;
use crate::pg::wait_queues::Process;
use crate::sampler::picture::{Picture, SampledWaiter};
use crate::store::history::notes::{self, PileUpRef};
use crate::store::history::{log, settings};
use crate::store::published;

#[derive(Default)]
struct Watch {
    pid: i32,
    since: Timestamp,
    last_seen: Timestamp,
    /// Of its blocker and root together.
    tenure: Tenure<(Process, Process)>,
    is_described: bool,
    /// Whether the description was read while the blocker was still in the way.
    is_sure: bool,
    pile_up: PileUpRef,
    unhooked: Option<Box<Unhooked>>,
}

/// What a hooked backend would have recorded for itself.
struct Unhooked {
    waiter: Party,
    outcome: Option<Outcome>,
    blame: Option<Blame>,
}

/// By the `PGPROC` number of the process that sleeps.
#[derive(Default)]
pub struct Waits(FxHashMap<usize, Watch>);

impl Waits {
    /// `pile_ups` has one for each root.
    pub fn observe(
        &mut self,
        sample: &Sample,
        picture: &Picture,
        pile_ups: &[PileUpRef],
        sleepers: &[Sleeper],
    ) {
        let mut earlier = std::mem::take(&mut self.0);
        self.0.reserve(picture.waiters.len());
        for (waiter, process, since) in picture.sleeps(sleepers) {
            let Some(&pile_up) = pile_ups.get(waiter.group) else { continue };
            let is_same = |it: &Watch| (it.pid, it.since) == (process.pid, since);
            let known = earlier.get(&process.proc).is_some_and(is_same);
            let watch = known.then(|| earlier.remove(&process.proc)).flatten();
            let mut watch = watch.unwrap_or_else(|| Watch::new(process, since, picture));
            watch.follow(process.proc, sample, picture, waiter, pile_up);
            self.0.insert(process.proc, watch);
        }
        earlier.into_values().for_each(|watch| watch.finish(sample));
    }
}

impl Watch {
    fn new(process: Process, since: Timestamp, picture: &Picture) -> Self {
        // The hook sees no lock request in this wait, which comes before the statement is parsed.
        let is_deferred = safe_snapshot::waits_since(process).is_some();
        let unhooked =
            (is_deferred || !published::is_hooked(process.proc, process.pid)).then(|| {
                let actor = picture.actors.read(process);
                // Recovery never gives up. How another's wait ends cannot be seen from outside.
                let recovers =
                    actor.activity.as_ref().is_some_and(|it| it.kind == ProcessKind::Startup);
                let outcome = recovers.then_some(Outcome::Granted);
                let waiter =
                    if is_deferred { party::blocker(&actor, None) } else { party::waiter(&actor) };
                Box::new(Unhooked { waiter, outcome, blame: None })
            });
        Self { pid: process.pid, since, unhooked, ..Self::default() }
    }

    fn follow(
        &mut self,
        proc: usize,
        sample: &Sample,
        picture: &Picture,
        waiter: &SampledWaiter,
        pile_up: PileUpRef,
    ) {
        let process = |party| picture.snapshot.process(party);
        let is_due = self.tenure.extend((process(waiter.blocker), process(waiter.root)), 1);
        let blame = (is_due || !self.is_sure).then(|| picture.blame(waiter)).flatten();
        let blame = blame.filter(|&(_, is_sure)| is_sure || !self.is_described);
        if let Some((_, is_sure)) = blame {
            (self.is_described, self.is_sure) = (true, is_sure);
        }
        let blame = blame.map(|(blame, _)| blame);
        match &mut self.unhooked {
            Some(unhooked) => unhooked.blame = blame.or(unhooked.blame.take()),
            None if self.is_described => {
                notes::write(proc, sample.at.max(self.since), pile_up, blame.as_ref());
            }
            None => {}
        }
        (self.pile_up, self.last_seen) = (pile_up, sample.at);
    }

    fn finish(self, sample: &Sample) {
        let Some(Unhooked { waiter, outcome, blame: Some(blame) }) = self.unhooked.map(|it| *it)
        else {
            return;
        };
        // It ended some time between two looks.
        let unseen = clock::elapsed(self.last_seen, sample.at).min(settings::sample_interval());
        let duration = clock::elapsed(self.since, self.last_seen) + unseen / 2;
        if duration >= sample.min_wait && self.since != 0 {
            log::add_wait(&WaitRecord {
                incident_id: self.pile_up.incident_id(duration),
                started_at: self.since,
                duration,
                outcome,
                lock: blame.awaited,
                waiter,
                blocker: Some(blame.blocker),
                root: blame.root,
            });
        }
    }
}
