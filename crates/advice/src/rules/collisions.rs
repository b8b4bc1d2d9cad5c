//! A strong lock closes the fast path to every relation that shares its counter.

use pglockext_core::tag::FIRST_USER_OID;

use super::Facts;
use super::overflow::COSTLY_MISSES;
use crate::evidence::RelationEvidence;
use crate::words::{number, percent};
use crate::{Evidence, Finding, Severity};

const MANY_MISSES: u64 = 100;
const MISSES_PER_HUNDRED: u64 = 5;

pub(super) fn check(&Facts { evidence, .. }: &Facts) -> Vec<Finding> {
    let suffers = |relation: &&RelationEvidence| {
        is_users(relation)
            && !relation.is_dropped
            && relation.missed_collision >= MANY_MISSES
            && relation.missed_collision * 100 >= relation.eligible * MISSES_PER_HUNDRED
    };
    evidence
        .relations
        .iter()
        .filter(suffers)
        .filter_map(|victim| finding(victim, evidence))
        .collect()
}

/// Any large migration collides with its own catalog lookups, which harms nobody.
fn is_users(relation: &RelationEvidence) -> bool {
    relation.subject.relid >= FIRST_USER_OID
}

fn finding(victim: &RelationEvidence, evidence: &Evidence) -> Option<Finding> {
    let counter = victim.counter?;
    let (culprit, remedy) = culprit(victim, counter, evidence);
    Some(Finding {
        severity: Severity::warning_if(victim.missed_collision >= COSTLY_MISSES),
        evidence: format!(
            "{} of its locks ({}) lost the fast path to a strong lock on another relation of counter {counter}.{culprit}",
            number(victim.missed_collision),
            percent(victim.missed_collision, victim.eligible),
        ),
        remedy,
        last_seen: victim.missed.at,
        weight: victim.missed_collision as f64,
        ..Finding::about("strong_lock_collision", &victim.subject)
    })
}

/// A sentence that names the other relation, and the remedy.
fn culprit(victim: &RelationEvidence, counter: u32, evidence: &Evidence) -> (String, String) {
    const BRIEFLY: &str = "Commit soon after DDL, TRUNCATE or LOCK, or use the CONCURRENTLY form";
    let own = victim.subject.key();
    if let Some(lock) =
        evidence.strong_locks.iter().find(|it| it.counter == counter && it.subject.key() != own)
    {
        let holder = lock
            .pid
            .map_or_else(|| "a prepared transaction".to_owned(), |pid| format!("pid {pid}"));
        let name = lock.subject.name();
        let seen = format!(" Now {holder} holds {} on {name}.", lock.mode);
        return (seen, format!("End the transaction that locks {name}. {BRIEFLY}."));
    }
    let shares_counter =
        |other: &&RelationEvidence| other.counter == Some(counter) && other.subject.key() != own;
    let others = evidence
        .relations
        .iter()
        .filter(shares_counter)
        .filter(|other| other.ineligible > 0 && is_users(other));
    match others.max_by_key(|other| other.ineligible).map(|other| other.subject.name()) {
        Some(name) => (format!(" The likeliest is {name}."), format!("{BRIEFLY}, on {name}.")),
        None => (
            String::new(),
            format!("{BRIEFLY}. While it happens, pglockext.strong_locks names the relation."),
        ),
    }
}
