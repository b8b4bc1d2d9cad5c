//! On 18 a relation's OID fixes its group, so relations made at a regular stride crowd into a few.

use super::overflow::{self, Overflow, raise_size, raise_size_sql};
use super::partitions;
use crate::evidence::Server;
use crate::family::Family;
use crate::words::{count, number};
use crate::{Evidence, Finding};

pub(super) fn check(evidence: &Evidence, families: &[Family]) -> Vec<Finding> {
    overflow::all(evidence, families)
        .filter_map(|overflow| finding(&overflow, &evidence.server))
        .collect()
}

fn finding(overflow: &Overflow, server: &Server) -> Option<Finding> {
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
    let size = overflow.size_that_fits(server);
    let remedy = size.map_or_else(
        || {
            "No setting makes them all fit. Lock fewer partitions or indexes in one transaction."
                .to_owned()
        },
        |size| format!("The smallest size that fits them all is {size}: {}", raise_size(size)),
    );
    Some(Finding {
        remedy,
        remedy_sql: size.map(raise_size_sql),
        ..overflow.finding("group_skew", &cause)
    })
}

pub(super) fn is_skewed(overflow: &Overflow, server: &Server) -> bool {
    let is_partitioned = overflow.locked.iter().any(|member| member.is_partition());
    let locked_together =
        !is_partitioned || partitions::partitions_locked_together(overflow).is_some();
    locked_together && overflow.fitting(server) < server.slots().min(overflow.locked.len() as u64)
}
