//! Lock counters by statement, relation, lock and backend.

mod blocking;
mod info;
mod stat_backends;
mod stat_locks;
mod stat_relations;
mod stat_statements;

pub fn init() {
    crate::sampler::add_consumer(|| Box::new(blocking::BlockingTime::default()));
}
