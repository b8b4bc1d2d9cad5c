//! Keeps the causes of waiting, which advice reads, up to date.

use pglockext_history::causes::{Cause, Causes};
use pglockext_history::pile_ups::Sample;

use crate::pg::clock::Timestamp;
use crate::sampler::causes::{chains, describe};
use crate::sampler::picture::Picture;
use crate::store::history::notes::PileUpRef;
use crate::store::history::{count_dropped, log};

pub struct CauseKeeper {
    causes: Causes,
    history_began_at: Timestamp,
}

impl CauseKeeper {
    /// Ends what an earlier sampler left open.
    pub fn resume() -> Self {
        let earlier = log::causes().unwrap_or_default();
        let causes = Causes::after(log::last_cause());
        for cause in earlier.into_iter().filter(|cause| !cause.has_ended) {
            log::put_cause(&Cause { has_ended: true, ..cause });
        }
        Self { causes, history_began_at: log::began_at() }
    }

    /// `pile_ups` has one for each root.
    pub fn observe(&mut self, sample: &Sample, picture: &Picture, pile_ups: &[PileUpRef]) {
        if std::mem::replace(&mut self.history_began_at, log::began_at()) != self.history_began_at {
            self.causes = Causes::after(self.causes.last_id);
        }
        let mut chains = chains(picture);
        for (chain, pile_up) in chains.iter_mut().zip(pile_ups) {
            chain.incident_id = pile_up.incident_id(0);
        }
        let changed =
            self.causes.observe(sample, &chains, |it, subject| describe(picture, it, subject));
        log::set_last_cause(self.causes.last_id);
        for cause in changed {
            if !log::put_cause(&cause) && cause.has_ended {
                count_dropped();
            }
        }
    }
}
