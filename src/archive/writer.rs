//! Takes what is new from shared memory to the disk, a round at a time.

use std::collections::BTreeMap;
use std::io;
use std::sync::atomic::Ordering::Relaxed;

use pglockext_archive::SECOND;
use pglockext_archive::appender::{self, Appender, DiskLimits};
use pglockext_archive::events::Sieve;
use pglockext_archive::folder::{Folder, SeriesFile};
use pglockext_archive::frame::Stored;
use pglockext_archive::ids::{CRASH_GAP, LastIds};
use pglockext_archive::labels::{KnownLabels, LabelKey};
use pglockext_archive::rollup::Rollup;
use pglockext_archive::series::Series;

use super::feeds::{self, Batch, Feed};
use super::{lasting, lifecycle, past, path, settings, status};
use crate::pg::clock::{self, Timestamp};
use crate::pg::report;
use crate::store::history::{self, slices};

const TRIM_PERIOD: i64 = 60 * SECOND;
/// A flood of records must not keep the writer from its other series.
const MAX_BATCHES: usize = 64;
const CHECKS_PER_ROUND: usize = 64;

#[derive(Default)]
pub struct Writer {
    files: Option<Files>,
    /// As they were at the last round that opened the folder, and when that was.
    limits: Option<(DiskLimits, Timestamp)>,
    /// What the files of those that last hold.
    lasting: BTreeMap<Series, Vec<Stored>>,
    ids: Option<LastIds>,
    pub is_failing: bool,
}

/// What is known of the series' files.
struct Files {
    appender: Appender,
    labels: KnownLabels,
    rollup: Rollup,
    /// Those from before this writer, which it reads once to count their damage.
    unchecked: Vec<SeriesFile>,
}

impl Writer {
    /// What a failure leaves out stays in memory for the next round.
    pub fn round(&mut self, is_final: bool) {
        let Ok(status) = status::get() else { return };
        let (now, resets) = (clock::now(), status.resets.load(Relaxed));
        let mut outcome = self.save(now, is_final);
        if status.resets.load(Relaxed) != resets {
            // This round may have stored what a reset has just erased.
            (outcome, self.limits) = (lifecycle::erase_history(), None);
        } else if outcome.is_ok() && settings::limits().bytes > 0 {
            status.saved_at.store(now, Relaxed);
        }
        status.write_failures.fetch_add(outcome.is_err().into(), Relaxed);
        match (std::mem::replace(&mut self.is_failing, outcome.is_err()), outcome) {
            (false, Err(error)) => report::log(
                &format!(
                    "pglockext could not write its history in \"{}\": {error}",
                    path().display()
                ),
                Some(
                    "It keeps trying, and the latest history stays in memory. See pglockext.info.",
                ),
            ),
            (true, Ok(())) => report::log("pglockext writes its history again", None),
            _ => {}
        }
    }

    fn save(&mut self, now: Timestamp, is_final: bool) -> io::Result<()> {
        let limits = settings::limits();
        let is_tidy = self.limits.is_some_and(|(known, at)| {
            known == limits && (0..TRIM_PERIOD.min(limits.retention)).contains(&(now - at))
        });
        if limits.bytes == 0 {
            feeds::skip_rings();
            if !is_tidy {
                lifecycle::erase_all()?;
                *self = Self {
                    limits: Some((limits, now)),
                    is_failing: self.is_failing,
                    ..Self::default()
                };
                note_size(&[]);
            }
            return Ok(());
        }
        self.save_ids(&limits, is_final)?;
        // A sampler that is stalled, or that seldom looks, still has some of the past to give.
        let unsampled = now.saturating_sub_unsigned(2 * history::settings::sample_interval());
        let complete = slices::open_since().map_or(unsampled, |since| since.min(unsampled));
        let mut sieve = Sieve::new(crate::store::settings::text_rule());
        let mut work = Vec::new();
        for feed in feeds::all() {
            let batch = next_batch(&feed, &mut sieve, &limits)?;
            if !batch.ended.is_empty() || self.lasting.get(&feed.series) != Some(&batch.lasting) {
                work.push((feed, batch));
            }
        }
        let is_done = |it: &Files| it.unchecked.is_empty() && !it.rollup.is_due(complete);
        if work.is_empty() && is_tidy && self.files.as_ref().is_some_and(is_done) {
            return Ok(());
        }

        let mut folder = past::open()?;
        let files = self.files.get_or_insert_with(|| Files::resume(&folder, now, is_final));
        appender::trim(&mut folder, &limits, now)?;
        files.labels.expire(&folder, now - limits.label_age());
        let mut is_drained = true;
        for (feed, mut batch) in work {
            for count in 1.. {
                files.store(&mut folder, &limits, feed.series, &batch.ended, &mut sieve)?;
                (batch.saved)();
                if self.lasting.get(&feed.series) != Some(&batch.lasting) {
                    lasting::write(feed.series, &batch.lasting, &limits)?;
                    self.lasting.insert(feed.series, batch.lasting);
                }
                if !batch.is_cut || count == MAX_BATCHES && !is_final {
                    is_drained &= !batch.is_cut || feed.series != Series::SECONDS;
                    break;
                }
                batch = next_batch(&feed, &mut sieve, &limits)?;
            }
        }
        if is_drained && !is_final {
            files.tend(&mut folder, &limits, complete)?;
        }
        self.limits = Some((limits, now));
        note_size(&folder.files);
        Ok(())
    }

