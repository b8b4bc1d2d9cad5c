//! Many transactions that want the same rows.

use std::collections::HashMap;

use super::group_by;
use crate::evidence::{RelationKey, Server, Statement, Subject, Wait};
use crate::family::Family;
use crate::words::{citing, count, duration};
use crate::{Evidence, Finding, Severity};

const MANY_WAITS: u64 = 100;
const WAITS_PER_HUNDRED: u64 = 5;
/// Milliseconds.
const COSTLY_WAITING: f64 = 10_000.0;
/// Waiters on one row.
const PILE: usize = 3;
const CROWD: usize = 16;
/// A waiter sleeps for the row, for its writer, and perhaps in the row queue. More are wake-ups in vain.
const WAITS_IN_A_CROWD: u64 = 4;

pub(super) fn check(evidence: &Evidence, families: &[Family]) -> Vec<Finding> {
    let mut piles = piles(evidence);
    let mut findings = Vec::new();
    for family in families {
        if let Some(finding) = counted(family, &evidence.server) {
            family.members.iter().for_each(|member| _ = piles.remove(&member.subject.key()));
            findings.push(finding);
        }
    }
    let mut piles: Vec<_> = piles.into_iter().collect();
    piles.sort_by_key(|(key, _)| *key);
    findings.extend(piles.iter().map(|(_, pile)| ongoing(pile)));
    findings
}

/// The largest pile of each table.
fn piles(evidence: &Evidence) -> HashMap<RelationKey, Vec<&Wait>> {
    let waits_for_row =
        |wait: &&Wait| wait.outcome.is_none() && wait.wait_reason.as_deref() == Some("row");
    let waits = evidence.waits.iter().filter(waits_for_row).filter(|wait| wait.subject.relid != 0);
    let mut piles: Vec<_> = group_by(waits, |&wait| (wait.subject.key(), &wait.object)).collect();
    piles.sort_by_key(Vec::len);
    piles
        .into_iter()
        .filter(|pile| pile.len() >= PILE)
        .map(|pile| (pile[0].subject.key(), pile))
        .collect()
}

fn counted(family: &Family, server: &Server) -> Option<Finding> {
    let on_tables = || family.members.iter().filter(|member| !member.is_index());
    let waits: u64 = on_tables().map(|member| member.row_waits).sum();
    let uses = on_tables().map(|member| member.eligible).max()?;
    if waits < MANY_WAITS || waits * 100 < uses * WAITS_PER_HUNDRED {
        return None;
    }
    let lost: f64 = on_tables().map(|member| member.row_wait_time).sum();
    let statement = family.top_statement(|statement| statement.waits);
    let is_crowded = |it: &Statement| it.waits >= MANY_WAITS.max(it.executions * WAITS_IN_A_CROWD);
    let crowded = waits >= uses * WAITS_IN_A_CROWD || statement.is_some_and(is_crowded);
    Some(Finding {
        severity: Severity::warning_if(lost >= COSTLY_WAITING),
        evidence: format!(
            "Its rows were waited for {}, {:.1} for each lock on the table, and {} in all.{}",
            count(waits, "time"),
            waits as f64 / uses.max(1) as f64,
            duration(lost),
            citing("Statement", statement.and_then(|it| it.query.as_deref())),
        ),
        queryid: statement.and_then(|statement| statement.queryid),
        weight: lost,
        ..with_remedy(&family.table, crowded && !server.row_queue_is_on)
    })
}

/// `pile` is not empty.
fn ongoing(pile: &[&Wait]) -> Finding {
    let first = pile[0];
    Finding {
        severity: Severity::warning_if(pile.len() >= CROWD),
        evidence: format!(
            "{} are waiting for {}.{}",
            count(pile.len() as u64, "session"),
            first.object.as_deref().unwrap_or("one row"),
            citing("Statement", first.query.as_deref()),
        ),
        weight: pile.iter().map(|wait| wait.wait_time).sum(),
        // One slow holder makes a pile too, and no queue helps with that.
        ..with_remedy(&first.subject, false)
    }
}

fn with_remedy(table: &Subject, suggests_queue: bool) -> Finding {
    const SPREAD: &str = "Update the hot row last in its transaction, spread a counter over several rows, or take \
                          jobs with FOR UPDATE SKIP LOCKED.";
    const QUEUE: &str = "Each commit wakes a crowd of waiters: set pglockext.row_queue for these sessions, so that \
                         they take turns (the table needs a primary key).";
    Finding {
        remedy: if suggests_queue { format!("{QUEUE} {SPREAD}") } else { SPREAD.to_owned() },
        remedy_sql: suggests_queue.then(|| "SET pglockext.row_queue = key_lock;".to_owned()),
        ..Finding::about("hot_rows", table)
    }
}
