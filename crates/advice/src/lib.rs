//! Advice from measured evidence. A rule is a function from [`Evidence`] to findings; docs/advice.md
//! states each one's thresholds.

pub mod evidence;
mod family;
mod finding;
mod query;
mod rules;
pub mod words;

use std::collections::HashSet;

pub use evidence::Evidence;
pub use finding::{Finding, Severity};

/// A schema of a thousand like tables has one problem, not a thousand.
const MOST_PER_RULE: usize = 20;

/// All findings, worst first.
pub fn advise(evidence: &Evidence) -> Vec<Finding> {
    let families = family::group(evidence);
    let mut all = Vec::new();
    for rule in rules::ALL {
        let mut findings = rule(evidence, &families);
        findings.sort_by(|a, b| a.severity.cmp(&b.severity).then(b.weight.total_cmp(&a.weight)));
        let mut seen = HashSet::new();
        findings.retain(|it| !is_of_load_run(it) || seen.insert((it.finding, it.subject.clone())));
        all.extend(findings.into_iter().take(MOST_PER_RULE));
    }
    all.sort_by_key(|finding| finding.severity);
    all
}

/// Each run of a sweep has a scratch database of its own, and the worst of them speaks for all.
fn is_of_load_run(finding: &Finding) -> bool {
    finding.place.datname.as_ref().is_some_and(|name| name.starts_with("pglockext_load_"))
}
