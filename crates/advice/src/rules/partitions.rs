//! Statements that lock all partitions of a table: for want of pruning, or because their plan is generic.

use super::Facts;
use super::overflow::Overflow;
use crate::Finding;
use crate::evidence::{RelationEvidence, Server};
use crate::query::{Query, bare_name};
use crate::sizing::Size;
use crate::words::{count, list};

const MANY_PARTITIONS: u64 = 4;

pub(super) fn check(facts: &Facts) -> Vec<Finding> {
    let finding = |overflow: &Overflow| {
        let partitions = count(partitions_locked_together(overflow)?, "partition");
        let build = if is_generic_plan(overflow) { generic_plan } else { unpruned };
        Some(build(overflow, &partitions, facts.server, facts.size_for(overflow)))
    };
    facts.overflows.iter().filter_map(finding).collect()
}

/// How many partitions one statement locks, if they are many.
pub(super) fn partitions_locked_together(overflow: &Overflow) -> Option<u64> {
    let partitions = overflow.count(RelationEvidence::is_partition);
    let of_parent = overflow.family.root()?.eligible;
    let on_average = grants(overflow, RelationEvidence::is_partition).checked_div(of_parent)?;
    // The average hides one bad statement among many that prune.
    let by_statement =
        overflow.statement.map(|it| it.peak_relations).filter(|&peak| peak > partitions);
    let together = by_statement.unwrap_or(on_average).min(partitions);
    (together >= MANY_PARTITIONS).then_some(together)
}

fn grants(overflow: &Overflow, is_wanted: fn(&RelationEvidence) -> bool) -> u64 {
    overflow
        .family
        .sum(|member| if is_wanted(member) && !member.is_toast() { member.eligible } else { 0 })
}

/// A generic plan locks every partition before it prunes, but then only the indexes that it scans.
fn is_generic_plan(overflow: &Overflow) -> bool {
    let of_indexes = grants(overflow, RelationEvidence::is_index);
    let spares_indexes = of_indexes * 2 < grants(overflow, RelationEvidence::is_partition);
    let table = overflow.family.table.relation_name.as_deref().and_then(bare_name);
    // The text of a statement that comes through a view or a function says nothing of the key.
    let query = (overflow.statement)
        .map(|it| Query::new(it.query.as_deref()).with_parameters(it.parameters))
        .filter(|query| table.is_some_and(|name| query.has(&[&name])));
    let key = overflow.catalog.map(|table| table.partition_key.as_slice()).unwrap_or_default();
    let could_prune = match query {
        None => of_indexes > 0,
        Some(query) if key.is_empty() => of_indexes > 0 && query.has_parameters(),
        Some(query) => key.iter().any(|column| query.compares_with_parameter(column)),
    };
    spares_indexes && could_prune
}

fn generic_plan(
    overflow: &Overflow,
    partitions: &str,
    server: &Server,
    size: Option<Size>,
) -> Finding {
    let cause =
        format!("A cached generic plan locks {partitions} before its parameters can prune any.");
    Finding {
        remedy: format!(
            "Set plan_cache_mode to force_custom_plan in the sessions or the function that run it, or do not \
             prepare it: a custom plan locks only the partitions that it reads.{}",
            server.more_slots(size)
        ),
        remedy_sql: Some("SET plan_cache_mode = force_custom_plan;".to_owned()),
        ..overflow.finding("generic_plan", &cause)
    }
}

fn unpruned(overflow: &Overflow, partitions: &str, server: &Server, size: Option<Size>) -> Finding {
    let cause = format!(
        "One statement locks {partitions}, {} in all, and a backend has {} slots.",
        count(overflow.locked.len() as u64, "relation"),
        server.slots()
    );
    let key =
        overflow.catalog.map(|table| list(&table.partition_key)).filter(|key| !key.is_empty());
    Finding {
        remedy: format!(
            "Compare the partition key{} with a constant, so that the planner can prune, or use fewer partitions.{}",
            key.map(|key| format!(" ({key})")).unwrap_or_default(),
            server.more_slots(size)
        ),
        remedy_sql: size.map(Size::sql),
        ..overflow.finding("unpruned_partitions", &cause)
    }
}
