//! Deadlocks that recur on the same tables come from the application's order of locking.

use std::collections::BTreeSet;

use super::{Facts, group_by};
use crate::evidence::DeadlockMember;
use crate::words::{citing, count, list};
use crate::{Finding, Severity};

const REPEATED: usize = 2;
const MEMBERS_SHOWN: usize = 3;

type Cycle<'e> = Vec<&'e DeadlockMember>;

pub(super) fn check(facts: &Facts) -> Vec<Finding> {
    let cycles = group_by(&facts.evidence.deadlocks, |member| member.deadlock_id);
    group_by(cycles, |cycle| {
        cycle.iter().map(|member| member.subject.key()).collect::<BTreeSet<_>>()
    })
    .filter(|cycles| cycles.len() >= REPEATED)
    .filter_map(|cycles| finding(&cycles))
    .collect()
}

fn finding(cycles: &[Cycle]) -> Option<Finding> {
    let latest = cycles.last()?;
    let victim = latest.first()?;
    let names: BTreeSet<String> = latest.iter().map(|member| awaited(member)).collect();
    let all_are =
        |locktype: &str| latest.iter().all(|member| member.locktype.as_deref() == Some(locktype));
    let cure = match names.len() {
        1 if all_are("relation") => {
            "Take the strongest table lock first: two transactions that both upgrade deadlock."
        }
        1 if all_are("advisory") => "Take advisory locks in the order of their keys.",
        1 => {
            "Lock the rows in one order everywhere, for example first by SELECT ... ORDER BY key FOR UPDATE."
        }
        _ => "Touch these in the same order in every transaction.",
    };
    Some(Finding {
        severity: Severity::Warning,
        subject: list(&Vec::from_iter(names)),
        evidence: format!(
            "{}, the latest (deadlock_id {}) among {}.{}",
            count(cycles.len() as u64, "deadlock"),
            victim.deadlock_id,
            count(latest.len() as u64, "transaction"),
            latest.iter().take(MEMBERS_SHOWN).map(|member| its_part(member)).collect::<String>(),
        ),
        remedy: format!("{cure} Until then, retry on SQLSTATE 40P01."),
        queryid: victim.party.queryid,
        last_seen: Some(victim.detected_at),
        weight: cycles.len() as f64,
        ..Finding::about("repeated_deadlocks", &victim.subject)
    })
}

fn its_part(DeadlockMember { party, lock_query, .. }: &DeadlockMember) -> String {
    let who = party.in_words();
    citing(&format!("In {who}, first"), lock_query.as_deref())
        + &citing(&format!("In {who}, then"), party.query.as_deref())
}

fn awaited(member: &DeadlockMember) -> String {
    match &member.locktype {
        Some(locktype) if member.subject.relid == 0 => format!("{locktype} locks"),
        _ => member.subject.name(),
    }
}
