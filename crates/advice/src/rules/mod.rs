//! To add a rule: write its function, list it here, and describe it in docs/advice.md.

mod collisions;
mod ddl;
mod deadlocks;
mod frozenid;
mod group_skew;
mod holders;
mod hot_rows;
mod indexes;
mod lock_table;
mod overflow;
mod partitions;
mod predicate_locks;
mod refusals;
pub(crate) mod sampled;
mod serialization;
mod waiting;
mod wide_statement;

use std::collections::BTreeMap;

use crate::evidence::Server;
use crate::family::Family;
use crate::sizing::Size;
use crate::{Evidence, Finding};
use overflow::Overflow;

type Rule = fn(&Facts) -> Vec<Finding>;

/// Findings that are equally bad come in this order: what stops sessions before what slows them.
pub(crate) const ALL: &[Rule] = &[
    lock_table::check,
    ddl::queues,
    ddl::timeouts,
    holders::idle,
    holders::exclusive,
    holders::advisory,
    refusals::check,
    deadlocks::check,
    serialization::check,
    hot_rows::check,
    sampled::held_pins,
    sampled::hot_pages,
    indexes::check,
    partitions::check,
    group_skew::check,
    wide_statement::check,
    collisions::check,
    frozenid::check,
    predicate_locks::check,
];

/// The evidence, and what several rules derive from it.
pub(crate) struct Facts<'a> {
    evidence: &'a Evidence,
    server: &'a Server,
    families: &'a [Family<'a>],
    overflows: Vec<Overflow<'a>>,
    size: Size,
}

impl<'a> Facts<'a> {
    pub fn new(evidence: &'a Evidence, families: &'a [Family]) -> Self {
        let overflows: Vec<_> = overflow::all(evidence, families).collect();
        let size = Size::for_all(evidence, overflows.iter().filter_map(|it| it.needed_size));
        Self { evidence, server: &evidence.server, families, overflows, size }
    }

    /// The server's size, if some size ends this overflow.
    fn size_for(&self, overflow: &Overflow) -> Option<Size> {
        overflow.needed_size.map(|_| self.size)
    }
}

/// Groups that are never empty, in the order of their keys.
fn group_by<T, K: Ord>(
    items: impl IntoIterator<Item = T>,
    key: impl Fn(&T) -> K,
) -> impl Iterator<Item = Vec<T>> {
    let mut groups: BTreeMap<K, Vec<T>> = BTreeMap::new();
    for item in items {
        groups.entry(key(&item)).or_default().push(item);
    }
    groups.into_values()
}
