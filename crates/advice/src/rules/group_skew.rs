//! On 18 a relation's OID fixes its group, so relations made at a regular stride crowd into a few.

use super::overflow::Overflow;
use super::{Facts, partitions};
use crate::Finding;
use crate::evidence::Server;
use crate::sizing::Size;
use crate::words::{count, number};

pub(super) fn check(facts: &Facts) -> Vec<Finding> {
    facts.overflows.iter().filter_map(|it| finding(it, facts.server, facts.size_for(it))).collect()
}

fn finding(overflow: &Overflow, server: &Server, size: Option<Size>) -> Option<Finding> {
    let (locked, fitting) = (overflow.locked.len() as u64, overflow.fitting(server));
    if !is_skewed(overflow, server) {
        return None;
    }
    let cause = format!(
        "Its {} fall unevenly into the {} groups: only {} of the {} slots can be used.",
        count(locked, "relation"),
        server.fastpath_groups,
        number(fitting),
        number(server.slots()),
    );
    let remedy = size.map_or_else(
        || {
            "No setting makes them all fit. Lock fewer partitions or indexes in one transaction."
                .to_owned()
        },
        |size| format!("More groups fit them all: {}", size.advice()),
    );
    Some(Finding {
        remedy,
        remedy_sql: size.map(Size::sql),
        ..overflow.finding("group_skew", &cause)
    })
}

pub(super) fn is_skewed(overflow: &Overflow, server: &Server) -> bool {
    let is_partitioned = overflow.locked.iter().any(|member| member.is_partition());
    let locked_together =
        !is_partitioned || partitions::partitions_locked_together(overflow).is_some();
    locked_together && overflow.fitting(server) < server.slots().min(overflow.locked.len() as u64)
}
