//! Every VACUUM ends by scanning pg_class under one exclusive lock for the database.

use super::Facts;
use crate::evidence::FrozenId;
use crate::query::Query;
use crate::words::{citing, count, duration, number};
use crate::{Evidence, Finding, Severity};

const MANY_WAITS: u64 = 10;
const WAITS_PER_HUNDRED: u64 = 1;
/// Milliseconds.
const COSTLY_WAITING: f64 = 1000.0;

pub(super) fn check(&Facts { evidence, .. }: &Facts) -> Vec<Finding> {
    let is_contended = |lock: &&FrozenId| {
        lock.waits >= MANY_WAITS && lock.waits * 100 >= lock.acquired * WAITS_PER_HUNDRED
    };
    evidence.frozenid.iter().filter(is_contended).map(|lock| finding(lock, evidence)).collect()
}

fn finding(lock: &FrozenId, evidence: &Evidence) -> Finding {
    let in_database =
        evidence.statements.iter().filter(|it| it.database.dbid == lock.database.dbid);
    let vacuums = in_database
        .filter(|statement| Query::new(statement.query.as_deref()).command() == "vacuum");
    let vacuum = vacuums.max_by_key(|statement| statement.waits);
    let held = duration(lock.total_hold_time / lock.acquired.max(1) as f64);
    let by_hand = if evidence.server.major >= 16 {
        "Run VACUUM (SKIP_DATABASE_STATS) on the tables, and VACUUM (ONLY_DATABASE_STATS) now and then."
    } else {
        "Name many tables in one VACUUM, which takes the lock once."
    };
    Finding {
        severity: Severity::warning_if(lock.total_wait_time >= COSTLY_WAITING),
        evidence: format!(
            "{} of {} waited for the lock on the database's frozen XID, {} in all. Each held it for {held} on average.{}",
            number(lock.waits),
            count(lock.acquired.max(lock.waits), "vacuum"),
            duration(lock.total_wait_time),
            citing("Statement", vacuum.and_then(|it| it.query.as_deref())),
        ),
        remedy: format!("Vacuum less often; for autovacuum, raise autovacuum_naptime. {by_hand}"),
        queryid: vacuum.and_then(|statement| statement.queryid),
        last_seen: lock.last_wait,
        time_lost: Some(lock.total_wait_time),
        ..Finding::about("frozenid_contention", &lock.database)
    }
}
