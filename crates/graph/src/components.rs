//! Reachability in linear space.
//!
//! For each mode awaited in a queue, a chain of extra vertices stands for "everything that
//! conflicts with this mode, up to this place". A waiter has one edge, into that chain. Parties
//! reach the same other parties as in the full graph. A party that upgrades its lock also reaches
//! itself, which is why a cycle is a component of at least two parties.

use std::rc::Rc;

use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};

use crate::{PartyId, Queue};

pub(crate) struct Components {
    graph: DiGraph<(), ()>,
    parties: usize,
    /// Strongly connected components, each after all those that it reaches.
    members: Vec<Vec<NodeIndex>>,
    component_of: Vec<usize>,
    /// The number of parties in each component.
    sizes: Vec<usize>,
}

impl Components {
    pub fn new(parties: usize, queues: &[Queue]) -> Self {
        let graph = reduced_graph(parties, queues);
        let members = kosaraju_scc(&graph);
        let mut component_of = vec![0; graph.node_count()];
        let mut sizes = vec![0; members.len()];
        for (component, vertices) in members.iter().enumerate() {
            for vertex in vertices {
                component_of[vertex.index()] = component;
                sizes[component] += usize::from(vertex.index() < parties);
            }
        }
        Self { graph, parties, members, component_of, sizes }
    }

    pub fn in_cycle(&self, party: PartyId) -> bool {
        self.sizes[self.component_of[party]] > 1
    }

    pub fn together(&self, a: PartyId, b: PartyId) -> bool {
        self.component_of[a] == self.component_of[b]
    }

    /// The parties of each component that is a cycle.
    pub fn cycles(&self) -> impl Iterator<Item = Vec<PartyId>> {
        (0..self.members.len())
            .filter(|&component| self.sizes[component] > 1)
            .map(|component| self.parties_of(component).collect())
    }

    /// For each party, the sorted list of marked parties that it reaches, itself included.
    /// Those in one queue mostly reach the same, and then share one list.
    pub fn reached(&self, marked: &[bool]) -> Vec<Rc<[PartyId]>> {
        let none: Rc<[PartyId]> = Rc::new([]);
        let mut lists: Vec<Rc<[PartyId]>> = Vec::with_capacity(self.members.len());
        let mut parts = Vec::new();
        for (component, vertices) in self.members.iter().enumerate() {
            let own = self.parties_of(component).filter(|&party| marked[party]);
            parts.extend(own.map(|party| Rc::from([party])));
            let next = vertices.iter().flat_map(|&v| self.graph.neighbors(v));
            let earlier = next.filter_map(|vertex| lists.get(self.component_of[vertex.index()]));
            parts.extend(earlier.filter(|list| !list.is_empty()).cloned());
            lists.push(union(&parts).unwrap_or_else(|| none.clone()));
            parts.clear();
        }
        (0..self.parties).map(|party| lists[self.component_of[party]].clone()).collect()
    }

    fn parties_of(&self, component: usize) -> impl Iterator<Item = PartyId> {
        let vertices = self.members[component].iter().map(|vertex| vertex.index());
        vertices.filter(|&index| index < self.parties)
    }
}

fn reduced_graph(parties: usize, queues: &[Queue]) -> DiGraph<(), ()> {
    let waiters: usize = queues.iter().map(|queue| queue.waiters.len()).sum();
    let mut graph = DiGraph::with_capacity(parties + waiters + queues.len(), parties + 3 * waiters);
    for _ in 0..parties {
        graph.add_node(());
    }
    for queue in queues {
        for conflicts in queue.conflict_sets() {
            let mut so_far = graph.add_node(());
            for holder in queue.holders_of(conflicts) {
                graph.add_edge(so_far, NodeIndex::new(holder), ());
            }
            for waiter in &queue.waiters {
                let party = NodeIndex::new(waiter.party);
                if waiter.conflicts == conflicts {
                    graph.add_edge(party, so_far, ());
                }
                if waiter.mode & conflicts != 0 {
                    let next = graph.add_node(());
                    graph.add_edge(next, party, ());
                    graph.add_edge(next, so_far, ());
                    so_far = next;
                }
            }
        }
    }
    graph
}

/// The union of sorted lists; one of them, if it contains the others.
fn union(lists: &[Rc<[PartyId]>]) -> Option<Rc<[PartyId]>> {
    let longest = lists.iter().max_by_key(|list| list.len())?;
    if lists.iter().all(|list| Rc::ptr_eq(list, longest)) {
        return Some(longest.clone());
    }
    let mut all: Vec<PartyId> = lists.iter().flat_map(|list| list.iter().copied()).collect();
    all.sort_unstable();
    all.dedup();
    Some(if all.len() == longest.len() { longest.clone() } else { all.into() })
}
