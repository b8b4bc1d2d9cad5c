//! Adds the sampler's looks to the shared tables. While a reader has one, the samples wait here.

use std::hash::Hash;

use rustc_hash::FxHashMap;

use crate::pg::buffers::Page;
use crate::pg::clock::Timestamp;
use crate::sampler::{Consumer, Renamed, Spent};
use crate::store::history::count_dropped;
use crate::store::sampled::{PAGES, SampledTable, WAITS, WaitKey};

/// In case a reader is stopped for good.
const MOST_PENDING: usize = 100_000;

/// Samples, microseconds, and the time of the last.
struct Pending<K>(FxHashMap<K, (u64, u64, Timestamp)>);

impl<K> Default for Pending<K> {
    fn default() -> Self {
        Self(FxHashMap::default())
    }
}

impl<K: zerocopy::FromZeros + Copy + Sync + Eq + Hash + 'static> Pending<K> {
    fn add(&mut self, key: K, spent: &Spent) {
        if self.0.len() >= MOST_PENDING {
            return count_dropped();
        }
        let (samples, micros, at) = self.0.entry(key).or_default();
        (*samples, *micros, *at) = (*samples + 1, *micros + spent.micros, spent.at.max(*at));
    }

    fn flush(&mut self, table: &SampledTable<K>) {
        if let Some(mut editor) = (!self.0.is_empty()).then(|| table.try_edit()).flatten() {
            self.0
                .drain()
                .for_each(|(key, (samples, micros, at))| editor.add(key, samples, micros, at));
        }
    }
}

#[derive(Default)]
pub struct TimeRecorder {
    waits: Pending<WaitKey>,
    pages: Pending<Page>,
    renamed: Vec<Renamed>,
}

fn key_of(&Spent { userid, dbid, queryid, relation, event, .. }: &Spent) -> WaitKey {
    WaitKey { userid, dbid, queryid, relation: relation.unwrap_or_default(), event }
}

impl Consumer for TimeRecorder {
    fn spent(&mut self, spent: &[Spent]) {
        for it in spent {
            self.waits.add(key_of(it), it);
            it.page.inspect(|&page| self.pages.add(page, it));
        }
        self.waits.flush(&WAITS);
        self.pages.flush(&PAGES);
    }

    fn renamed(&mut self, renamed: &[Renamed]) {
        self.renamed.extend(renamed.iter().take(MOST_PENDING.saturating_sub(self.renamed.len())));
        let is_ready = !self.renamed.is_empty() && self.waits.0.is_empty();
        let Some(mut editor) = is_ready.then(|| WAITS.try_edit()).flatten() else { return };
        for Renamed { spent, samples, userid, queryid } in self.renamed.drain(..) {
            // A reset may have come in between.
            if let (samples @ 1.., micros) = editor.take(key_of(&spent), samples, spent.micros) {
                editor.add(
                    WaitKey { userid, queryid, ..key_of(&spent) },
                    samples,
                    micros,
                    spent.at,
                );
            }
        }
    }
}
