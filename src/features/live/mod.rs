//! The locks and waits of this moment. These views also work without preloading.

mod blockers;
mod fastpath;
mod lock_table;
mod locks;
mod predicate_locks;
mod strong_locks;
mod waits;

use crate::sampler::{self, Consumer, Tick};

pub fn init() {
    sampler::add_consumer(|| Box::new(LockTablePeak));
}

struct LockTablePeak;

impl Consumer for LockTablePeak {
    fn tick(&mut self, _: &Tick) {
        crate::store::lock_table::note_peak();
    }
}
