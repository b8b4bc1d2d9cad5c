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
    let (unit, setting, value, then, reload) = if promoted.iter().any(|lock| lock.whole_relation) {
        let value = server.max_pred_locks_per_transaction.saturating_mul(4);
        ("the whole table", "max_pred_locks_per_transaction", value, "restart", "")
    } else {
        let value = (server.max_pred_locks_per_page * 4).max(16);
        let reload = "\nSELECT pg_catalog.pg_reload_conf();";
        ("whole pages", "max_pred_locks_per_page", value, "reload", reload)
    };
    Some(Finding {
        evidence: format!(
            "Of {} that read it, {} got predicate locks on {unit} in place of rows, and can fail with SQLSTATE \
             40001 over rows that they never read.",
            count(transactions.len() as u64, "serializable transaction"),
            promoted.len(),
        ),
        remedy: format!("Read fewer rows, or raise {setting} to {value} and {then}."),
        remedy_sql: Some(format!("ALTER SYSTEM SET {setting} = {value};{reload}")),
        last_seen: Some(server.now),
        weight: promoted.len() as f64,
        ..Finding::about("predicate_lock_promotion", &first.subject)
    })
}
