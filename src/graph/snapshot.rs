//! The wait queues at one moment, analysed.

use std::collections::BTreeSet;
use std::time::Duration;

use pglockext_core::tag::{LockMode, LockTag};
use pglockext_graph::{Edge, EdgeKind, Graph, GraphParty, Holder, PartyId, Queue, WaitId, Waiter};

use super::hooked::{self, LockQuery};
use super::wait::Wait;
use crate::pg::clock::{self, Timestamp};
use crate::pg::wait_queues::{self, Process, WaitQueues};
use crate::pg::{activity, process, safe_snapshot};
use crate::store::row_queues::{self, QueuedForRow};

/// Each copy holds the lock partitions, and with many busy row queues some turn always moves.
const MAX_COPIES: usize = 3;

/// An awaited object.
#[derive(Clone, Copy, Debug)]
struct Target {
    tag: LockTag,
    /// Where its waiters start among [`Snapshot::waiters`].
    first_waiter: usize,
    is_turn: bool,
}

#[derive(Debug, Default)]
pub struct Snapshot {
    /// The queues were copied between these two times.
    pub begun_at: Timestamp,
    pub taken_at: Timestamp,
    pub graph: Graph,
    /// How long the lock partitions were held for it.
    pub held_for: Duration,
    /// By [`PartyId`].
    processes: Vec<Process>,
    targets: Vec<Target>,
    waiters: Vec<wait_queues::ProcWaiter>,
}

impl Snapshot {
    /// Takes no lock of the lock manager while nobody waits in it.
    pub fn take() -> Self {
        let begun_at = clock::now();
        let (copy, turns) = copy_with_turns();
        let times = || Self { begun_at, taken_at: clock::now(), ..Self::default() };
        let snapshot = times().analyse(&copy, &turns, |_| true);
        // A parallel apply worker idles by waiting for its leader, so that the server can find a
        // deadlock between them. Short of that, the wait holds nothing up.
        let is_idle = |waiter: &wait_queues::ProcWaiter, tag: LockTag| {
            let party = || snapshot.processes.iter().position(|&it| it == waiter.leader);
            tag.is_idle_wait(waiter.mode)
                && party().is_some_and(|it| !snapshot.graph.node(it).in_cycle)
        };
        let is_real = |lock: &wait_queues::AwaitedLock| {
            !copy.waiters[lock.waiters.clone()].iter().all(|waiter| is_idle(waiter, lock.tag))
        };
        if copy.locks.iter().all(is_real) {
            snapshot
        } else {
            times().analyse(&copy, &turns, is_real)
        }
    }

    fn analyse(
        self,
        copy: &WaitQueues,
        turns: &[QueuedForRow],
        keeps: impl Fn(&wait_queues::AwaitedLock) -> bool,
    ) -> Self {
        let snapshot = Self { held_for: copy.held_for, ..self };
        let mut builder = Builder { snapshot, ..Builder::default() };
        for lock in copy.locks.iter().filter(|lock| keeps(lock)) {
            let holders = &copy.holders[lock.holders.clone()];
            builder.add(lock.tag, false, holders, &copy.waiters[lock.waiters.clone()]);
        }
        for turn in turns {
            builder.add_turn(turn);
        }
        for (process, since) in safe_snapshot::waiters() {
            builder.add_deferred(process, since);
        }
        builder.finish()
    }

    /// The backend or prepared transaction; for a parallel group, its leader.
    pub fn process(&self, party: PartyId) -> Process {
        self.processes[party]
    }

    /// What the party waits for, and why.
    pub fn wait_of(&self, party: PartyId) -> Option<Wait> {
        Some(self.wait(self.graph.node(party).wait?))
    }

    pub fn wait(&self, id: WaitId) -> Wait {
        let target = self.targets[id.queue];
        let waiter = &self.waiters[target.first_waiter + id.position];
        if target.is_turn {
            return Wait::in_row_queue(target.tag, waiter);
        }
        let blocker = self.graph.node(self.graph.waiter(id).party).parent;
        Wait::in_lock_manager(target.tag, waiter, blocker.map(|party| self.process(party)))
    }

    /// The object and mode of a wait, which is cheaper to learn than [`Self::wait`].
    pub fn request(&self, id: WaitId) -> (LockTag, LockMode) {
        let target = self.targets[id.queue];
        (target.tag, self.waiters[target.first_waiter + id.position].mode)
    }

    /// The statement by which `blocker` is in the way of `waiter`, which waits for it directly.
    pub fn lock_query(&self, blocker: PartyId, waiter: PartyId) -> Option<LockQuery> {
        let wait = self.graph.node(waiter).wait?;
        match LockMode::in_mask(self.graph.modes_against(blocker, wait)).next_back() {
            Some(mode) => hooked::lock_query(self.process(blocker), mode, &self.wait(wait)),
            None => hooked::waiting_query(self.process(blocker)),
        }
    }

