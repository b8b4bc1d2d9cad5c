//! Lock trouble that ends without a wait, or in an error. docs/failures.md describes it.

mod detail;
mod refusals;
mod serialization;
mod setting;

use crate::lookup::report_lists::{self, List};

pub fn init() {
    setting::define();
    for (view, is_history) in [("refusals", false), ("serialization_failures", true)] {
        report_lists::add(List { view, order: "", limit: 100, is_history, query: None });
    }
}
