//! Gives each cause of waiting to one rule, so that no second is counted twice.

use super::{Facts, group_by};
use crate::evidence::{CauseEvidence, PartyEvidence, RootKind};
use crate::words::{count, duration};
use crate::{Finding, Severity, gentler};

/// A wait of this many milliseconds is one that users notice.
pub(super) const LONG_WAIT: f64 = 500.0;

const STRONG_MODES: [&str; 4] =
    ["ShareLock", "ShareRowExclusiveLock", "ExclusiveLock", "AccessExclusiveLock"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Trouble {
    DdlQueue,
    IdleHolder,
    ExclusiveHold,
    AdvisoryKey,
    Rows,
}

impl CauseEvidence {
    pub(super) fn trouble(&self) -> Option<Trouble> {
        let is_long = self.is_stall && self.longest_wait >= LONG_WAIT;
        let is_exclusive =
            is_long && self.locktype == "relation" && STRONG_MODES.contains(&self.mode.as_str());
        let is_queue = self.queued.as_ref().is_some_and(|queued| queued.waited >= LONG_WAIT);
        Some(match self.root_kind {
            RootKind::Working if is_exclusive => Trouble::ExclusiveHold,
            RootKind::IdleInTransaction
                if is_exclusive && gentler::form(self.root.query.as_deref()).is_some() =>
            {
                Trouble::ExclusiveHold
            }
            _ if is_long && is_queue && !is_exclusive => Trouble::DdlQueue,
            RootKind::IdleInTransaction if is_long => Trouble::IdleHolder,
            _ if self.locktype == "advisory" => Trouble::AdvisoryKey,
            _ if self.is_on_rows => Trouble::Rows,
            _ => return None,
        })
    }
}

/// Causes that have one cure, and so make one finding.
pub(super) struct Group<'e> {
    /// One that lasts, or else the costliest.
    pub worst: &'e CauseEvidence,
    pub all: Vec<&'e CauseEvidence>,
}

pub(super) fn groups<'e, K: Ord>(
    facts: &Facts<'e>,
    trouble: Trouble,
    key: impl Fn(&'e CauseEvidence) -> K,
) -> impl Iterator<Item = Group<'e>> {
    let causes = facts.evidence.causes.iter().filter(move |cause| cause.trouble() == Some(trouble));
    group_by(causes, move |&cause| key(cause)).filter_map(|all| {
        let worst = all.iter().max_by_key(|cause| (cause.is_ongoing, cause.time_lost as u64))?;
        Some(Group { worst, all })
    })
}

impl Group<'_> {
    pub fn time_lost(&self) -> f64 {
        self.all.iter().map(|cause| cause.time_lost).sum()
    }

    /// The sentence that says what it cost.
    pub fn cost(&self) -> String {
        let peak = self.all.iter().map(|cause| cause.peak_waiters).max().unwrap_or_default();
        let stalls = self.all.iter().filter(|cause| cause.is_stall).count();
        format!(
            "Up to {} waited, and lost {}{}{}.",
            count(peak, "session"),
            duration(self.time_lost()),
            if stalls > 1 { format!(" on {stalls} occasions") } else { String::new() },
            self.worst.incident_id.map(|id| format!(" (incident {id})")).unwrap_or_default(),
        )
    }

    /// What to say before the remedy.
    pub fn first_aid(&self) -> &'static str {
        if self.worst.is_ongoing {
            "pglockext.blockers has the step that ends it now. "
        } else {
            ""
        }
    }

    /// A finding that still lacks its evidence and its remedy.
    pub fn finding(&self, name: &'static str) -> Finding {
        let worst = self.worst;
        Finding {
            severity: Severity::critical_if(worst.is_ongoing),
            subject: if worst.subject.relid == 0 {
                worst.object.clone()
            } else {
                worst.subject.name()
            },
            queryid: worst.root.queryid,
            last_seen: self.all.iter().map(|cause| cause.last_seen).max(),
            incident_id: worst.incident_id,
            time_lost: Some(self.time_lost()),
            ..Finding::about(name, &worst.subject)
        }
    }
}

impl PartyEvidence {
    /// "a session of role shop (application cart)"
    pub(super) fn in_words(&self) -> String {
        let application = self.application_name.as_deref().filter(|name| !name.is_empty());
        format!(
            "a session{}{}",
            self.usename.as_ref().map(|role| format!(" of role {role}")).unwrap_or_default(),
            application.map(|name| format!(" (application {name})")).unwrap_or_default(),
        )
    }
}
