//! Sampled time for every wait event: by statement and relation, by page, and by schema.

mod hot_pages;
mod recorder;
mod stat_schemas;
mod stat_waits;

use crate::lookup::report_lists::{self, List};

pub fn init() {
    for view in ["stat_waits", "hot_pages"] {
        report_lists::add(List { view, order: "", limit: 100, is_history: false, query: None });
    }
    crate::sampler::add_consumer(|| Box::<recorder::TimeRecorder>::default());
}
