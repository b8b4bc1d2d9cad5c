//! Sampled time for every wait event: by statement and relation, by page, and by schema.

mod hot_pages;
mod recorder;
mod stat_schemas;
mod stat_waits;

pub fn init() {
    crate::sampler::add_consumer(|| Box::<recorder::TimeRecorder>::default());
}
