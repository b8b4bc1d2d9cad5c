//! A session that does nothing while others wait for its transaction's locks.

use super::{LONG_WAIT, group_by};
use crate::evidence::Wait;
use crate::family::Family;
use crate::words::{citing, count, duration};
use crate::{Evidence, Finding, Severity};

pub(super) fn check(evidence: &Evidence, _: &[Family]) -> Vec<Finding> {
    let behind_idle_root = |wait: &&Wait| {
        wait.wait_time >= LONG_WAIT
            && wait
                .root_state
                .as_ref()
                .is_some_and(|state| state.starts_with("idle in transaction"))
    };
    let waits = evidence.waits.iter().filter(behind_idle_root);
    group_by(waits, |&wait| (&wait.root_usename, &wait.root_application_name, wait.subject.key()))
        .filter_map(|waits| finding(&waits))
        .collect()
}

fn finding(waits: &[&Wait]) -> Option<Finding> {
    let worst = waits.iter().max_by_key(|wait| (wait.outcome.is_none(), wait.wait_time as u64))?;
    let lost: f64 = waits.iter().map(|wait| wait.wait_time).sum();
    let ongoing = worst.outcome.is_none();
    let role = worst.root_usename.as_deref();
    let application = worst.root_application_name.as_deref().filter(|name| !name.is_empty());
    let first_aid = match worst.root_pid {
        Some(pid) if ongoing => {
            format!("pglockext.blockers has the step that frees those behind pid {pid}. ")
        }
        _ => String::new(),
    };
    let mut finding = Finding {
        severity: Severity::critical_if(ongoing),
        evidence: format!(
            "A session{}{} sat idle in a transaction while {} lost {} behind it.{}",
            role.map(|role| format!(" of role {role}")).unwrap_or_default(),
            application.map(|name| format!(" (application {name})")).unwrap_or_default(),
            count(waits.len() as u64, "statement"),
            duration(lost),
            citing("It took the lock with", worst.root_lock_query.as_deref()),
        ),
        remedy: format!(
            "{first_aid}Make the application commit before it does anything slow. As a safety net, set \
             idle_in_transaction_session_timeout, which disconnects such a session."
        ),
        remedy_sql: role.map(|role| {
            format!(
                "ALTER ROLE \"{}\" SET idle_in_transaction_session_timeout = '10s';",
                role.replace('"', "\"\"")
            )
        }),
        queryid: worst.root_lock_queryid,
        weight: lost,
        ..Finding::about("idle_in_transaction", &worst.subject)
    };
    if let (0, Some(object)) = (worst.subject.relid, &worst.object) {
        finding.subject.clone_from(object);
    }
    Some(finding)
}