    /// Only as often as it takes for the gap after a crash to cover the ids that were given out.
    fn save_ids(&mut self, limits: &DiskLimits, is_final: bool) -> io::Result<()> {
        let ids = lifecycle::last_ids(is_final);
        let is_near = |known: &LastIds| {
            known
                .last
                .values()
                .zip(ids.last.values())
                .all(|(known, id)| *id < known + CRASH_GAP / 8)
        };
        if !self.ids.as_ref().is_some_and(is_near) {
            ids.write(path(), limits.syncs)?;
            self.ids = Some(ids);
        }
        Ok(())
    }
}

fn next_batch(feed: &Feed, sieve: &mut Sieve, limits: &DiskLimits) -> io::Result<Batch> {
    (feed.unsaved)(sieve, limits.file_size(feed.series)).map_err(io::Error::other)
}

fn note_size(files: &[SeriesFile]) {
    let bytes = files.iter().map(|file| file.size).sum();
    _ = status::get().inspect(|status| status.disk_used.store(bytes, Relaxed));
}

impl Files {
    fn resume(folder: &Folder, now: Timestamp, is_final: bool) -> Self {
        if let Some(name) = folder.newer.iter().min().filter(|_| !is_final) {
            report::log(
                &format!(
                    "pglockext leaves file \"{}\" untouched: its format is newer than this release ({} such files)",
                    path().join(name).display(),
                    folder.newer.len(),
                ),
                Some(
                    "Install the newer release to read them, or remove them. They do not count towards pglockext.history_disk_size.",
                ),
            );
        }
        Self {
            appender: Appender::default(),
            labels: KnownLabels::resume(folder),
            rollup: Rollup::resume(folder, now),
            unchecked: folder.files.clone(),
        }
    }

    /// The labels go first, so that no record is without its names.
    fn store(
        &mut self,
        folder: &mut Folder,
        limits: &DiskLimits,
        series: Series,
        records: &[Stored],
        sieve: &mut Sieve,
    ) -> io::Result<()> {
        let (now, rule) = (clock::now(), sieve.rule);
        let look_up = |key: LabelKey| match key {
            LabelKey::Statement(..) => rule.apply(&past::label_in_memory(key)?),
            _ => past::label_in_memory(key),
        };
        let lacking = |key| Some((key, self.labels.lacks(key, || look_up(key))?));
        let labels: Vec<_> = sieve.labels.drain().filter_map(lacking).collect();
        for kind in [Series::NAMES, Series::EXAMPLES] {
            let labels = || labels.iter().filter(|(key, _)| key.series() == kind);
            let records: Vec<_> = labels().map(|(key, text)| key.record(text, now)).collect();
            self.appender.append(folder, limits, now, kind, &records)?;
            labels().for_each(|(key, text)| self.labels.note(*key, text, now));
        }
        self.appender.append(folder, limits, now, series, records)?;
        if series == Series::SECONDS {
            self.rollup.note(records);
        }
        Ok(())
    }

    fn tend(
        &mut self,
        folder: &mut Folder,
        limits: &DiskLimits,
        until: Timestamp,
    ) -> io::Result<()> {
        let append = |folder: &mut Folder, series, slices: &[Stored]| {
            self.appender.append(folder, limits, clock::now(), series, slices)
        };
        self.rollup.advance(folder, until, append)?;
        let rest = self.unchecked.len().saturating_sub(CHECKS_PER_ROUND);
        self.unchecked.drain(rest..).for_each(|file| _ = folder.read(&file, |_| false));
        Ok(())
    }
}
