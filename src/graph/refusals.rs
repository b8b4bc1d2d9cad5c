//! The locks for which requests gave up at once, who holds them, and which holders are stuck.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use pglockext_core::tag::{LockMode, LockTag, LockType};
use pglockext_graph::remedy::Release;

use super::remedy::{Aim, Guard, Remedy, RemedyStep};
use super::{Actor, Actors, BlockerKind, LockQuery, Reason, Wait, hooked};
use crate::lookup::describe::{About, Described};
use crate::lookup::names::Names;
use crate::pg::clock::{self, Timestamp};
use crate::pg::wait_queues::{ProcWaiter, Process};
use crate::pg::{lock_status, process};
use crate::store::holdings;
use crate::store::refusals::{self, RefusalCount, RefusedLock};

const SECOND: u64 = 1_000_000;
const FEWEST_REFUSALS: u64 = 10;
/// A lock is being refused now if it was within this time.
const RECENT: u64 = 30 * SECOND;
/// The least time for which a holder must be idle, while those whom it refuses get nothing else.
const PATIENCE: u64 = 2 * SECOND;
/// Or this many times as long as the table's rows are usually held.
const USUAL_HOLDS: u64 = 4;
/// A holder that has not moved for so long is stuck, whatever the others get.
const MOST_PATIENCE: u64 = 300 * SECOND;

/// A row of `refusals`.
pub struct RefusedKey {
    pub lock: RefusedLock,
    pub counts: RefusalCount,
    pub holder: Option<RefusingHolder>,
    /// It stands for those locks of a group that have no row of their own.
    is_rest: bool,
}

/// Of several, the one that has held the lock longest.
pub struct RefusingHolder {
    pub actor: Actor,
    pub kind: BlockerKind,
    /// In microseconds: since it took an advisory lock, or else since its transaction began.
    pub held_for: Option<u64>,
    /// In microseconds: how long it has been idle, or in its statement.
    pub still_for: Option<u64>,
    pub lock_query: Option<LockQuery>,
    pub is_session_lock: bool,
}

/// Those with a holder come first, then the most refused.
pub fn all() -> Vec<RefusedKey> {
    let (mut all, mut groups) = (with_holders(refusals::locks()), refusals::groups());
    // The ID of a transaction that has ended says nothing.
    all.retain(|it| it.holder.is_some() || !is_for_rows(it.lock.tag));
    for refusal in &all {
        if let Some(group) = groups.get_mut(&refusal.lock.group()) {
            group.count = group.count.saturating_sub(refusal.counts.count);
        }
    }
    let rest = groups.into_iter().filter(|(_, counts)| counts.count > 0);
    all.extend(rest.map(|(lock, counts)| RefusedKey { lock, counts, holder: None, is_rest: true }));
    all.sort_by_key(|it| (it.holder.is_none(), Reverse(it.counts.count)));
    all
}

/// The rows and advisory keys that are being refused now because their holder is stuck, the most
/// refused first. Each has its holder. docs/failures.md states the test.
pub fn stuck() -> Vec<RefusedKey> {
    let (now, locks) = (clock::now(), refusals::locks());
    let is_suspect = |(lock, counts): &(RefusedLock, RefusalCount)| {
        (lock.tag.is(LockType::Transaction) || lock.tag.is(LockType::Advisory))
            && counts.count >= FEWEST_REFUSALS
            && clock::elapsed(counts.last_at, now) < RECENT
    };
    let mut suspects = with_holders(locks.clone().into_iter().filter(is_suspect).collect());
    let held: Vec<_> = suspects.iter().filter(|it| it.holder.is_some()).map(|it| it.lock).collect();
    let usual_hold = |lock: RefusedLock| {
        let is_peer = |other: &RefusedLock| {
            is_for_rows(lock.tag) && other.group() == lock.group() && !held.contains(other)
        };
        let peers = locks.iter().filter(|(other, _)| is_peer(other));
        let mut spans: Vec<_> =
            peers.map(|(_, it)| clock::elapsed(it.first_at, it.last_at)).collect();
        spans.sort_unstable();
        spans.get(spans.len() / 2).copied().unwrap_or(0)
    };
    suspects.retain(|it| it.is_stuck(now, || usual_hold(it.lock)));
    suspects.sort_by_key(|it| Reverse(it.counts.count));
    suspects
}

fn is_for_rows(tag: LockTag) -> bool {
    tag.is(LockType::Transaction) || tag.is(LockType::Tuple)
}

