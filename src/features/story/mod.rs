//! What a blocker's transaction has done, and which rows are waited for. docs/story.md describes it.

mod hot_rows;
mod statements;

use crate::lookup::report_lists::{self, List};

pub fn init() {
    report_lists::add(List { view: "hot_rows", order: "", limit: 20, query: None });
}
