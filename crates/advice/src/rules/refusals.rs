//! A stuck holder stops a job queue without a single wait, since the other workers only skip.

use super::{Facts, group_by};
use crate::failures::StuckHold;
use crate::words::{citing, count, duration, list};
use crate::{Finding, Severity};

pub(super) fn check(facts: &Facts) -> Vec<Finding> {
    let by_holder = group_by(&facts.evidence.stuck_holds, |hold| (hold.pid, &hold.gid));
    by_holder.filter_map(|holds| finding(&holds)).collect()
}

fn finding(holds: &[&StuckHold]) -> Option<Finding> {
    // Ending its transaction would not free a session's lock.
    let hold = holds.iter().find(|hold| hold.is_session_lock).or(holds.first())?;
    let refusals = holds.iter().map(|hold| hold.refusals).sum();
    let mut objects: Vec<_> = holds.iter().map(|hold| hold.object.clone()).collect();
    objects.dedup();
    let who = match (hold.pid, &hold.gid) {
        (Some(pid), _) => format!("process {pid}, {}", hold.holder.in_words()),
        (None, gid) => format!("the prepared transaction {:?}", gid.as_deref().unwrap_or_default()),
    };
    let remedy = if hold.pid.is_none() {
        "Have its transaction manager end it, or run COMMIT PREPARED or ROLLBACK PREPARED."
    } else if hold.is_session_lock {
        "End that session, unless it holds the key by design, as an elected leader does. For a job, \
         use pg_try_advisory_xact_lock, which the end of the transaction releases."
    } else {
        "End that session, which rolls its job back for another worker. As a safety net, set \
         idle_in_transaction_session_timeout for the workers, above the time of their longest job."
    };
    Some(Finding {
        severity: Severity::critical_if(!hold.is_session_lock),
        subject: list(&objects),
        evidence: format!(
            "{} gave up on {} without waiting. The holder is {who}, which has been {} for {}.{}",
            count(refusals, "request"),
            list(&objects),
            if hold.is_running { "in one statement" } else { "idle" },
            duration(hold.still_for),
            citing("It took the lock with", hold.holder.query.as_deref()),
        ),
        remedy: remedy.to_owned(),
        remedy_sql: hold.remedy_sql.clone(),
        queryid: hold.holder.queryid,
        last_seen: holds.iter().map(|hold| hold.last_at).max(),
        weight: refusals as f64,
        ..Finding::about("stuck_holder", &hold.subject)
    })
}
