//! Planning locks every index of a table, used or not.

use super::Facts;
use super::overflow::Overflow;
use crate::Finding;
use crate::evidence::{RelationEvidence, Server};
use crate::sizing::Size;
use crate::words::{count, list_up_to};

const CANDIDATES_SHOWN: usize = 100;

pub(super) fn check(facts: &Facts) -> Vec<Finding> {
    facts.overflows.iter().filter_map(|it| finding(it, facts.server, facts.size_for(it))).collect()
}

fn finding(overflow: &Overflow, server: &Server, size: Option<Size>) -> Option<Finding> {
    let cause = format!(
        "Each plan locks the table and {}, and a backend has {} slots.",
        count(indexes_to_blame(overflow, server)?, "index"),
        server.slots()
    );
    // Statistics may be young, and know nothing of standbys. So no DROP INDEX is made ready.
    let candidates = match (unused_indexes(overflow), &server.scans_since) {
        (unused, Some(since)) if !unused.is_empty() => format!(
            "\nThis server has counted no scan since {since}, which says nothing of its standbys or of \
             rarer jobs, for: {}",
            list_up_to(&unused, CANDIDATES_SHOWN)
        ),
        _ => String::new(),
    };
    Some(Finding {
        remedy: format!(
            "Prepare the statements, since a cached plan locks only the indexes that it uses, or drop the \
             indexes that you can spare.{}{candidates}",
            server.more_slots(size)
        ),
        remedy_sql: size.map(Size::sql),
        ..overflow.finding("too_many_indexes", &cause)
    })
}

/// A table's indexes, if they take half of the slots. With fewer, it is the victim of other tables.
pub(super) fn indexes_to_blame(overflow: &Overflow, server: &Server) -> Option<u64> {
    let indexes = overflow.count(RelationEvidence::is_index)
        / overflow.count(RelationEvidence::is_partition).max(1);
    (indexes >= server.slots() / 2).then_some(indexes)
}

fn unused_indexes(overflow: &Overflow) -> Vec<String> {
    let unused = overflow.catalog.map(|table| table.unused_indexes.as_slice()).unwrap_or_default();
    let name = |relid: &u32| {
        let index = overflow.locked.iter().find(|member| member.subject.relid == *relid)?;
        index.subject.relation_name.clone()
    };
    unused.iter().filter_map(name).collect()
}
