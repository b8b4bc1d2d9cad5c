//! Adds the sampler's time up by the second, and publishes it in shared memory.

use std::collections::BTreeMap;

use pglockext_archive::SECOND;
use pglockext_archive::slice::{EventTable, Spell, TimeKey, TimeSums};

use crate::pg::clock::Timestamp;
use crate::store::history::{log, settings, slices};

/// A second stays open this much longer. A sample that comes later still makes a second slice for it.
const GRACE: i64 = SECOND / 4;
/// Publishing takes time for each key, so with many it is done less often.
const PAUSE_PER_KEY: i64 = 500;

pub struct TimelineRecorder {
    pub events: EventTable,
    /// By their start.
    open: BTreeMap<Timestamp, TimeSums>,
    has_news: bool,
    published_at: Timestamp,
    history_began_at: Timestamp,
}

impl TimelineRecorder {
    /// Keeps what an earlier sampler left open.
    pub fn resume() -> Self {
        slices::seal_all();
        let (events, open) = Default::default();
        Self { events, open, has_news: false, published_at: 0, history_began_at: log::began_at() }
    }

    /// One session, for the `micros` before `at`.
    pub fn add(&mut self, at: Timestamp, micros: u64, key: TimeKey) {
        self.forget_if_reset();
        if at >= self.history_began_at {
            let second = at - at.rem_euclid(SECOND);
            let start = at.saturating_sub_unsigned(micros).max(second);
            self.open.entry(second).or_default().add(key, Spell { micros, start, end: at + 1 });
            self.has_news = true;
        }
    }

    pub fn publish(&mut self, now: Timestamp) {
        self.forget_if_reset();
        let next_tick = now.saturating_add_unsigned(settings::sample_interval());
        // One from the future is over too, since the clock was set back.
        let is_over =
            |&second: &Timestamp, _: &mut _| now < second || next_tick >= second + SECOND + GRACE;
        let over = self.open.extract_if(.., is_over);
        let sealed: Vec<_> = over.map(|(_, slice)| slice.encode(&self.events)).collect();
        let keys: usize = self.open.values().map(|slice| slice.0.len()).sum();
        if !sealed.is_empty()
            || self.has_news && now - self.published_at >= keys as i64 * PAUSE_PER_KEY
        {
            let open: Vec<_> = self.open.values().map(|slice| slice.encode(&self.events)).collect();
            slices::publish(&sealed, &open);
            (self.has_news, self.published_at) = (false, now);
        }
    }

    fn forget_if_reset(&mut self) {
        if std::mem::replace(&mut self.history_began_at, log::began_at()) != self.history_began_at {
            self.open.clear();
            self.has_news = true;
        }
    }
}
