//! A statement that runs out of slots though no one table is to blame, such as a star join.

use super::overflow::{COSTLY_MISSES, Overflow};
use super::{Facts, group_by, group_skew, indexes, partitions};
use crate::evidence::{Server, StatementEvidence};
use crate::query::Query;
use crate::sizing::Size;
use crate::words::{count, number, query_excerpt};
use crate::{Finding, Severity};

const MANY_EXECUTIONS: u64 = 100;

pub(super) fn check(facts: &Facts) -> Vec<Finding> {
    let missing = facts.overflows.iter().flat_map(|overflow| {
        overflow.family.statements(|it| it.missed).map(move |statement| (statement, overflow))
    });
    let is_wide = |statement: &StatementEvidence| {
        statement.missed_group_full >= statement.executions
            && statement.executions >= MANY_EXECUTIONS
    };
    group_by(missing, |&(statement, _)| std::ptr::from_ref(statement))
        .filter(|tables| is_wide(tables[0].0))
        .filter(|tables| !tables.iter().any(|(_, overflow)| is_explained(overflow, facts.server)))
        .filter_map(|tables| {
            let (statement, overflow) = tables[0];
            let last_seen = overflow.family.last_seen(|member| member.missed);
            Some(Finding {
                last_seen,
                ..finding(statement, facts.server, facts.size_for(overflow))?
            })
        })
        .collect()
}

fn is_explained(overflow: &Overflow, server: &Server) -> bool {
    indexes::indexes_to_blame(overflow, server).is_some()
        || partitions::partitions_locked_together(overflow).is_some()
        || group_skew::is_skewed(overflow, server)
}

fn finding(statement: &StatementEvidence, server: &Server, size: Option<Size>) -> Option<Finding> {
    let text = statement.query.as_deref()?;
    let query = Query::new(Some(text));
    if !query.is_planned() || query.reads_catalogs() {
        return None;
    }
    Some(Finding {
        severity: Severity::warning_if(statement.missed_group_full >= COSTLY_MISSES),
        subject: query_excerpt(text, 80),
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
        remedy_sql: size.map(Size::sql),
        queryid: statement.queryid,
        weight: statement.missed_group_full as f64,
        ..Finding::about("too_many_relations", &statement.database)
    })
}
