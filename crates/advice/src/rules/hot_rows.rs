//! Many transactions that want the same rows.

use super::Facts;
use super::waiting::{Group, Trouble, groups};
use crate::evidence::{CauseEvidence, StatementEvidence, Subject};
use crate::family::Family;
use crate::words::{citing, count, duration};
use crate::{Finding, Severity};

const MANY_WAITS: u64 = 100;
const WAITS_PER_HUNDRED: u64 = 5;
/// Milliseconds.
const NOTICED_WAITING: f64 = 1_000.0;
const COSTLY_WAITING: f64 = 10_000.0;
/// Waiters on one row.
const PILE: u64 = 3;
const CROWD: u64 = 16;
/// A waiter sleeps for the row, for its writer, and perhaps in the row queue. More are wake-ups in vain.
const WAITS_IN_A_CROWD: u64 = 4;

pub(super) fn check(facts: &Facts) -> Vec<Finding> {
    let (mut findings, mut reported) = (Vec::new(), Vec::new());
    for family in facts.families {
        if let Some(finding) = counted(family, facts) {
            findings.push(finding);
            reported.push(family);
        }
    }
    let is_pile = |group: &Group| {
        let is_costly = facts.evidence.is_of_span && group.time_lost() >= NOTICED_WAITING;
        (group.worst.is_ongoing || is_costly)
            && group.worst.peak_waiters >= PILE
            && !reported.iter().any(|family| family.has(group.worst.subject.key()))
    };
    let piles = groups(facts, Trouble::Rows, |it| (it.subject.key(), it.is_ongoing));
    findings.extend(piles.filter(is_pile).map(|group| pile(&group)));
    findings
}

fn counted(family: &Family, facts: &Facts) -> Option<Finding> {
    let on_tables = || family.members.iter().filter(|member| !member.is_index());
    let waits: u64 = on_tables().map(|member| member.row_waits).sum();
    let uses = on_tables().map(|member| member.eligible).max()?;
    if waits < MANY_WAITS || waits * 100 < uses * WAITS_PER_HUNDRED {
        return None;
    }
    let (own, others): (Vec<&CauseEvidence>, Vec<&CauseEvidence>) = (facts.evidence.causes.iter())
        .partition(|it| it.trouble() == Some(Trouble::Rows) && family.has(it.subject.key()));
    let lost = time_lost(family, &own, &others, on_tables().map(|it| it.row_wait_time).sum())?;
    let latest = own.iter().max_by_key(|cause| cause.last_seen);
    let statement = family.statements(|it| it.waited).max_by_key(|statement| statement.waits);
    // Tenants' statements can share an entry, and so an example. The sampler saw one on this table.
    let sampled = latest.and_then(|cause| cause.waiter.query.as_deref());
    let is_crowded =
        |it: &StatementEvidence| it.waits >= MANY_WAITS.max(it.executions * WAITS_IN_A_CROWD);
    let crowded = waits >= uses * WAITS_IN_A_CROWD || statement.is_some_and(is_crowded);
    Some(Finding {
        severity: Severity::warning_if(lost >= COSTLY_WAITING),
        evidence: format!(
            "Its rows were waited for {}, {:.1} for each lock on the table. Sessions lost {} behind them.{}",
            count(waits, "time"),
            waits as f64 / uses.max(1) as f64,
            duration(lost),
            citing("Statement", sampled.or(statement.and_then(|it| it.query.as_deref()))),
        ),
        queryid: latest.and_then(|it| it.waiter.queryid).or(statement.and_then(|it| it.queryid)),
        last_seen: family.last_seen(|it| it.waited),
        incident_id: latest.and_then(|cause| cause.incident_id),
        time_lost: Some(lost),
        ..with_remedy(&family.table, crowded && !facts.server.releases_early)
    })
}

/// The waiting whose root held a row of the table. `None` if its rows are mostly waited for because
/// their holders are themselves held up, or because of a stall that has its own finding.
fn time_lost(
    family: &Family,
    own: &[&CauseEvidence],
    others: &[&CauseEvidence],
    counted: f64,
) -> Option<f64> {
    let caused: f64 = own.iter().map(|cause| cause.time_lost).sum();
    let suffered = |in_stalls: bool| -> f64 {
        let causes = others.iter().filter(|cause| cause.is_stall == in_stalls);
        let times = causes.flat_map(|cause| &cause.for_rows).filter(|(key, _)| family.has(*key));
        times.map(|(_, time)| time).sum()
    };
    let is_explained = suffered(false) > caused || caused == 0.0 && suffered(true) > counted / 2.0;
    // The sampler sees little of very short waits, which the counters have in full.
    let unexplained = counted - suffered(false) - suffered(true);
    (!is_explained).then_some(caused.max(unexplained))
}

fn pile(group: &Group) -> Finding {
    let cause = group.worst;
    // One slow holder makes a pile too, and no queue helps with that.
    let Finding { remedy, .. } = with_remedy(&cause.subject, false);
    let waiting = if cause.is_ongoing {
        format!("{} are waiting for {}.", count(cause.peak_waiters, "session"), cause.object)
    } else {
        format!("Sessions queued for its rows. {}", group.cost())
    };
    Finding {
        severity: Severity::warning_if(cause.peak_waiters >= CROWD),
        evidence: waiting + &citing("Statement", cause.waiter.query.as_deref()),
        remedy,
        queryid: cause.waiter.queryid,
        ..group.finding("hot_rows")
    }
}

fn with_remedy(table: &Subject, suggests_setting: bool) -> Finding {
    const SPREAD: &str = "Update the hot row last in its transaction, spread a counter over several rows, or take \
                          jobs with FOR UPDATE SKIP LOCKED.";
    const SETTING: &str = "With pglockext.early_lock_release, another session can read data a moment before it is \
                           durable; no acknowledged commit is lost. If you accept that, set it for these sessions: \
                           they then take turns at the row, and do not hold it while a commit is flushed. If not, \
                           pglockext.row_queue = key_lock gives the turns alone.";
    Finding {
        remedy: if suggests_setting { format!("{SETTING} {SPREAD}") } else { SPREAD.to_owned() },
        remedy_sql: suggests_setting.then(|| "SET pglockext.early_lock_release = on;".to_owned()),
        ..Finding::about("hot_rows", table)
    }
}
