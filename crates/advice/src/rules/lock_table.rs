//! When the shared lock table is full, statements and new connections fail with "out of shared memory".

use super::overflow::{raise_size, raise_size_sql};
use crate::family::Family;
use crate::words::{citing, count, excerpt, number};
use crate::{Evidence, Finding, Severity};

pub(super) fn check(evidence: &Evidence, _: &[Family]) -> Vec<Finding> {
    let table = &evidence.lock_table;
    if !table.is_nearly_full() {
        return Vec::new();
    }
    let holder = match (table.top_pid, &table.top_gid) {
        (Some(pid), _) => format!("pid {pid}"),
        (_, Some(gid)) => format!("prepared transaction {}", excerpt(gid, 80)),
        _ => "unknown".to_owned(),
    };
    let hoard = evidence.hoard.as_ref();
    let query = hoard.and_then(|hoard| hoard.query.as_deref());
    let cure = match hoard.map(|hoard| hoard.locktype.as_str()) {
        Some("advisory") => {
            "Release advisory locks once they have served, and hold fewer at a time."
        }
        _ => "Split the work into transactions that each touch fewer tables and partitions.",
    };
    // Leaves the table about half empty at this load.
    let wanted = f64::from(evidence.server.max_locks_per_transaction) * table.used_percent / 50.0;
    let size = (wanted as u32).checked_next_power_of_two().unwrap_or(u32::MAX);
    vec![Finding {
        severity: Severity::critical_if(table.used_percent >= 100.0),
        finding: "lock_table_nearly_full",
        subject: query.map_or_else(|| holder.clone(), |query| excerpt(query, 80)),
        evidence: format!(
            "The shared lock table is at {:.0}% of its nominal size of {}. The top holder, {holder}, has {}{}.{}",
            table.used_percent,
            number(table.nominal_capacity),
            count(table.top_count.unwrap_or_default(), "lock"),
            hoard
                .map(|it| format!(", {} of them of type {}", number(it.count), it.locktype))
                .unwrap_or_default(),
            citing("Statement", query),
        ),
        remedy: format!("{cure} Or {}", raise_size(size)),
        remedy_sql: Some(raise_size_sql(size)),
        queryid: hoard.and_then(|hoard| hoard.queryid),
        ..Finding::default()
    }]
}
