//! Roots that keep a lock too long.

use super::Facts;
use super::waiting::{Group, LONG_WAIT, Trouble, groups};
use crate::evidence::RootKind;
use crate::words::{citing, duration};
use crate::{Finding, Severity, gentler};

/// Milliseconds.
const COSTLY_WAITING: f64 = 10_000.0;

pub(super) fn idle(facts: &Facts) -> Vec<Finding> {
    let finding = |group: Group| {
        let root = &group.worst.root;
        let limit = |role: &String| {
            let role = role.replace('"', "\"\"");
            format!("ALTER ROLE \"{role}\" SET idle_in_transaction_session_timeout = '10s';")
        };
        Finding {
            evidence: format!(
                "It was held by {}, which sat idle in a transaction. {}{}",
                root.in_words(),
                group.cost(),
                citing("It took the lock with", root.query.as_deref()),
            ),
            remedy: format!(
                "{}Make the application commit before it does anything slow. As a safety net, set \
                 idle_in_transaction_session_timeout, which disconnects such a session, or \
                 pglockext.blocking_timeout, which does so only when others wait for it.",
                group.first_aid()
            ),
            remedy_sql: root.usename.as_ref().map(limit),
            ..group.finding("idle_in_transaction")
        }
    };
    groups(facts, Trouble::IdleHolder, |it| {
        (&it.root.usename, &it.root.application_name, it.subject.key())
    })
    .map(finding)
    .collect()
}

pub(super) fn exclusive(facts: &Facts) -> Vec<Finding> {
    const SHORTEN: &str =
        "Take the lock as late in the transaction as you can, and commit at once.";
    let finding = |group: Group| {
        let cause = group.worst;
        let is_idle = cause.root_kind == RootKind::IdleInTransaction;
        Finding {
            evidence: format!(
                "It was held in {} by {}{}, which kept others out for {}. {}{}",
                cause.mode,
                cause.root.in_words(),
                if is_idle { ", idle in a transaction" } else { "" },
                duration(cause.longest_wait),
                group.cost(),
                citing("It took the lock with", cause.root.query.as_deref()),
            ),
            remedy: format!(
                "{}{}{} pglockext.check_migration() finds such a statement beforehand, and \
                 pglockext.blocking_timeout in its session limits the stall.",
                group.first_aid(),
                gentler::form(cause.root.query.as_deref()).unwrap_or(SHORTEN),
                if is_idle { " And commit as soon as it has ended." } else { "" },
            ),
            ..group.finding("long_exclusive_lock")
        }
    };
    groups(facts, Trouble::ExclusiveHold, |it| (it.subject.key(), it.root.queryid))
        .map(finding)
        .collect()
}

pub(super) fn advisory(facts: &Facts) -> Vec<Finding> {
    let by_key = groups(facts, Trouble::AdvisoryKey, |it| (it.subject.dbid, &it.object));
    by_key
        .filter(|group| group.time_lost() >= LONG_WAIT)
        .map(|group| advisory_key(&group))
        .collect()
}

fn advisory_key(group: &Group) -> Finding {
    let cause = group.worst;
    let (what, remedy, severity) = if cause.is_stall && cause.root_kind == RootKind::Idle {
        (
            format!("It was left locked by {}, idle and in no transaction", cause.root.in_words()),
            "Use pg_advisory_xact_lock, which the end of the transaction releases. A session's lock \
             stays after an error, and on a connection that goes back to its pool. \
             pglockext.blocking_timeout ends such a session once others wait for it.",
            Severity::critical_if(cause.is_ongoing),
        )
    } else {
        (
            "Only one session at a time can hold it".to_owned(),
            "Use a key for each thing that needs protecting, or do less under this one. If one \
             session's work serves all, let the others use pg_try_advisory_xact_lock and move on.",
            Severity::warning_if(group.time_lost() >= COSTLY_WAITING),
        )
    };
    let first_aid = if severity == Severity::Critical { group.first_aid() } else { "" };
    Finding {
        severity,
        evidence: format!(
            "{what}. {}{}",
            group.cost(),
            citing("Taken with", cause.root.query.as_deref())
        ),
        remedy: format!("{first_aid}{remedy}"),
        ..group.finding("advisory_lock")
    }
}
