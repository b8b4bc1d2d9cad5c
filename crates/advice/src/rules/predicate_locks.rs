//! Predicate locks that were promoted make serializable transactions conflict over rows that they never read.

use std::collections::HashSet;

use super::{Facts, group_by};
use crate::Finding;
use crate::evidence::{PredicateLock, Server};
use crate::words::count;

pub(super) fn check(facts: &Facts) -> Vec<Finding> {
    let by_relation = group_by(&facts.evidence.predicate_locks, |lock| lock.subject.key());
    by_relation.filter_map(|held| finding(&held, facts.server)).collect()
}

fn finding(held: &[&PredicateLock], server: &Server) -> Option<Finding> {
    let transactions: HashSet<_> = held.iter().map(|lock| &lock.virtualtransaction).collect();
    let promoted: Vec<_> = held.iter().filter(|lock| lock.promoted == Some(true)).collect();
    // Alone, a transaction has nobody to conflict with.
    let first = promoted.first().filter(|_| transactions.len() > 1)?;
    let is_whole = promoted.iter().any(|lock| lock.whole_relation);
    let unit = if is_whole { "the whole table" } else { "whole pages" };
    let (remedy, remedy_sql) = higher_limit(is_whole, server);
    Some(Finding {
        evidence: format!(
            "Of {} that read it, {} got predicate locks on {unit} in place of rows, and can fail with SQLSTATE \
             40001 over rows that they never read.",
            count(transactions.len() as u64, "serializable transaction"),
            promoted.len(),
        ),
        remedy,
        remedy_sql: Some(remedy_sql),
        last_seen: Some(server.now),
        weight: promoted.len() as f64,
        ..Finding::about("predicate_lock_promotion", &first.subject)
    })
}

/// The remedy for locks that were promoted to a whole table or to pages, and its SQL.
pub(super) fn higher_limit(is_whole: bool, server: &Server) -> (String, String) {
    let (setting, value, then, reload) = if is_whole {
        let value = server.max_pred_locks_per_transaction.saturating_mul(4);
        ("max_pred_locks_per_transaction", value, "restart", "")
    } else {
        let value = (server.max_pred_locks_per_page * 4).max(16);
        ("max_pred_locks_per_page", value, "reload", "\nSELECT pg_catalog.pg_reload_conf();")
    };
    (
        format!("Read fewer rows, or raise {setting} to {value} and {then}."),
        format!("ALTER SYSTEM SET {setting} = {value};{reload}"),
    )
}
