//! To add a rule: write its function, list it here, and describe it in docs/advice.md.

mod collisions;
mod ddl_queue;
mod deadlocks;
mod frozenid;
mod group_skew;
mod hot_rows;
mod idle_blocker;
mod indexes;
mod lock_table;
mod overflow;
mod partitions;
mod predicate_locks;
mod wide_statement;

use std::collections::BTreeMap;

use crate::family::Family;
use crate::{Evidence, Finding};

type Rule = fn(&Evidence, &[Family]) -> Vec<Finding>;

/// Within a severity, findings come in this order: what stops sessions before what slows them.
pub(crate) const ALL: [Rule; 12] = [
    lock_table::check,
    ddl_queue::check,
    idle_blocker::check,
    deadlocks::check,
    hot_rows::check,
    indexes::check,
    partitions::check,
    group_skew::check,
    wide_statement::check,
    collisions::check,
    frozenid::check,
    predicate_locks::check,
];

/// A wait of this many milliseconds is one that users notice.
const LONG_WAIT: f64 = 500.0;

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
