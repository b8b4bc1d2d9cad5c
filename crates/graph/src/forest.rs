//! Reduces the graph to trees, by giving each waiter one parent.

use std::cmp::Reverse;

use crate::components::Components;
use crate::{GraphParty, PartyId, Queue, WaitId};

/// A party's wait, and the blocker that best explains it.
#[derive(Clone, Copy)]
pub(crate) struct Link {
    pub wait: WaitId,
    pub parent: Option<PartyId>,
}

/// Chooses the oldest conflicting holder or, without one, the first conflicting waiter ahead.
/// In a cycle, a blocker that is in it too comes first, so that parents trace the cycle.
pub(crate) fn links(
    parties: &[GraphParty],
    queues: &[Queue],
    scc: &Components,
) -> Vec<Option<Link>> {
    // A parallel group can have several waits. The one with the greatest rank stands for it.
    let mut best = vec![None; parties.len()];
    for (index, queue) in queues.iter().enumerate() {
        for conflicts in queue.conflict_sets() {
            let mut holders: Vec<_> = queue.holders_of(conflicts).collect();
            holders.sort_by_key(|&holder| (parties[holder].since, holder));
            let mut ahead = Vec::new();
            for (position, waiter) in queue.waiters.iter().enumerate() {
                let party = waiter.party;
                if waiter.conflicts == conflicts {
                    let parent = pick(party, &holders, scc).or_else(|| pick(party, &ahead, scc));
                    let cyclic = parent.map(|parent| scc.together(party, parent));
                    let rank = (cyclic, Reverse(waiter.since));
                    if best[party].is_none_or(|(other, _)| rank > other) {
                        let wait = WaitId { queue: index, position };
                        best[party] = Some((rank, Link { wait, parent }));
                    }
                }
                if waiter.mode & conflicts != 0 {
                    ahead.push(party);
                }
            }
        }
    }
    best.into_iter().map(|choice| Some(choice?.1)).collect()
}

fn pick(party: PartyId, blockers: &[PartyId], scc: &Components) -> Option<PartyId> {
    let others = || blockers.iter().copied().filter(|&other| other != party);
    let in_its_cycle = || others().find(|&other| scc.together(party, other));
    (scc.in_cycle(party).then(in_its_cycle).flatten()).or_else(|| others().next())
}

/// The loops among the parents, each in the order of waiting.
pub(crate) fn loops(parents: &[Option<PartyId>]) -> Vec<Vec<PartyId>> {
    let mut visited = vec![false; parents.len()];
    let mut found = Vec::new();
    let mut path = Vec::new();
    for start in 0..parents.len() {
        path.clear();
        let mut next = Some(start);
        while let Some(party) = next.filter(|&party| !visited[party]) {
            visited[party] = true;
            path.push(party);
            next = parents[party];
        }
        if let Some(first) = path.iter().position(|&party| Some(party) == next) {
            found.push(path[first..].to_vec());
        }
    }
    found
}

/// Each party's depth and number of descendants. `parents` has no loops.
pub(crate) fn measure(parents: &[Option<PartyId>]) -> Vec<(usize, usize)> {
    let mut unmeasured_children = vec![0_usize; parents.len()];
    for &parent in parents.iter().flatten() {
        unmeasured_children[parent] += 1;
    }
    let mut leaves_first: Vec<_> =
        (0..parents.len()).filter(|&party| unmeasured_children[party] == 0).collect();
    let mut measures = vec![(0, 0); parents.len()];
    let mut done = 0;
    while let Some(&party) = leaves_first.get(done) {
        done += 1;
        if let Some(parent) = parents[party] {
            measures[parent].1 += measures[party].1 + 1;
            unmeasured_children[parent] -= 1;
            if unmeasured_children[parent] == 0 {
                leaves_first.push(parent);
            }
        }
    }
    for &party in leaves_first.iter().rev() {
        measures[party].0 = parents[party].map_or(0, |parent| measures[parent].0 + 1);
    }
    measures
}
