//! Predicate locks that were promoted make serializable transactions conflict over rows that they never read.

use std::collections::{HashMap, HashSet};

use super::group_by;
use crate::evidence::{PredicateLock, Relation, RelationKey, Server};
use crate::family::Family;
use crate::words::count;
use crate::{Evidence, Finding};

/// A predicate lock, with what the statistics add to it.
struct Held<'e> {
    lock: &'e PredicateLock,
    table: RelationKey,
    on_index: bool,
}

pub(super) fn check(evidence: &Evidence, _: &[Family]) -> Vec<Finding> {
    let known: HashMap<RelationKey, &Relation> =
        evidence.relations.iter().map(|it| (it.subject.key(), it)).collect();
    let held = evidence.predicate_locks.iter().filter_map(|lock| {
        let relation = known.get(&lock.subject.key());
        let table = (lock.subject.dbid, relation.map_or(lock.subject.relid, |it| it.root_relid));
        Some(Held { lock, table, on_index: lock.relkind.or_else(|| relation?.relkind)? == 'i' })
    });
    group_by(held, |held| held.table).filter_map(|held| finding(&held, &evidence.server)).collect()
}

fn finding(held: &[Held], server: &Server) -> Option<Finding> {
    let transactions: HashSet<_> = held.iter().map(|it| &it.lock.virtualtransaction).collect();
    // Alone, a transaction has nobody to conflict with.
    if transactions.len() < 2 {
        return None;
    }
    // A sequential scan locks the whole table too, but touches no index.
    let by_index: HashSet<_> =
        held.iter().filter(|it| it.on_index).map(|it| &it.lock.virtualtransaction).collect();
    let on_table = || held.iter().filter(|it| !it.on_index).map(|it| it.lock);
    let whole: Vec<_> = on_table()
        .filter(|it| it.whole_relation && by_index.contains(&it.virtualtransaction))
        .collect();
    let pages: Vec<_> = on_table().filter(|it| it.page_locks > 0).collect();

    let (promoted, unit, setting, value, then, lookalike) = if whole.is_empty() {
        let value = (server.max_pred_locks_per_page * 4).max(16);
        (
            pages,
            "whole pages",
            "max_pred_locks_per_page",
            value,
            "reload",
            "An index-only scan locks pages",
        )
    } else {
        let value = server.max_pred_locks_per_transaction.saturating_mul(4);
        (
            whole,
            "the whole table",
            "max_pred_locks_per_transaction",
            value,
            "restart",
            "A sequential scan locks the table",
        )
    };
    let reload = if then == "reload" { "\nSELECT pg_catalog.pg_reload_conf();" } else { "" };
    Some(Finding {
        evidence: format!(
            "Of {} that read it, {} got predicate locks on {unit} in place of rows, and can fail with SQLSTATE \
             40001 over rows that they never read.",
            count(transactions.len() as u64, "serializable transaction"),
            promoted.len(),
        ),
        remedy: format!(
            "Read fewer rows, or raise {setting} to {value} and {then}. {lookalike} whatever the limits are."
        ),
        remedy_sql: Some(format!("ALTER SYSTEM SET {setting} = {value};{reload}")),
        weight: promoted.len() as f64,
        ..Finding::about("predicate_lock_promotion", &promoted.first()?.subject)
    })
}