/// Copies the lock table, unless there is nothing to look for.
fn with_holders(locks: BTreeMap<RefusedLock, RefusalCount>) -> Vec<RefusedKey> {
    if locks.is_empty() {
        return Vec::new();
    }
    let mut holds: HashMap<_, Vec<_>> = locks.keys().map(|it| (it.tag, Vec::new())).collect();
    for entry in lock_status::entries() {
        if let (Some(holds), Some(proc)) = (holds.get_mut(&entry.tag), entry.owner.proc) {
            holds.push((Process { proc, pid: entry.owner.pid.unwrap_or(0) }, entry.held));
        }
    }
    let (actors, now) = (Actors::default(), clock::now());
    let complete = |(lock, counts): (RefusedLock, RefusalCount)| {
        let holders = holds[&lock.tag].iter().filter_map(|&(process, modes)| {
            let mode = LockMode::in_mask(modes & lock.mode.conflicts()).next_back()?;
            Some(RefusingHolder::new(actors.read(process), mode, lock, now))
        });
        RefusedKey { lock, counts, holder: holders.max_by_key(|it| it.held_for), is_rest: false }
    };
    locks.into_iter().map(complete).collect()
}

/// The wait that a request for `lock` would have been.
fn as_wait(lock: RefusedLock, process: Process) -> Wait {
    let waiter = ProcWaiter { process, leader: process, mode: lock.mode, since: 0, clue: None };
    let (wait, (dbid, relid)) = (Wait::plain(lock.tag, &waiter), lock.place);
    if is_for_rows(lock.tag) && relid != 0 {
        Wait { reason: Reason::Row, about: Some(About::Relation { dbid, relid }), ..wait }
    } else {
        wait
    }
}

impl RefusingHolder {
    fn new(actor: Actor, mode: LockMode, lock: RefusedLock, now: Timestamp) -> Self {
        let (process, is_key) = (actor.process, lock.tag.is(LockType::Advisory));
        let granted_at = || holdings::of(process.proc)?.find(lock.tag, mode)?.granted_at(now);
        let held_since = (is_key && process.pid != 0).then(granted_at).flatten();
        let still_since = actor.activity.as_ref().map_or(actor.xact_start(), |it| it.state_change);
        let age = |time: Option<Timestamp>| time.map(|time| clock::elapsed(time, now));
        Self {
            kind: BlockerKind::of(&actor),
            held_for: age(held_since.or(actor.xact_start())),
            still_for: age(still_since),
            lock_query: hooked::lock_query(process, mode, &as_wait(lock, process)),
            is_session_lock: is_key
                && hooked::is_session_lock(process, &lock.tag, mode).unwrap_or(true),
            actor,
        }
    }
}

impl RefusedKey {
    fn is_stuck(&self, now: Timestamp, usual_hold: impl FnOnce() -> u64) -> bool {
        use BlockerKind::{Idle, IdleInTransaction, PreparedTransaction, WaitingForClient};
        let Some(RefusingHolder { kind, still_for: Some(still_for), .. }) = self.holder else {
            return false;
        };
        let starved_for = still_for.min(clock::elapsed(self.counts.served_at, now));
        let is_starving =
            matches!(kind, Idle | IdleInTransaction | PreparedTransaction | WaitingForClient)
                && starved_for >= PATIENCE
                && starved_for >= USUAL_HOLDS * usual_hold();
        // Earlier refusals may have been another holder's.
        clock::elapsed(self.counts.last_at, now) < still_for
            && (is_starving || still_for >= MOST_PATIENCE)
    }

    pub fn describe(&self, names: &Names) -> Described {
        let RefusedLock { tag, mode, place: (dbid, relid) } = self.lock;
        let row = self.counts.row.map(|(block, offset)| About::Row { dbid, relid, block, offset });
        let mut lock = Described::new(&tag, mode, row, names);
        (lock.dbid, lock.datname) = (Some(dbid), names.database(dbid));
        lock.relid = (relid != 0).then_some(relid);
        lock.relation_name = lock.relid.and_then(|relid| names.relation(dbid, relid));
        let unnamed = || format!("relation with OID {relid}");
        let table = lock.relation_name.as_deref().map_or_else(unnamed, str::to_owned);
        if relid != 0 && row.is_none() && (self.is_rest || tag.is(LockType::Transaction)) {
            let part = if is_for_rows(tag) { "rows" } else { "other locks" };
            lock.object = format!("{part} of {table}");
        } else if self.is_rest {
            lock.object = format!("other {} locks", lock.locktype);
        }
        lock
    }

    /// Ends the holder's session, if that still holds the lock.
    pub fn remedy(&self) -> Option<Remedy> {
        let holder = self.holder.as_ref().filter(|it| it.actor.pid() != Some(process::pid()))?;
        let wait = as_wait(self.lock, holder.actor.process);
        let guard = if holder.is_session_lock { Guard::Session(wait) } else { Guard::Transaction };
        let step = RemedyStep::new(&holder.actor, Release::ByTermination, guard);
        Remedy::new(Aim::Root, std::iter::once(step))
    }
}
