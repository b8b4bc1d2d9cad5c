//! Advice from measured evidence. A rule is a function from [`Evidence`] to findings; docs/advice.md
//! states each one's thresholds.

pub mod evidence;
mod family;
mod finding;
mod query;
mod rules;
pub mod words;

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
        all.extend(findings.into_iter().take(MOST_PER_RULE));
    }
    all.sort_by_key(|finding| finding.severity);
    all
}
