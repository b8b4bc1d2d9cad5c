//! Lock trouble that ends without a wait, or in an error. docs/failures.md describes it.

mod refusals;

use crate::lookup::report_lists::{self, List};

pub fn init() {
    report_lists::add(List { view: "refusals", order: "", limit: 100, query: None });
}
