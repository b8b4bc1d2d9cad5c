//! The analysis against a solver that lists every edge.

mod common;

use std::collections::BTreeSet;

use common::{DDL, EXCLUSIVE, READ, chain, graph, hot_row, parties, queue};
use pglockext_graph::fold::{self, Content};
use pglockext_graph::{EdgeKind, Graph, PartyId, Queue};
use proptest::collection::vec;
use proptest::prelude::*;

const PARTIES: usize = 10;

type Set = BTreeSet<PartyId>;

struct Naive {
    holds: Vec<Set>,
    edges: Vec<Set>,
    reach: Vec<Set>,
}

impl Naive {
    fn new(queues: &[Queue]) -> Self {
        let mut holds = vec![Set::new(); PARTIES];
        let mut edges = holds.clone();
        for queue in queues {
            for (position, waiter) in queue.waiters.iter().enumerate() {
                let holders = queue.holders.iter().map(|it| (it.party, it.modes, true));
                let ahead = queue.waiters[..position].iter().map(|it| (it.party, it.mode, false));
                for (other, modes, is_holder) in holders.chain(ahead) {
                    if other != waiter.party && modes & waiter.conflicts != 0 {
                        edges[waiter.party].insert(other);
                        holds[waiter.party].extend(is_holder.then_some(other));
                    }
                }
            }
        }
        let mut reach = edges.clone();
        for through in 0..PARTIES {
            let onward = reach[through].clone();
            for set in reach.iter_mut().filter(|set| set.contains(&through)) {
                set.extend(&onward);
            }
        }
        Self { holds, edges, reach }
    }

    fn behind(&self, party: PartyId) -> usize {
        self.reach.iter().filter(|set| set.contains(&party)).count()
    }

    fn cycle_of(&self, party: PartyId) -> Set {
        self.reach[party].iter().copied().filter(|&it| self.reach[it].contains(&party)).collect()
    }
}

/// Parties may hold and wait more than once, as parallel groups do.
fn queues() -> impl Strategy<Value = Vec<Queue>> {
    let requests = |count| vec((0..PARTIES, 1..=8_usize), count);
    vec((requests(0..4), requests(1..4)).prop_map(|(held, wanted)| queue(&held, &wanted)), 0..6)
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(2000))]

    #[test]
    fn edges_are_those_of_the_definition(queues in queues()) {
        let (graph, naive) = (graph(PARTIES, &queues), Naive::new(&queues));
        for party in 0..PARTIES {
            let found: Vec<_> = graph.blockers(party).iter().map(|it| (it.blocker, it.kind)).collect();
            let kind = |it| if naive.holds[party].contains(it) { EdgeKind::Holds } else { EdgeKind::Ahead };
            let expected: Vec<_> = naive.edges[party].iter().map(|it| (*it, kind(it))).collect();
            prop_assert_eq!(found, expected);
        }
    }

    #[test]
    fn the_modes_in_the_way_are_those_held_on_that_lock(queues in queues()) {
        let graph = graph(PARTIES, &queues);
        for edge in (0..PARTIES).flat_map(|party| graph.blockers(party)) {
            let holds = queues[edge.wait.queue].holders.iter().filter(|it| it.party == edge.blocker);
            let expected = holds.fold(0, |all, it| all | it.modes) & graph.waiter(edge.wait).conflicts;
            prop_assert_eq!(graph.modes_against(edge.blocker, edge.wait), expected);
        }
    }

    #[test]
    fn roots_and_cycles_agree(queues in queues()) {
        let (graph, naive) = (graph(PARTIES, &queues), Naive::new(&queues));
        let (cycles, plain): (Vec<_>, Vec<_>) = graph.roots().iter().partition(|it| !it.cycle.is_empty());
        let sinks = (0..PARTIES).filter(|&it| naive.edges[it].is_empty() && naive.behind(it) > 0);
        prop_assert_eq!(plain.iter().map(|it| it.party).collect::<Set>(), sinks.collect::<Set>());

        let expected: BTreeSet<_> = (0..PARTIES).map(|it| naive.cycle_of(it)).filter(|it| !it.is_empty()).collect();
        prop_assert_eq!(cycles.len(), expected.len());
        for root in cycles {
            prop_assert_eq!(root.cycle[0], root.party);
            prop_assert!(expected.contains(&root.cycle.iter().copied().collect()));
        }
        for root in graph.roots() {
            prop_assert_eq!(root.waiters, naive.behind(root.party));
        }
        let chief = graph.chief_roots();
        for (party, chief) in chief.into_iter().enumerate() {
            let all = graph.roots().iter().map(|it| it.party);
            let roots: Set = all.filter(|it| *it == party || naive.reach[party].contains(it)).collect();
            prop_assert_eq!(&*graph.node(party).roots, &*roots.iter().copied().collect::<Vec<_>>());
            prop_assert_eq!(graph.node(party).in_cycle, naive.reach[party].contains(&party));
            prop_assert!(chief.map_or(roots.is_empty(), |it| roots.contains(&it)));
        }
    }

    #[test]
    fn parents_are_blockers_and_make_trees(queues in queues()) {
        let (graph, naive) = (graph(PARTIES, &queues), Naive::new(&queues));
        for party in 0..PARTIES {
            let node = graph.node(party);
            let Some(parent) = node.parent else {
                prop_assert!(naive.edges[party].is_empty() && node.depth == 0);
                continue;
            };
            prop_assert!(naive.edges[party].contains(&parent));
            let waits = queues.iter().flat_map(|it| &it.waiters).filter(|it| it.party == party);
            if waits.count() == 1 && !naive.holds[party].is_empty() {
                prop_assert!(naive.holds[party].contains(&parent));
            }
            prop_assert!(node.depth == graph.node(parent).depth + 1 || node.depth == 0 && node.in_cycle);
        }
    }

    #[test]
    fn folding_loses_nobody(queues in queues(), kinds in 1..4_usize) {
        let graph = graph(PARTIES, &queues);
        let size = |line: &fold::Line| match &line.content {
            Content::Parties(parties) => parties.len(),
            Content::More(count) => *count,
        };
        let shown: usize = fold::lines(&graph, |party| party % kinds).iter().map(size).sum();
        prop_assert_eq!(shown, graph.members().count());
    }
}

