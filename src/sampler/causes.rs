//! The causes of waiting, as a picture shows them.

use pglockext_core::tag::{LockMode, LockTag, LockType};
use pglockext_history::causes::{Cause, CauseDescription, Chain, Link, RootKind};
use pglockext_history::records::{Culprit, LockRecord};

use super::picture::Picture;
use crate::graph::{Actor, BlockerKind, Reason, Wait, party};
use crate::pg::clock::{self};
use crate::sql::error::Result;
use crate::store::history::log;

/// Between its statements every session is idle for a moment, in microseconds.
const MOMENT: u64 = 100_000;

/// The causes on record, with a look of our own at those that last: only these have not ended.
pub fn until_now() -> Result<Vec<Cause>> {
    let (mut causes, picture) = (log::causes()?, Picture::take());
    let (now, mut lasting) = (picture.snapshot.taken_at, Vec::new());
    for (group, chain) in chains(&picture).iter().enumerate() {
        let is_same = |it: &Cause| {
            let root = &it.description.culprit.party;
            it.is_stall && !it.has_ended && root.pid.unwrap_or(0) == chain.root.pid
        };
        let known = causes.iter().position(is_same).map(|position| causes.swap_remove(position));
        // Its waiters may have waited for another root before.
        let is_on_subject = |it: &&Cause| {
            let lock = it.description.culprit.lock.as_ref();
            lock.is_some_and(|lock| chain.links.iter().any(|it| it.subject == lock.tag))
        };
        let not_before = causes.iter().filter(is_on_subject).map(|it| it.last_seen).max();
        let describe = |subject| describe(&picture, group, subject);
        lasting.extend(match (known, chain.at_a_glance(now, not_before.unwrap_or(0), describe)) {
            (Some(known), Some(seen)) => Some(known.brought_up_to(seen)),
            (known, seen) => known.or(seen),
        });
    }
    causes.iter_mut().for_each(|cause| cause.has_ended = true);
    Ok([causes, lasting].concat())
}

fn is_for_row(wait: &Wait) -> bool {
    matches!(wait.reason, Reason::Row | Reason::RowQueue)
}

/// Rows have no lasting address, and transactions come and go.
fn subject(wait: &Wait) -> LockTag {
    match (wait.relation_key(), wait.tag.lock_type()) {
        (Some((dbid, relid)), _) if is_for_row(wait) => LockTag::tuple(dbid, relid, 0, 0),
        (_, Some(LockType::Transaction | LockType::VirtualXid | LockType::SpecToken)) => {
            let (field1, field2) = wait.relation_key().unwrap_or_default();
            LockTag { field1, field2, ..wait.tag }
        }
        _ => wait.tag,
    }
}

/// One for each root, in order.
pub fn chains(picture: &Picture) -> Vec<Chain> {
    let chain = |&root| Chain { root: picture.member(root), incident_id: None, links: Vec::new() };
    let mut chains: Vec<_> = picture.roots.iter().map(chain).collect();
    for waiter in &picture.waiters {
        if let (Some(own), Some(gate)) =
            (picture.wait_of(waiter.party), picture.wait_of(waiter.gate))
        {
            chains[waiter.group].links.push(Link {
                since: waiter.since,
                is_direct: waiter.party == waiter.gate,
                subject: subject(&gate),
                row_of: own.relation_key().filter(|_| is_for_row(&own)),
            });
        }
    }
    chains
}

pub fn describe(picture: &Picture, group: usize, wanted: LockTag) -> Option<CauseDescription> {
    let (root, graph) = (*picture.roots.get(group)?, &picture.snapshot.graph);
    let gates = picture.waiters.iter().filter(|it| it.group == group && it.party == it.gate);
    let mut waits = gates.filter_map(|it| Some((it.party, picture.wait_of(it.party)?)));
    let (gate, wait) = waits.find(|(_, wait)| subject(wait) == wanted)?;
    let held = LockMode::in_mask(graph.modes_against(root, graph.node(gate).wait?)).next_back();
    let lock = LockRecord { mode: held.unwrap_or(wait.mode), ..party::awaited(&wait) };
    let culprit = Culprit {
        lock: Some(lock),
        party: picture.describe(root, gate)?,
        queued: picture.queued(root),
    };
    let root_kind = root_kind(&picture.actors.read(picture.snapshot.process(root)));
    let waiter = party::waiter(&picture.actors.read(wait.process));
    let description = CauseDescription { culprit, root_kind, waiter: (waiter.role, waiter.query) };
    picture.still_waits(gate).then_some(description)
}

fn root_kind(root: &Actor) -> RootKind {
    let since = root.activity.as_ref().and_then(|activity| activity.state_change);
    let has_stayed = since.is_none_or(|since| clock::elapsed(since, clock::now()) >= MOMENT);
    match BlockerKind::of(root) {
        BlockerKind::IdleInTransaction if has_stayed => RootKind::IdleInTransaction,
        BlockerKind::Idle if has_stayed => RootKind::Idle,
        BlockerKind::Autovacuum => RootKind::Autovacuum,
        BlockerKind::WraparoundAutovacuum => RootKind::WraparoundAutovacuum,
        BlockerKind::PreparedTransaction | BlockerKind::Recovery => RootKind::NoSession,
        _ => RootKind::Working,
    }
}
