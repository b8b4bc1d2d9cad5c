//! Past waits, incidents and deadlocks: what the sampler adds to the history's log, and the views of it.

mod causes;
mod incidents;
mod stories;
mod views;
mod waits;

use pglockext_history::pile_ups::Sample;

use crate::pg::clock::Timestamp;
use crate::pg::sleepers::Sleeper;
use crate::sampler::picture::Picture;
use crate::sampler::{self, Consumer};
use causes::CauseKeeper;
use incidents::Incidents;
use waits::Waits;

pub fn init() {
    sampler::add_consumer(|| {
        let (incidents, causes) = (Incidents::resume(), CauseKeeper::resume());
        Box::new(Recorder { incidents, waits: Waits::default(), causes })
    });
}

struct Recorder {
    incidents: Incidents,
    waits: Waits,
    causes: CauseKeeper,
}

impl Consumer for Recorder {
    fn sample(&mut self, sample: &Sample, picture: &Picture, sleepers: &[Sleeper]) {
        let pile_ups = self.incidents.observe(sample, picture);
        self.waits.observe(sample, picture, &pile_ups, sleepers);
        self.incidents.publish();
        self.causes.observe(sample, picture, &pile_ups);
    }

    /// To see whether a pile-up becomes an incident.
    fn deadline(&self, last: &Sample) -> Option<Timestamp> {
        self.incidents.next_deadline(last)
    }
}
