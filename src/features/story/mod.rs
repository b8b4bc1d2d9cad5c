//! What a blocker's transaction has done, and which rows are waited for. docs/story.md describes it.

mod hot_rows;
mod statements;

pub fn init() {}
