//! Lays the trees out as lines, few enough to be read however many wait.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::hash::Hash;

use crate::{Graph, PartyId};

/// This many like siblings share a line.
const FOLD_FROM: usize = 3;
/// Lines under one parent, before the rest are only counted.
const MAX_BRANCHES: usize = 8;
/// Levels below a root, before the rest are only counted.
const MAX_LEVELS: usize = 6;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Content {
    /// One party, or several alike with the longest waiting first.
    Parties(Vec<PartyId>),
    /// This many waiters that have no line.
    More(usize),
}

#[derive(Clone, Debug)]
pub struct Line {
    /// For each level from the first below the root down to this line's, whether more lines of
    /// that level follow. Empty for the top of a tree.
    pub continues: Vec<bool>,
    pub content: Content,
}

/// The lines of every tree, the largest first. Parties are alike if `likeness` is equal.
pub fn lines<K: Hash + Eq>(graph: &Graph, likeness: impl Fn(PartyId) -> K) -> Vec<Line> {
    let mut folder = Folder {
        graph,
        likeness,
        children: vec![Vec::new(); graph.parties.len()],
        lines: Vec::new(),
    };
    let mut tops = Vec::new();
    for (party, node) in graph.members() {
        match node.parent {
            Some(parent) if node.depth > 0 => folder.children[parent].push(party),
            _ => tops.push(party),
        }
    }
    // A top without children shares its waiters with another, under which they stand.
    let (bare, full): (Vec<_>, Vec<_>) =
        tops.into_iter().partition(|&top| folder.children[top].is_empty());
    let mut groups: Vec<_> = full.into_iter().map(|top| vec![top]).collect();
    groups.extend(folder.group(bare));
    groups.sort_by_key(|group| Reverse(graph.node(group[0]).waiters));
    for group in groups {
        folder.add(group, Vec::new());
    }
    folder.lines
}

struct Folder<'a, F> {
    graph: &'a Graph,
    likeness: F,
    children: Vec<Vec<PartyId>>,
    lines: Vec<Line>,
}

impl<K: Hash + Eq, F: Fn(PartyId) -> K> Folder<'_, F> {
    fn add(&mut self, parties: Vec<PartyId>, continues: Vec<bool>) {
        let children = self.children_of(&parties);
        let below = |more_follow| [continues.as_slice(), &[more_follow]].concat();
        self.lines.push(Line { continues: continues.clone(), content: Content::Parties(parties) });

        let mut groups = self.group(children);
        groups.sort_by_cached_key(|group| Reverse(self.weight(group)));
        let room = if continues.len() < MAX_LEVELS { MAX_BRANCHES } else { 0 };
        let hidden = groups.split_off(room.min(groups.len())).concat();
        let count = groups.len();
        for (index, group) in groups.into_iter().enumerate() {
            self.add(group, below(index + 1 < count || !hidden.is_empty()));
        }
        if !hidden.is_empty() {
            let content = Content::More(self.weight(&hidden));
            self.lines.push(Line { continues: below(false), content });
        }
    }

    fn children_of(&self, parties: &[PartyId]) -> Vec<PartyId> {
        parties.iter().flat_map(|&party| &self.children[party]).copied().collect()
    }

    /// The number of these parties and their descendants.
    fn weight(&self, parties: &[PartyId]) -> usize {
        let mut weight = parties.len();
        let mut level = self.children_of(parties);
        while !level.is_empty() {
            weight += level.len();
            level = self.children_of(&level);
        }
        weight
    }

    fn group(&self, mut parties: Vec<PartyId>) -> Vec<Vec<PartyId>> {
        parties.sort_by_key(|&p| self.graph.waits_since(p).unwrap_or(self.graph.parties[p].since));
        let mut places = HashMap::new();
        let mut alike: Vec<Vec<PartyId>> = Vec::new();
        for party in parties {
            let place = *places.entry((self.likeness)(party)).or_insert(alike.len());
            if place == alike.len() {
                alike.push(Vec::new());
            }
            alike[place].push(party);
        }
        let mut groups = Vec::new();
        for group in alike {
            if group.len() >= FOLD_FROM {
                groups.push(group);
            } else {
                groups.extend(group.into_iter().map(|party| vec![party]));
            }
        }
        groups
    }
}
