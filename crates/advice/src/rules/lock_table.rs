//! When the shared lock table is full, statements and new connections fail with "out of shared memory".

use super::Facts;
use crate::evidence::Failures;
use crate::words::{citing, count, excerpt, number, query_excerpt};
use crate::{Finding, Severity};

const SPLIT: &str = "Split the work into transactions that each touch fewer tables and partitions.";

pub(super) fn check(facts: &Facts) -> Vec<Finding> {
    let table = &facts.evidence.lock_table;
    let finding = match &table.failures {
        _ if table.is_nearly_full() => nearly_full(facts),
        Some(failures) => was_full(failures, table.nominal_capacity),
        None => return Vec::new(),
    };
    let remedy = format!("{} Or {}", finding.remedy, facts.size.advice());
    vec![Finding { remedy, remedy_sql: Some(facts.size.sql()), ..finding }]
}

fn nearly_full(&Facts { evidence, server, .. }: &Facts) -> Finding {
    let table = &evidence.lock_table;
    let holder = match (table.top_pid, &table.top_gid) {
        (Some(pid), _) => format!("pid {pid}"),
        (_, Some(gid)) => format!("prepared transaction {}", excerpt(gid, 80)),
        _ => "unknown".to_owned(),
    };
    let hoard = evidence.hoard.as_ref();
    let query = hoard.and_then(|hoard| hoard.query.as_deref());
    let cure = match hoard.map(|hoard| hoard.locktype.as_str()) {
        Some("advisory") => {
            "Release advisory locks once they have served, and hold fewer at a time."
        }
        _ => SPLIT,
    };
    Finding {
        severity: Severity::critical_if(table.used_percent >= 100.0),
        finding: "lock_table_nearly_full",
        subject: query.map_or_else(|| holder.clone(), |query| query_excerpt(query, 80)),
        evidence: format!(
            "The shared lock table is at {:.0}% of its nominal size of {}. The top holder, {holder}, has {}{}.{}",
            table.used_percent,
            number(table.nominal_capacity),
            count(table.top_count.unwrap_or_default(), "lock"),
            hoard
                .map(|it| format!(", {} of them of type {}", number(it.count), it.locktype))
                .unwrap_or_default(),
            citing("Statement", query),
        ),
        remedy: cure.to_owned(),
        queryid: hoard.and_then(|hoard| hoard.queryid),
        last_seen: Some(server.now),
        ..Finding::default()
    }
}

fn was_full(failures: &Failures, nominal_capacity: u64) -> Finding {
    let query = failures.last.query.as_deref();
    Finding {
        severity: Severity::Warning,
        finding: "lock_table_overflow",
        subject: query
            .map_or_else(|| "the lock table".to_owned(), |query| query_excerpt(query, 80)),
        evidence: format!(
            "{} failed with \"out of shared memory\". The shared lock table had reached {:.0}% of its nominal \
             size of {}; how many more locks were wanted is not known.{}",
            count(failures.count, "statement"),
            failures.peak_percent,
            number(nominal_capacity),
            citing("The last", query),
        ),
        remedy: format!("{SPLIT} Hold fewer advisory locks at a time."),
        queryid: failures.last.queryid,
        last_seen: Some(failures.last_at),
        ..Finding::default()
    }
}
