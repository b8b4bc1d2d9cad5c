//! Planning locks every index of a table, used or not.

use super::overflow::{self, Overflow, raise_size_sql};
use crate::evidence::{Relation, Server};
use crate::family::Family;
use crate::words::{count, list};
use crate::{Evidence, Finding};

pub(super) fn check(evidence: &Evidence, families: &[Family]) -> Vec<Finding> {
    overflow::all(evidence, families)
        .filter_map(|overflow| finding(&overflow, &evidence.server))
        .collect()
}

fn finding(overflow: &Overflow, server: &Server) -> Option<Finding> {
    let indexes = indexes_to_blame(overflow, server)?;
    let unused = unused_indexes(overflow);
    let mut cause = format!(
        "Each plan locks the table and {}, and a backend has {} slots.",
        count(indexes, "index"),
        server.slots()
    );
    let size = overflow.size_that_fits(server);
    let (remedy, remedy_sql) = if unused.is_empty() {
        ("Drop the indexes that you can spare", size.map(raise_size_sql))
    } else {
        cause += &format!(" No scan is on record for {}.", list(&unused));
        let drops: Vec<_> =
            unused.iter().map(|name| format!("DROP INDEX CONCURRENTLY {name};")).collect();
        (
            "Drop the unused indexes, once you know that no standby and no rare job needs them",
            Some(drops.join("\n")),
        )
    };
    Some(Finding {
        remedy: format!(
            "{remedy}, or prepare the statements: a cached plan locks only the indexes that it uses.{}",
            server.more_slots(size)
        ),
        remedy_sql,
        ..overflow.finding("too_many_indexes", &cause)
    })
}

/// A table's indexes, if they take half of the slots. With fewer, it is the victim of other tables.
pub(super) fn indexes_to_blame(overflow: &Overflow, server: &Server) -> Option<u64> {
    let indexes =
        overflow.count(Relation::is_index) / overflow.count(Relation::is_partition).max(1);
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
