//! Who keeps a run's workers waiting. The runner finds out, and the caller puts it into words.

use std::collections::{HashMap, HashSet};

use pglockext_core::tag::LockTag;
use pglockext_load::run::{Obstacle, RunBlocker};

use super::plan::{MILLISECOND, SECOND};
use crate::lookup::describe::Described;
use crate::lookup::gids::Gids;
use crate::lookup::names::Names;
use crate::pg::clock::monotonic_nanos;
use crate::pg::lock_status::{self, Entry};
use crate::pg::{clock, process, text};

/// How long a worker may wait for one lock while it connects, sets up or cleans up. The lock may
/// be the caller's, which waits for the run, and no deadlock detector sees that.
pub const LOCK_PATIENCE: u64 = 10 * SECOND;

/// Copies the lock table now and then.
#[derive(Default)]
pub struct Lookout {
    next_look: u64,
    pub latest: Option<Obstacle>,
    /// Whether the latest has lasted for [`LOCK_PATIENCE`].
    pub is_stuck: bool,
}

impl Lookout {
    pub fn look(&mut self, pids: impl Iterator<Item = i32>) {
        let start = monotonic_nanos();
        if start < self.next_look {
            return;
        }
        let found = find(&pids.collect());
        self.is_stuck = found.is_some_and(|(_, waited)| waited >= LOCK_PATIENCE);
        self.latest = found.map(|(obstacle, _)| obstacle).or(self.latest);
        // With many locks a copy is slow, and holds up everyone.
        self.next_look = start + (100 * (monotonic_nanos() - start)).max(100 * MILLISECOND);
    }

    /// A wait that is over within this time is not worth a word.
    pub fn lasting(&self) -> Option<Obstacle> {
        self.latest.filter(|obstacle| obstacle.is_lasting)
    }
}

/// With the nanoseconds waited. Workers queue behind each other, so an outsider comes first.
fn find(ours: &HashSet<i32>) -> Option<(Obstacle, u64)> {
    let entries = lock_status::entries();
    let is_ours = |entry: &Entry| entry.owner.pid.is_some_and(|pid| ours.contains(&pid));
    let mut longest: HashMap<LockTag, &Entry> = HashMap::new();
    for waiter in entries.iter().filter(|entry| is_ours(entry) && entry.wait_start.is_some()) {
        let first = longest.entry(waiter.tag).or_insert(waiter);
        if waiter.wait_start < first.wait_start {
            *first = waiter;
        }
    }
    let conflicts = entries.iter().filter_map(|other| {
        let waiter = longest.get(&other.tag).filter(|waiter| waiter.owner != other.owner)?;
        let mode = waiter.awaited?;
        let (_, holds) = other.modes().find(|(theirs, _)| theirs.conflicts_with(mode))?;
        Some((waiter, mode, other, holds))
    });
    let (waiter, mode, other, _) = conflicts
        .min_by_key(|&(waiter, _, other, holds)| (is_ours(other), !holds, waiter.wait_start))?;
    let blocker = match other.owner.pid {
        Some(_) if is_ours(other) => RunBlocker::Worker,
        Some(pid) => RunBlocker::Process(pid),
        None => RunBlocker::Prepared(other.owner.proc.and_then(process::prepared_xid)?),
    };
    let waited = (clock::now() - waiter.wait_start?).max(0) as u64 * 1000;
    Some((Obstacle { tag: waiter.tag, mode, blocker, is_lasting: waited >= SECOND }, waited))
}

/// A sentence for a message's detail.
pub fn describe(obstacle: &Obstacle) -> String {
    let wanted = Described::new(&obstacle.tag, obstacle.mode, None, &Names::for_current_user());
    let (mode, object) = (wanted.mode, wanted.object);
    format!("A worker waited for {mode} on {object}, behind {}.", who(obstacle.blocker))
}

pub fn who(blocker: RunBlocker) -> String {
    match blocker {
        RunBlocker::Worker => "another worker of the run".into(),
        RunBlocker::Process(pid) if pid == process::pid() => {
            format!("this session (process {pid})")
        }
        RunBlocker::Process(pid) => format!("process {pid}"),
        RunBlocker::Prepared(xid) => match Gids::read().of_xid(xid) {
            Some(gid) => format!("prepared transaction {}", text::quote_literal(&gid)),
            None => format!("the prepared transaction with ID {xid}"),
        },
    }
}
