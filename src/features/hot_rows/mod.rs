//! Rows that many sessions want at once.
//!
//! `early_release` keeps a row from being held through a commit's flush, and `queue` keeps a crowd
//! from waking at each commit. Each works alone, and one setting turns on both.

mod early_release;
mod queue;
mod settings;

pub fn init() {
    settings::define(early_release::watch_commits, queue::watch_queries);
    early_release::init();
    queue::init();
}
