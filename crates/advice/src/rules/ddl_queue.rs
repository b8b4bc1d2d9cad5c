//! A strong lock request that waits makes everyone who comes later wait behind it.

use std::collections::HashMap;

use super::{LONG_WAIT, group_by};
use crate::evidence::Wait;
use crate::family::Family;
use crate::words::{citing, count, duration};
use crate::{Evidence, Finding, Severity};

const STRONG_MODES: [&str; 4] =
    ["ShareLock", "ShareRowExclusiveLock", "ExclusiveLock", "AccessExclusiveLock"];

/// A waiting request, and the waits that it caused.
type Queue<'e> = (&'e Wait, Vec<&'e Wait>);

pub(super) fn check(evidence: &Evidence, _: &[Family]) -> Vec<Finding> {
    let on_relations = || evidence.waits.iter().filter(|wait| wait.locktype == "relation");
    let mut by_blocker: HashMap<_, Vec<&Wait>> = HashMap::new();
    for wait in on_relations() {
        by_blocker.entry((wait.blocker_pid, wait.subject.key())).or_default().push(wait);
    }
    let queues = on_relations().filter(|wait| is_patient_ddl(wait)).filter_map(|ddl| {
        let overlaps = |wait: &&Wait| {
            wait.started < ddl.started + ddl.wait_time
                && ddl.started < wait.started + wait.wait_time
        };
        let blocked = by_blocker.get(&(Some(ddl.pid), ddl.subject.key()))?;
        let behind: Vec<_> = blocked.iter().copied().filter(overlaps).collect();
        (!behind.is_empty()).then_some((ddl, behind))
    });
    group_by(queues, |(ddl, _)| ddl.subject.key()).filter_map(|queues| finding(&queues)).collect()
}

fn is_patient_ddl(wait: &Wait) -> bool {
    STRONG_MODES.contains(&wait.mode.as_str())
        && wait.wait_time >= LONG_WAIT
        && wait.outcome.as_deref() != Some("lock_timeout")
}

fn finding(queues: &[Queue]) -> Option<Finding> {
    let (ddl, _) =
        queues.iter().max_by_key(|(ddl, _)| (ddl.outcome.is_none(), ddl.wait_time as u64))?;
    let behind = || queues.iter().flat_map(|(_, behind)| behind);
    let lost: f64 = behind().map(|wait| wait.wait_time).sum();
    let ongoing = ddl.outcome.is_none();
    let (waited, first_aid) = if ongoing {
        (
            "has been waiting",
            "pglockext.blockers has the step that ends this queue. From now on, set",
        )
    } else {
        ("waited", "Set")
    };
    Some(Finding {
        severity: Severity::critical_if(ongoing),
        evidence: format!(
            "A request for {} {waited} {}, and no lock_timeout ended it. Behind {}, {} lost {}.{}",
            ddl.mode,
            duration(ddl.wait_time),
            if queues.len() == 1 {
                "it".to_owned()
            } else {
                format!("{} such requests", queues.len())
            },
            count(behind().count() as u64, "statement"),
            duration(lost),
            citing("Statement", ddl.query.as_deref()),
        ),
        remedy: format!(
            "{first_aid} a short lock_timeout in the session that runs DDL, and retry when it expires."
        ),
        remedy_sql: Some("SET lock_timeout = '200ms';".to_owned()),
        queryid: ddl.queryid,
        weight: lost,
        ..Finding::about("ddl_queue", &ddl.subject)
    })
}
