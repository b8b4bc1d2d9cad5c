//! What a feature gives the sampler to do.

use std::sync::Mutex;

use pglockext_history::pile_ups::Sample;

use super::picture::Picture;
use super::spent::{Renamed, Spent};
use crate::pg::clock::Timestamp;
use crate::pg::sleepers::Sleeper;

/// One look at who sleeps.
pub struct Tick {
    pub at: Timestamp,
    /// The time that it stands for, in microseconds.
    pub span: u64,
    pub waiting: usize,
}

/// It runs in the sampler, which is in no database and must never wait for long.
pub trait Consumer {
    /// Follows every look, and the sample if there was one.
    fn tick(&mut self, _tick: &Tick) {}

    /// Where the active sessions' time has gone. It is called at each tick.
    fn spent(&mut self, _spent: &[Spent]) {}

    fn renamed(&mut self, _renamed: &[Renamed]) {}

    /// The picture is empty while nobody waits.
    fn sample(&mut self, _sample: &Sample, _picture: &Picture, _sleepers: &[Sleeper]) {}

    /// Work on a schedule of its own, whatever `sample_interval` is. It is called at each tick and
    /// wake-up, and returns how many microseconds may pass before the next call.
    fn patrol(&mut self) -> Option<u64> {
        None
    }

    /// When it would like the next sample, if that is sooner than usual.
    fn deadline(&self, _last: &Sample) -> Option<Timestamp> {
        None
    }
}

type Make = fn() -> Box<dyn Consumer>;

static MAKERS: Mutex<Vec<Make>> = Mutex::new(Vec::new());

/// For the time of preloading. `make` runs in the sampler, each time that it starts.
pub fn add_consumer(make: Make) {
    if let Ok(mut makers) = MAKERS.lock() {
        makers.push(make);
    }
}

pub(super) fn make_all() -> Vec<Box<dyn Consumer>> {
    MAKERS.lock().map(|makers| makers.iter().map(|make| make()).collect()).unwrap_or_default()
}