    /// As `wait_edges.kind`.
    pub fn edge_kind(&self, edge: &Edge) -> &'static str {
        let holds = edge.kind == EdgeKind::Holds && !self.targets[edge.wait.queue].is_turn;
        if holds { "holds" } else { "ahead" }
    }

    /// Microseconds from `start` to this snapshot.
    pub fn age(&self, start: Timestamp) -> u64 {
        clock::elapsed(start, self.taken_at)
    }
}

/// The row queues move without the lock partitions. If a turn moved on during the copy, its old owner
/// could show as a waiter under one root, and its sleepers under another.
fn copy_with_turns() -> (WaitQueues, Vec<QueuedForRow>) {
    let owners = |turns: &[QueuedForRow]| turns.iter().map(|it| it.ahead).collect::<BTreeSet<_>>();
    let mut before: Vec<_> = row_queues::queued().collect();
    let mut tries = 1;
    loop {
        let (copy, after) = (WaitQueues::copy(), row_queues::queued().collect::<Vec<_>>());
        if tries == MAX_COPIES || copy.locks.is_empty() || owners(&before) == owners(&after) {
            return (copy, after);
        }
        (before, tries) = (after, tries + 1);
    }
}

#[derive(Default)]
struct Builder {
    snapshot: Snapshot,
    queues: Vec<Queue>,
    /// By `PGPROC` number.
    parties: Vec<Option<PartyId>>,
}

impl Builder {
    fn add(
        &mut self,
        tag: LockTag,
        is_turn: bool,
        holders: &[wait_queues::ProcHolder],
        waiters: &[wait_queues::ProcWaiter],
    ) {
        let first_waiter = self.snapshot.waiters.len();
        self.snapshot.targets.push(Target { tag, first_waiter, is_turn });
        let mut queue = Queue::default();
        for holder in holders {
            queue.holders.push(Holder { party: self.party(holder.leader), modes: holder.modes });
        }
        for waiter in waiters {
            let since = if waiter.since == 0 { self.snapshot.taken_at } else { waiter.since };
            let (mode, conflicts) = (waiter.mode.bit(), waiter.mode.conflicts());
            queue.waiters.push(Waiter { party: self.party(waiter.leader), mode, conflicts, since });
            self.snapshot.waiters.push(wait_queues::ProcWaiter { since, ..*waiter });
        }
        self.queues.push(queue);
    }

    /// Models a turn as a lock that the backend ahead holds.
    fn add_turn(&mut self, &QueuedForRow { waiter, ahead, row, since }: &QueuedForRow) {
        let mode = LockMode::Exclusive;
        if let (Some(process), Some(ahead)) =
            (wait_queues::occupant(waiter), wait_queues::occupant(ahead))
        {
            let holder = wait_queues::ProcHolder { leader: ahead, modes: mode.bit(), address: 0 };
            let waiter =
                wait_queues::ProcWaiter { process, leader: process, mode, since, clue: None };
            self.add(row, true, &[holder], &[waiter]);
        }
    }

    /// Models a safe snapshot as a lock that each serializable writer holds.
    fn add_deferred(&mut self, process: Process, since: Timestamp) {
        let modes = LockMode::Exclusive.bit();
        let holder = |leader| wait_queues::ProcHolder { leader, modes, address: 0 };
        let holders: Vec<_> =
            safe_snapshot::blockers(process.pid).into_iter().map(holder).collect();
        let mode = LockMode::Share;
        let waiter = wait_queues::ProcWaiter { process, leader: process, mode, since, clue: None };
        self.add(LockTag::SAFE_SNAPSHOT, false, &holders, &[waiter]);
    }

    fn party(&mut self, process: Process) -> PartyId {
        if self.parties.len() <= process.proc {
            self.parties.resize(process.proc + 1, None);
        }
        *self.parties[process.proc].get_or_insert_with(|| {
            self.snapshot.processes.push(process);
            self.snapshot.processes.len() - 1
        })
    }

    fn finish(mut self) -> Snapshot {
        let party = |&Process { proc, pid }: &Process| GraphParty {
            // A prepared transaction counts as the oldest: it never ends by itself.
            since: activity::busy_since(proc, pid).unwrap_or(i64::MIN),
            // Those numbered after the backends are auxiliary processes.
            cancellable: proc < process::max_backends(),
        };
        let parties = self.snapshot.processes.iter().map(party).collect();
        self.snapshot.graph = Graph::new(parties, self.queues);
        self.snapshot
    }
}
