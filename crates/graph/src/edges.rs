//! The edges of one party, listed on demand.

use crate::{Graph, Modes, PartyId, WaitId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum EdgeKind {
    /// The blocker holds a conflicting mode.
    Holds,
    /// The blocker waits for a conflicting mode, ahead in the queue.
    Ahead,
}

#[derive(Clone, Copy, Debug)]
pub struct Edge {
    pub blocker: PartyId,
    pub kind: EdgeKind,
    pub wait: WaitId,
}

/// A held lock that somebody waits for.
#[derive(Clone, Copy, Debug)]
pub struct Hold {
    /// Those of the held modes that are in the way.
    pub modes: Modes,
    /// The first wait that it blocks.
    pub wait: WaitId,
}

impl Graph {
    /// Everyone that `party` waits for directly, once each.
    pub fn blockers(&self, party: PartyId) -> Vec<Edge> {
        let mut edges = Vec::new();
        for &(_, wait) in of_party(&self.waits, party) {
            let queue = &self.queues[wait.queue];
            let conflicts = self.waiter(wait).conflicts;
            let edge = |kind| move |blocker| Edge { blocker, kind, wait };
            edges.extend(queue.holders_of(conflicts).map(edge(EdgeKind::Holds)));
            edges.extend(queue.askers_of(conflicts, wait.position).map(edge(EdgeKind::Ahead)));
        }
        edges.retain(|edge| edge.blocker != party);
        edges.sort_by_key(|edge| (edge.blocker, edge.kind));
        edges.dedup_by_key(|edge| edge.blocker);
        edges
    }

    /// The waits that conflict with a lock that `party` holds.
    pub fn blocked_by(&self, party: PartyId) -> impl Iterator<Item = WaitId> {
        let holds = of_party(&self.holds, party).iter();
        holds.flat_map(move |&(_, (queue, modes))| self.conflicting(party, queue, modes))
    }

    /// Of the locks that `party` holds, the one with the most waiters behind it.
    pub fn chief_hold(&self, party: PartyId) -> Option<Hold> {
        let weighed = of_party(&self.holds, party).iter().filter_map(|&(_, (queue, held))| {
            let mut hold = None;
            let mut weight = 0;
            for wait in self.conflicting(party, queue, held) {
                let waiter = self.waiter(wait);
                hold.get_or_insert(Hold { modes: 0, wait }).modes |= held & waiter.conflicts;
                weight += 1 + self.node(waiter.party).waiters;
            }
            Some((weight, hold?))
        });
        Some(weighed.max_by_key(|&(weight, _)| weight)?.1)
    }

    /// What `party` holds that is in the way of `wait`.
    pub fn modes_against(&self, party: PartyId, wait: WaitId) -> Modes {
        let first =
            self.holds.partition_point(|&(of, (queue, _))| (of, queue) < (party, wait.queue));
        let here = self.holds[first..]
            .iter()
            .take_while(|&&(of, (queue, _))| (of, queue) == (party, wait.queue));
        here.fold(0, |all, (_, (_, modes))| all | modes) & self.waiter(wait).conflicts
    }

    fn conflicting(
        &self,
        party: PartyId,
        queue: usize,
        held: Modes,
    ) -> impl Iterator<Item = WaitId> {
        (self.queues[queue].waiters.iter().enumerate())
            .filter(move |(_, waiter)| waiter.party != party && waiter.conflicts & held != 0)
            .map(move |(position, _)| WaitId { queue, position })
    }
}

fn of_party<T>(sorted: &[(PartyId, T)], party: PartyId) -> &[(PartyId, T)] {
    let start = sorted.partition_point(|(other, _)| *other < party);
    let end = sorted.partition_point(|(other, _)| *other <= party);
    &sorted[start..end]
}
