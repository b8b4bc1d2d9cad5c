//! One row of advice.

use pglockext_core::Timestamp;

use crate::evidence::Subject;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// Sessions are stuck or failing now.
    Critical,
    /// It has cost time or transactions, and will again.
    Warning,
    /// Real, but cheap so far.
    #[default]
    Notice,
}

impl Severity {
    pub fn name(self) -> &'static str {
        match self {
            Self::Critical => "critical",
            Self::Warning => "warning",
            Self::Notice => "notice",
        }
    }

    pub(crate) fn warning_if(costly: bool) -> Self {
        if costly { Self::Warning } else { Self::Notice }
    }

    pub(crate) fn critical_if(ongoing: bool) -> Self {
        if ongoing { Self::Critical } else { Self::Warning }
    }
}

#[derive(Debug, Default)]
pub struct Finding {
    pub severity: Severity,
    /// The kind's stable name, on which dashboards depend.
    pub finding: &'static str,
    pub subject: String,
    pub evidence: String,
    pub remedy: String,
    pub remedy_sql: Option<String>,
    pub place: Subject,
    pub queryid: Option<i64>,
    pub last_seen: Option<Timestamp>,
    pub incident_id: Option<u64>,
    /// In milliseconds, where it is known.
    pub time_lost: Option<f64>,
    /// Orders the findings of one rule that have no `time_lost`; more is worse.
    pub(crate) weight: f64,
}

impl Finding {
    pub(crate) fn about(finding: &'static str, place: &Subject) -> Self {
        Self { finding, subject: place.name(), place: place.clone(), ..Self::default() }
    }
}
