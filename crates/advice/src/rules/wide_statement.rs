//! A statement that runs out of slots though no one table is to blame, such as a star join.

use std::collections::HashSet;

use pglockext_core::fastpath::{MAX_GROUPS, SLOTS_PER_GROUP};

use super::overflow::{self, COSTLY_MISSES, Overflow, raise_size_sql};
use super::{group_skew, indexes, partitions};
use crate::evidence::{Server, Statement};
use crate::family::Family;
use crate::query::Query;
use crate::words::{count, excerpt, number};
use crate::{Evidence, Finding, Severity};

const MANY_EXECUTIONS: u64 = 100;

pub(super) fn check(evidence: &Evidence, families: &[Family]) -> Vec<Finding> {
    let server = &evidence.server;
    let (explained, others): (Vec<_>, Vec<_>) =
        overflow::all(evidence, families).partition(|overflow| is_explained(overflow, server));
    let explained: HashSet<_> = explained
        .iter()
        .flat_map(|it| it.family.statements.iter())
        .map(|&it| std::ptr::from_ref(it))
        .collect();
    let databases: HashSet<u32> =
        others.iter().map(|overflow| overflow.family.table.dbid).collect();
    let is_wide = |statement: &&Statement| {
        statement.missed_group_full >= statement.executions
            && statement.executions >= MANY_EXECUTIONS
            && databases.contains(&statement.database.dbid)
            && !explained.contains(&std::ptr::from_ref(*statement))
    };
    evidence
        .statements
        .iter()
        .filter(is_wide)
        .filter_map(|statement| finding(statement, server))
        .collect()
}

fn is_explained(overflow: &Overflow, server: &Server) -> bool {
    indexes::indexes_to_blame(overflow, server).is_some()
        || partitions::partitions_locked_together(overflow).is_some()
        || group_skew::is_skewed(overflow, server)
}

fn finding(statement: &Statement, server: &Server) -> Option<Finding> {
    let text = statement.query.as_deref()?;
    let query = Query::new(Some(text));
    if !query.is_planned() || query.reads_catalogs() {
        return None;
    }
    // Its OIDs are not known, so leave room for uneven groups.
    let roomy = (statement.peak_relations.max(server.slots()) * 2).next_power_of_two();
    let size = (server.major >= 18 && roomy <= (MAX_GROUPS * SLOTS_PER_GROUP) as u64)
        .then_some(roomy as u32);
    Some(Finding {
        severity: Severity::warning_if(statement.missed_group_full >= COSTLY_MISSES),
        subject: excerpt(text, 80),
        evidence: format!(
            "It locks up to {}, and a backend has {} slots. In {}, {} of its locks found no free slot.",
            count(statement.peak_relations, "relation"),
            server.slots(),
            count(statement.executions, "execution"),
            number(statement.missed_group_full),
        ),
        remedy: format!(
            "Prepare it, since a cached plan locks only the indexes that it uses, or touch fewer tables in one \
             transaction.{}",
            server.more_slots(size)
        ),
        remedy_sql: size.map(raise_size_sql),
        queryid: statement.queryid,
        weight: statement.missed_group_full as f64,
        ..Finding::about("too_many_relations", &statement.database)
    })
}
