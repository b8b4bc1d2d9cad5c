//! Sampled time, by statement and wait event and by page. The sampler alone adds to these tables.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

use pglockext_core::Oid;
use zerocopy::FromZeros;

use super::segment::{Locked, WriteGuard};
use super::status;
use crate::pg::buffers::Page;
use crate::pg::clock::{self, Timestamp};
use crate::pg::wait_event::WaitEvent;
use crate::sql::error::Result;

/// How many places a key can have.
const WAYS: usize = 16;
/// A row that has not grown for this many microseconds goes before any that has.
const STALE: u64 = 3_600_000_000;
/// In microseconds. A minute later, a sample has a fiftieth of its weight.
const FADE: f64 = 15e6;

#[derive(Clone, Copy, PartialEq, Eq, Hash, FromZeros)]
pub struct WaitKey {
    pub userid: Oid,
    /// The session's database.
    pub dbid: Oid,
    /// 0 for none.
    pub queryid: i64,
    /// The relation's database, which is 0 for a shared catalog, and its OID, which is 0 for none.
    pub relation: (Oid, Oid),
    pub event: WaitEvent,
}

#[derive(Clone, Copy, FromZeros)]
pub struct SampledRow<K> {
    pub key: K,
    /// 0 in a free place.
    pub samples: u64,
    pub micros: u64,
    pub last_seen: Timestamp,
    /// `micros` at the last two calls of [`SampledTable::age`], the earlier one first.
    marks: [u64; 2],
    /// The time that had not faded by `last_seen`.
    unfaded: f64,
}

impl<K> SampledRow<K> {
    pub fn recent_micros(&self) -> u64 {
        self.micros.saturating_sub(self.marks[0])
    }

    /// The mean number of sessions, in which each moment counts the less the longer ago it was.
    pub fn sessions_lately(&self, now: Timestamp) -> f64 {
        self.unfaded * fading(self.last_seen, now) / FADE
    }
}

fn fading(from: Timestamp, to: Timestamp) -> f64 {
    (-(clock::elapsed(from, to) as f64) / FADE).exp()
}

pub struct SampledTable<K>(Locked<SampledRow<K>>);

pub static WAITS: SampledTable<WaitKey> = SampledTable(Locked::new(c"pglockext_waits"));
pub static PAGES: SampledTable<Page> = SampledTable(Locked::new(c"pglockext_pages"));

pub fn request() {
    WAITS.0.request(|| 16_384);
    PAGES.0.request(|| 2048);
}

impl<K: FromZeros + Copy + Sync + 'static> SampledTable<K> {
    /// The longest first.
    pub fn rows(&self) -> Result<Vec<SampledRow<K>>> {
        let mut rows: Vec<_> = self.0.read()?.iter().filter(|it| it.samples > 0).copied().collect();
        rows.sort_by_key(|row| std::cmp::Reverse(row.micros));
        Ok(rows)
    }

    /// `None` rather than a wait.
    pub fn try_edit(&self) -> Option<SampledEditor<K>> {
        self.0.try_write().map(SampledEditor)
    }

    /// Lets what was counted before the previous call expire from [`SampledRow::recent_micros`].
    pub fn age(&self) {
        let Ok(mut rows) = self.0.write() else { return };
        rows.iter_mut()
            .filter(|it| it.samples > 0)
            .for_each(|it| it.marks = [it.marks[1], it.micros]);
    }

    pub fn reset(&self) -> Result<()> {
        self.0.write()?.iter_mut().filter(|it| it.samples > 0).for_each(|it| it.samples = 0);
        Ok(())
    }
}

pub struct SampledEditor<K: 'static>(WriteGuard<SampledRow<K>>);

impl<K: Copy + Eq + Hash> SampledEditor<K> {
    fn places(&mut self, key: K) -> &mut [SampledRow<K>] {
        let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(key) as usize;
        let first = hash % (self.0.len() / WAYS) * WAYS;
        &mut self.0[first..][..WAYS]
    }

    pub fn add(&mut self, key: K, samples: u64, micros: u64, at: Timestamp) {
        let worth = |it: &SampledRow<K>| match it.samples {
            0 => (1, 0),
            _ if it.key == key => (0, 0),
            _ => (2 + u8::from(clock::elapsed(it.last_seen, at) < STALE), it.micros),
        };
        let Some(row) = self.places(key).iter_mut().min_by_key(|it| worth(it)) else { return };
        if row.samples == 0 || row.key != key {
            status::peek().inspect(|status| status.evicted.add((row.samples > 0).into()));
            *row = SampledRow {
                key,
                samples: 0,
                micros: 0,
                last_seen: at,
                marks: [0; 2],
                unfaded: 0.0,
            };
        }
        (row.samples, row.micros) = (row.samples + samples, row.micros + micros);
        row.unfaded = row.unfaded * fading(row.last_seen, at) + micros as f64;
        row.last_seen = row.last_seen.max(at);
    }

    /// Takes up to this much out of a row, and returns what it took.
    pub fn take(&mut self, key: K, samples: u64, micros: u64) -> (u64, u64) {
        let row = self.places(key).iter_mut().find(|it| it.samples > 0 && it.key == key);
        row.map_or((0, 0), |row| {
            let taken = (samples.min(row.samples), micros.min(row.micros));
            (row.samples, row.micros) = (row.samples - taken.0, row.micros - taken.1);
            taken
        })
    }
}