#[test]
fn the_parent_is_the_oldest_holder_or_else_the_first_ahead() {
    let graph = graph(5, &[queue(&[(1, READ), (0, READ)], &[(2, DDL), (3, DDL), (4, READ)])]);
    let parents: Vec<_> = (0..5).map(|party| graph.node(party).parent).collect();
    assert_eq!(parents, [None, None, Some(0), Some(0), Some(2)]);
    assert_eq!((graph.node(0).waiters, graph.node(1).waiters), (3, 3));
}

#[test]
fn a_lone_upgrade_is_no_cycle_but_two_are() {
    let readers = [(0, READ), (1, READ)];
    assert!(!graph(2, &[queue(&readers, &[(0, DDL)])]).node(0).in_cycle);
    assert_eq!(graph(2, &[queue(&readers, &[(0, DDL), (1, DDL)])]).roots()[0].cycle, [1, 0]);
}

#[test]
fn a_cycles_victim_can_be_cancelled() {
    let mut parties = parties(2);
    parties[1].cancellable = false;
    let ring = [(0, 1), (1, 0)].map(|(a, b)| queue(&[(a, EXCLUSIVE)], &[(b, EXCLUSIVE)]));
    assert_eq!(Graph::new(parties, ring.to_vec()).roots()[0].party, 0);
}

#[test]
fn a_crowd_folds_into_three_lines() {
    // Its five billion edges could not be listed.
    let graph = hot_row(100_000);
    assert_eq!((graph.roots().len(), graph.roots()[0].waiters), (1, 100_000));
    assert_eq!(fold::lines(&graph, |party| party.min(2)).len(), 3);
}

#[test]
fn unlike_waiters_and_long_chains_are_cut_short() {
    let wide = fold::lines(&hot_row(900), |party| party);
    assert_eq!((wide.len(), &wide[10].content), (11, &Content::More(891)));

    let graph = chain(100_000);
    assert_eq!(graph.node(99_999).depth, 99_999);
    let deep = fold::lines(&graph, |_| ());
    assert_eq!((deep.len(), &deep[7].content), (8, &Content::More(99_993)));
}
