//! Deadlocks that recur on the same tables come from the application's order of locking.

use std::collections::BTreeSet;

use super::group_by;
use crate::evidence::DeadlockMember;
use crate::family::Family;
use crate::words::{citing, count, list};
use crate::{Evidence, Finding, Severity};

const REPEATED: usize = 2;

type Cycle<'e> = Vec<&'e DeadlockMember>;

pub(super) fn check(evidence: &Evidence, _: &[Family]) -> Vec<Finding> {
    let cycles = group_by(&evidence.deadlocks, |member| member.deadlock_id);
    group_by(cycles, |cycle| {
        cycle.iter().map(|member| member.subject.key()).collect::<BTreeSet<_>>()
    })
    .filter(|cycles| cycles.len() >= REPEATED)
    .filter_map(|cycles| finding(&cycles))
    .collect()
}

fn finding(cycles: &[Cycle]) -> Option<Finding> {
    let latest = cycles.last()?;
    let victim = latest.iter().find(|member| member.victim).or(latest.first())?;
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
            "{} in the last day, the latest (deadlock_id {}) among {}.{}",
            count(cycles.len() as u64, "deadlock"),
            victim.deadlock_id,
            count(latest.len() as u64, "transaction"),
            citing("Its victim ran", victim.query.as_deref()),
        ),
        remedy: format!("{cure} Until then, retry on SQLSTATE 40P01."),
        queryid: victim.queryid,
        weight: cycles.len() as f64,
        ..Finding::about("repeated_deadlocks", &victim.subject)
    })
}

fn awaited(member: &DeadlockMember) -> String {
    match &member.locktype {
        Some(locktype) if member.subject.relid == 0 => format!("{locktype} locks"),
        _ => member.subject.name(),
    }
}
