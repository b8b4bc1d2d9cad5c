//! Advice from measured evidence. A rule is a function from [`Evidence`] to findings; docs/advice.md
//! states each one's thresholds.

pub mod evidence;
pub mod failures;
mod family;
mod finding;
mod gentler;
mod query;
mod rules;
mod sizing;
pub mod words;

use std::cmp::Ordering;

pub use evidence::Evidence;
pub use finding::{Finding, Severity};

/// A schema of a thousand like tables has one problem, not a thousand.
const MOST_PER_RULE: usize = 20;

/// All findings, worst first.
pub fn advise(evidence: &Evidence) -> Vec<Finding> {
    let families = family::group(evidence);
    let facts = rules::Facts::new(evidence, &families);
    let mut all = Vec::new();
    for rule in rules::ALL {
        let mut findings = rule(&facts);
        findings.sort_by(|a, b| worst_first(a, b).then(b.weight.total_cmp(&a.weight)));
        all.extend(findings.into_iter().take(MOST_PER_RULE));
    }
    rules::sampled::charge_lock_manager(evidence, &mut all);
    all.sort_by(worst_first);
    all
}

fn worst_first(a: &Finding, b: &Finding) -> Ordering {
    let lost = |finding: &Finding| finding.time_lost.unwrap_or(0.0);
    a.severity.cmp(&b.severity).then(lost(b).total_cmp(&lost(a)))
}
