//! The analysed graph.

use std::cmp::Reverse;
use std::rc::Rc;

use crate::components::Components;
use crate::forest;
use crate::{GraphParty, Modes, PartyId, Queue, WaitId, Waiter};

/// What the analysis says of one party.
#[derive(Clone, Debug)]
pub struct Node {
    pub wait: Option<WaitId>,
    /// A conflicting holder; without one, a conflicting waiter ahead.
    pub parent: Option<PartyId>,
    /// Steps to the top of its tree. A loop of parents is cut above one member, which gets 0.
    pub depth: usize,
    pub in_cycle: bool,
    /// For a root, all the others that it holds up; else its descendants in the tree.
    pub waiters: usize,
    /// The [`Root::party`] of each root that it waits for, directly or not, or is. Sorted.
    pub roots: Rc<[PartyId]>,
}

/// A party that blocks others and waits for nobody, or a cycle.
#[derive(Clone, Debug)]
pub struct Root {
    /// For a cycle, the member to cancel: the last that began to wait.
    pub party: PartyId,
    /// The members of a cycle, `party` first, in the order of waiting where they form one ring.
    pub cycle: Vec<PartyId>,
    /// Those that it holds up, directly or not. A cycle holds up its own members too.
    pub waiters: usize,
    /// When the longest of their waits began.
    pub first_wait: i64,
}

#[derive(Debug, Default)]
pub struct Graph {
    pub(crate) parties: Vec<GraphParty>,
    pub(crate) queues: Vec<Queue>,
    /// Every wait, ordered by party.
    pub(crate) waits: Vec<(PartyId, WaitId)>,
    /// Every hold of an awaited object, with its queue, ordered by party.
    pub(crate) holds: Vec<(PartyId, (usize, Modes))>,
    nodes: Vec<Node>,
    roots: Vec<Root>,
}

impl Graph {
    /// Analyses the queues, whose members are indexes into `parties`.
    pub fn new(parties: Vec<GraphParty>, queues: Vec<Queue>) -> Self {
        let components = Components::new(parties.len(), &queues);
        let links = forest::links(&parties, &queues, &components);
        let nobody: Rc<[PartyId]> = Rc::new([]);
        let nodes = links.iter().enumerate().map(|(party, link)| Node {
            wait: link.map(|link| link.wait),
            parent: link.and_then(|link| link.parent),
            depth: 0,
            in_cycle: components.in_cycle(party),
            waiters: 0,
            roots: nobody.clone(),
        });
        let mut graph = Self { parties, queues, nodes: nodes.collect(), ..Self::default() };
        graph.index_by_party();
        let rings = graph.grow_trees();
        let cycles = components.cycles().map(|members| graph.order_cycle(members, &rings));
        let cycles = cycles.collect();
        graph.find_roots(&components, cycles);
        graph
    }

    pub fn node(&self, party: PartyId) -> &Node {
        &self.nodes[party]
    }

    /// The parties that wait or are waited for.
    pub fn members(&self) -> impl Iterator<Item = (PartyId, &Node)> {
        let nodes = self.nodes.iter().enumerate();
        nodes.filter(|(_, node)| node.wait.is_some() || node.waiters > 0)
    }

    /// Those with the most waiters come first.
    pub fn roots(&self) -> &[Root] {
        &self.roots
    }

    pub fn waiter(&self, wait: WaitId) -> &Waiter {
        &self.queues[wait.queue].waiters[wait.position]
    }

    /// When the party began to wait.
    pub fn waits_since(&self, party: PartyId) -> Option<i64> {
        Some(self.waiter(self.nodes[party].wait?).since)
    }

    /// For each party, the one root most to blame: a cycle that it is in, else the root that its
    /// parents lead to.
    pub fn chief_roots(&self) -> Vec<Option<PartyId>> {
        let mut chief = vec![None; self.nodes.len()];
        let mut top_down: Vec<_> = self.members().collect();
        top_down.sort_by_key(|(_, node)| node.depth);
        for root in &self.roots {
            for &party in root.cycle.iter().chain([&root.party]) {
                chief[party] = Some(root.party);
            }
        }
        for (party, node) in top_down {
            let inherited = node.parent.and_then(|parent| chief[parent]);
            chief[party] = chief[party].or(inherited).or(node.roots.first().copied());
        }
        chief
    }

    fn index_by_party(&mut self) {
        for (queue, members) in self.queues.iter().enumerate() {
            let waits = members.waiters.iter().enumerate();
            self.waits.extend(waits.map(|(position, w)| (w.party, WaitId { queue, position })));
            self.holds.extend(members.holders.iter().map(|h| (h.party, (queue, h.modes))));
        }
        self.waits.sort_by_key(|&(party, _)| party);
        self.holds.sort_by_key(|&(party, (queue, _))| (party, queue));
    }

    /// Sets depths and descendants. Returns the loops of parents, each starting where it was cut.
    fn grow_trees(&mut self) -> Vec<Vec<PartyId>> {
        let mut parents: Vec<_> = self.nodes.iter().map(|node| node.parent).collect();
        let mut rings = forest::loops(&parents);
        for ring in &mut rings {
            self.put_victim_first(ring);
            parents[ring[0]] = None;
        }
        for (node, (depth, descendants)) in self.nodes.iter_mut().zip(forest::measure(&parents)) {
            node.depth = depth;
            node.waiters = descendants;
        }
        rings
    }

    /// Puts a ring first. The other members are merely queued among its members.
    fn order_cycle(&self, mut members: Vec<PartyId>, rings: &[Vec<PartyId>]) -> Vec<PartyId> {
        members.sort_unstable();
        let Some(ring) = rings.iter().find(|ring| members.binary_search(&ring[0]).is_ok()) else {
            self.put_victim_first(&mut members);
            return members;
        };
        members.retain(|party| !ring.contains(party));
        [ring.as_slice(), &members].concat()
    }

    fn put_victim_first(&self, ring: &mut [PartyId]) {
        let rank = |party: PartyId| (self.parties[party].cancellable, self.waits_since(party));
        let victim = (0..ring.len()).max_by_key(|&index| rank(ring[index]));
        ring.rotate_left(victim.unwrap_or(0));
    }

    fn find_roots(&mut self, components: &Components, cycles: Vec<Vec<PartyId>>) {
        let mut marked: Vec<_> = self.nodes.iter().map(|node| node.parent.is_none()).collect();
        let mut candidates: Vec<_> = (0..marked.len())
            .map(|party| Root { party, cycle: Vec::new(), waiters: 0, first_wait: i64::MAX })
            .collect();
        for cycle in cycles {
            let victim = cycle[0];
            marked[victim] = true;
            candidates[victim].cycle = cycle;
        }
        for (party, roots) in components.reached(&marked).into_iter().enumerate() {
            if let (Some(_), Some(since)) = (self.nodes[party].parent, self.waits_since(party)) {
                for &root in roots.iter() {
                    candidates[root].waiters += 1;
                    candidates[root].first_wait = candidates[root].first_wait.min(since);
                }
            }
            self.nodes[party].roots = roots;
        }
        for root in &candidates {
            let node = &mut self.nodes[root.party];
            if root.waiters > 0 {
                node.waiters = root.waiters - usize::from(node.in_cycle);
            } else if marked[root.party] {
                node.roots = Rc::new([]);
            }
        }
        candidates.retain(|root| root.waiters > 0);
        candidates.sort_by_key(|root| {
            (Reverse(root.waiters), root.first_wait, self.parties[root.party].since)
        });
        self.roots = candidates;
    }
}
