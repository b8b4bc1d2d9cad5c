//! Waits for lightweight locks and pins, which only sampling sees.

use super::Facts;
use super::waiting::LONG_WAIT;
use crate::evidence::{Evidence, LightWait, SampledEvidence};
use crate::words::{citing, duration, percent};
use crate::{Finding, Severity};

/// In milliseconds.
const NOTICEABLE: f64 = 2_000.0;
const COSTLY: f64 = 10_000.0;
/// Of all the time of active sessions.
const NOTICEABLE_SHARE: f64 = 0.1;
/// The findings that say why locks miss the fast path.
const FAST_PATH_FINDINGS: [&str; 6] = [
    "too_many_indexes",
    "unpruned_partitions",
    "generic_plan",
    "group_skew",
    "too_many_relations",
    "strong_lock_collision",
];
const FEWER_SESSIONS: &str = "Fewer sessions at a time, through a pool, help too: one that loses its \
    core while it has the lock stops all the others.";

fn of_kind(evidence: &Evidence, event: LightWait) -> impl Iterator<Item = &SampledEvidence> {
    evidence.sampled.iter().filter(move |it| it.event == event)
}

fn is_noticeable(it: &SampledEvidence, evidence: &Evidence) -> bool {
    it.time >= NOTICEABLE.max(NOTICEABLE_SHARE * evidence.active_time)
}

fn finding(name: &'static str, it: &SampledEvidence, evidence: &Evidence, what: &str) -> Finding {
    Finding {
        severity: Severity::warning_if(it.time >= COSTLY),
        evidence: format!(
            "Sessions waited {} for {what}: {} of all their active time.{}",
            duration(it.time),
            percent(it.time as u64, evidence.active_time as u64),
            citing("Statement", it.statement.query.as_deref()),
        ),
        queryid: it.statement.queryid,
        last_seen: Some(it.last_seen),
        time_lost: Some(it.time),
        ..Finding::about(name, &it.subject)
    }
}

pub(super) fn hot_pages(&Facts { evidence, .. }: &Facts) -> Vec<Finding> {
    let hot = of_kind(evidence, LightWait::BufferContent).filter(|it| is_noticeable(it, evidence));
    let finding = |it: &SampledEvidence| {
        let (name, remedy) = match it.relkind? {
            'i' => (
                "hot_index_page",
                "Keys that rise, such as those of a sequence or a clock, all go to an index's last page, \
                 and equal keys share one too. Partition the table by hash, which gives each partition \
                 its own last page, or lead the index with a column that differs between sessions.",
            ),
            'S' => (
                "hot_sequence",
                "Each nextval() locks the sequence's only page. With a cache, a session takes many \
                 values at once; they then come out of order, and with gaps.",
            ),
            _ => (
                "hot_heap_page",
                "The rows that sessions write or lock share a page. Give them a page each, by a low \
                 fillfactor and a rewrite, or partition the table by hash if they are new rows.",
            ),
        };
        let page = it.page.map_or("its pages".to_owned(), |page| format!("its page {page}"));
        let sequence = it.subject.relation_name.as_ref().filter(|_| it.relkind == Some('S'));
        Some(Finding {
            remedy: format!("{remedy} {FEWER_SESSIONS}"),
            remedy_sql: sequence.map(|name| format!("ALTER SEQUENCE {name} CACHE 1000;")),
            ..finding(name, it, evidence, &format!("the lock on {page} (BufferContent)"))
        })
    };
    hot.filter_map(finding).collect()
}

pub(super) fn held_pins(&Facts { evidence, .. }: &Facts) -> Vec<Finding> {
    let finding = |it: &SampledEvidence| {
        let page = it.page.map_or("one of its pages".to_owned(), |page| format!("its page {page}"));
        Finding {
            severity: Severity::critical_if(it.is_ongoing),
            remedy: "An open cursor or a paused scan pins its current page, and a vacuum that freezes, or \
                     its replay on a standby, must have the page to itself. Close that cursor, or end its \
                     transaction. The server does not record whose pin it is, but that session holds a \
                     lock on the relation: see pglockext.locks."
                .to_owned(),
            ..finding("held_pin", it, evidence, &format!("others to let go of {page} (BufferPin)"))
        }
    };
    of_kind(evidence, LightWait::BufferPin).filter(|it| it.time >= LONG_WAIT).map(finding).collect()
}

/// Gives each table's `LockManager` time to one finding that explains it, or else to one of its own.
pub(crate) fn charge_lock_manager(evidence: &Evidence, findings: &mut Vec<Finding>) {
    for it in of_kind(evidence, LightWait::LockManager) {
        let explains = |finding: &&mut Finding| {
            let is_on_statement = finding.place.relid == 0
                && finding.queryid.is_some_and(|id| it.statement.queryid == Some(id));
            FAST_PATH_FINDINGS.contains(&finding.finding)
                && (finding.place.key() == it.subject.key() || is_on_statement)
        };
        if let Some(finding) = findings.iter_mut().find(explains) {
            *finding.time_lost.get_or_insert(0.0) += it.time;
        } else if is_noticeable(it, evidence) {
            findings.push(Finding {
                remedy: format!(
                    "Its locks go through the shared lock table. The missed_ columns of \
                     pglockext.stat_relations say why: too many partitions or indexes in one \
                     transaction, or a strong lock. {FEWER_SESSIONS}"
                ),
                ..finding("lock_manager_waits", it, evidence, "the lock table (LockManager)")
            });
        }
    }
}
