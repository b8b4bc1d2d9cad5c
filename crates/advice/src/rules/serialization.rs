//! Serialization failures that recur on a table. Those over locks on more than the rows that were
//! read can be false, and have a cure other than retrying.

use pglockext_history::failures::{ConflictCause, Granularity};

use super::{Facts, group_by, predicate_locks};
use crate::evidence::Server;
use crate::failures::FailureEvidence;
use crate::words::{citing, count};
use crate::{Finding, Severity};

const REPEATED: usize = 2;
const COSTLY: usize = 10;

pub(super) fn check(facts: &Facts) -> Vec<Finding> {
    group_by(&facts.evidence.serialization_failures, |it| (it.subject.key(), it.cause))
        .filter(|failures| failures.len() >= REPEATED)
        .filter_map(|failures| finding(&failures, facts.server))
        .collect()
}

fn finding(failures: &[&FailureEvidence], server: &Server) -> Option<Finding> {
    const FALSE: &str = "false_serialization_conflicts";
    const REAL: &str = "serialization_conflicts";
    let latest = failures.first()?;
    let (name, why, cure, remedy_sql) = match latest.cause {
        ConflictCause::SameRow => (
            REAL,
            "the same rows. These conflicts are real",
            "Keep these transactions short, or spread their writes over more rows. Where they must \
             share a row, READ COMMITTED with SELECT ... FOR UPDATE makes them take turns."
                .to_owned(),
            None,
        ),
        ConflictCause::IndexRange => (
            REAL,
            "a part of an index that one read and the other added a key to. That is a real conflict \
             if it was a key that the reader looked for, and a false one if it was only nearby",
            "In place of a check that a key is absent, use INSERT ... ON CONFLICT. Keys that are \
             not consecutive meet less often."
                .to_owned(),
            None,
        ),
        ConflictCause::IndexOnlyScan => (
            FALSE,
            "whole pages, which an index-only scan locks. They may have had no row in common",
            "Turn enable_indexonlyscan off in these transactions.".to_owned(),
            Some("SET enable_indexonlyscan = off;".to_owned()),
        ),
        ConflictCause::SequentialScan => (
            FALSE,
            "the whole table, which a sequential scan locks. They may have had no row in common",
            "Index the columns that they search by. If the table is so small that the planner scans \
             it all the same, turn enable_seqscan off in these transactions."
                .to_owned(),
            Some("SET enable_seqscan = off;".to_owned()),
        ),
        ConflictCause::Promotion => {
            let is_whole = latest.granularity == Granularity::Relation;
            let (cure, sql) = predicate_locks::higher_limit(is_whole, server);
            let why = "row locks that the server had promoted to coarser ones. They may have had no \
                       row in common";
            (FALSE, why, cure, Some(sql))
        }
    };
    Some(Finding {
        severity: Severity::warning_if(failures.len() >= COSTLY),
        evidence: format!(
            "{} failed with SQLSTATE 40001 (the latest is failure_id {}), over {why}.{}{}",
            count(failures.len() as u64, "transaction"),
            latest.failure_id,
            citing("It failed in", latest.party.query.as_deref()),
            citing("The other ran", latest.other_query.as_deref()),
        ),
        remedy: format!("{cure} In any case, retry on SQLSTATE 40001."),
        remedy_sql,
        queryid: latest.party.queryid,
        last_seen: Some(latest.failed_at),
        weight: failures.len() as f64,
        ..Finding::about(name, &latest.subject)
    })
}
