//! DDL that cannot get its lock: it makes all who come later wait, or else it gives up.

use super::Facts;
use super::waiting::{Group, Trouble, groups};
use crate::evidence::{CauseEvidence, RootKind, Subject, Timeouts};
use crate::words::{citing, count, duration};
use crate::{Finding, Severity};

const REPEATED: u64 = 3;
const LOW_PRIORITY: &str = "SET pglockext.lock_priority = low;";

pub(super) fn queues(facts: &Facts) -> Vec<Finding> {
    let key =
        |cause: &CauseEvidence| (cause.subject.key(), cause.root_kind == RootKind::Autovacuum);
    groups(facts, Trouble::DdlQueue, key).filter_map(|group| queue(&group)).collect()
}

fn queue(group: &Group) -> Option<Finding> {
    let (cause, ddl) = (group.worst, group.worst.queued.as_ref()?);
    let (remedy, remedy_sql) = past_autovacuum(cause).unwrap_or_else(|| {
        let remedy = "Run DDL with pglockext.lock_priority = low, so that others pass while it waits. \
                      That does not apply once its transaction holds a lock that stops reads or \
                      writes: there, set a short lock_timeout, and retry when it expires.";
        (format!("{remedy}{}", about_root(cause)), Some(LOW_PRIORITY.to_owned()))
    });
    Some(Finding {
        evidence: format!(
            "A request for {} {} {} for {}, and others queued behind it. {}{}{}",
            ddl.mode,
            if cause.is_ongoing { "has waited" } else { "waited" },
            duration(ddl.waited),
            root(cause),
            group.cost(),
            citing("The root ran", cause.root.query.as_deref()),
            citing("Statement", ddl.party.query.as_deref()),
        ),
        remedy: format!("{}{remedy}", group.first_aid()),
        remedy_sql,
        queryid: ddl.party.queryid,
        ..group.finding("ddl_queue")
    })
}

pub(super) fn timeouts(facts: &Facts) -> Vec<Finding> {
    let repeated = facts.evidence.timeouts.iter().filter(|it| it.count >= REPEATED);
    repeated.map(|timeouts| timeout(timeouts, facts)).collect()
}

fn timeout(Timeouts { subject, count: tries, last }: &Timeouts, facts: &Facts) -> Finding {
    let on_table =
        |cause: &&CauseEvidence| cause.subject.key() == subject.key() && !cause.is_on_rows;
    let cause = facts.evidence.causes.iter().filter(on_table).max_by_key(|cause| cause.last_seen);
    let statement = last.statement.and_then(|it| facts.evidence.statements.get(it));
    let (remedy, remedy_sql) = cause.and_then(past_autovacuum).unwrap_or_else(|| {
        let remedy = "With pglockext.lock_priority = low it can wait for as long as it takes, since \
                      others pass meanwhile. Or keep the short lock_timeout, and retry once the \
                      transaction in its way has ended; pglockext.locks shows who holds the table.";
        let sql = format!("{LOW_PRIORITY}\nSET lock_timeout = '10min';");
        (format!("{remedy}{}", cause.map(about_root).unwrap_or_default()), Some(sql))
    });
    Finding {
        severity: Severity::Warning,
        evidence: format!(
            "{} to lock it for DDL timed out in a row{}.{}{}",
            count(*tries, "attempt"),
            cause.map(|cause| format!(", behind {}", root(cause))).unwrap_or_default(),
            citing("The root ran", cause.and_then(|cause| cause.root.query.as_deref())),
            citing("Statement", statement.and_then(|it| it.query.as_deref())),
        ),
        remedy,
        remedy_sql,
        queryid: statement.and_then(|it| it.queryid),
        last_seen: last.at,
        incident_id: cause.and_then(|cause| cause.incident_id),
        weight: *tries as f64,
        ..Finding::about("ddl_timeouts", subject)
    }
}

fn root(cause: &CauseEvidence) -> String {
    match cause.root_kind {
        RootKind::Autovacuum => "autovacuum".to_owned(),
        RootKind::WraparoundAutovacuum => "an autovacuum that prevents wraparound".to_owned(),
        RootKind::NoSession => "a prepared transaction or recovery".to_owned(),
        RootKind::IdleInTransaction => format!("{}, idle in a transaction", cause.root.in_words()),
        RootKind::Working | RootKind::Idle => cause.root.in_words(),
    }
}

fn about_root(cause: &CauseEvidence) -> &'static str {
    match cause.root_kind {
        RootKind::IdleInTransaction => {
            " And make the root's application commit before it does anything slow; \
             pglockext.blocking_timeout on its role would have ended it."
        }
        RootKind::Working => {
            " pglockext.blocking_timeout on the root's role would have cancelled it."
        }
        RootKind::WraparoundAutovacuum => {
            " Such an autovacuum never gives way, so the DDL gets through only once it has finished."
        }
        _ => "",
    }
}

/// The server cancels an autovacuum only for a request that has waited for `deadlock_timeout`.
fn past_autovacuum(cause: &CauseEvidence) -> Option<(String, Option<String>)> {
    let remedy = "Autovacuum gives way only to a request that has waited for deadlock_timeout, so a \
                  shorter lock_timeout fails every time. Start the DDL's transaction by locking the \
                  table in SHARE UPDATE EXCLUSIVE mode: that evicts autovacuum, and lets readers and \
                  writers pass meanwhile. So does pglockext.lock_priority = low, with a longer \
                  lock_timeout.";
    (cause.root_kind == RootKind::Autovacuum)
        .then(|| (remedy.to_owned(), lock_first(&cause.subject)))
}

fn lock_first(table: &Subject) -> Option<String> {
    Some(format!(
        "BEGIN;\nSET LOCAL lock_timeout = 0;\nLOCK TABLE ONLY {} IN SHARE UPDATE EXCLUSIVE MODE;\n\
         SET LOCAL lock_timeout = '200ms';\n-- Your DDL goes here.\nCOMMIT;",
        table.relation_name.as_ref()?
    ))
}
