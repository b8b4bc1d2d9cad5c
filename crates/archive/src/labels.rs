//! The names and example texts that records refer to. Each is stored once in a while, not with each record.

use std::hash::BuildHasher;

use pglockext_core::{Oid, RelationKey, Timestamp};
use rustc_hash::{FxBuildHasher, FxHashMap};
use serde::{Deserialize, Serialize};

use crate::folder::Folder;
use crate::frame::{RecordStamp, Stored};
use crate::series::Series;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum LabelKey {
    Database(Oid),
    Relation(RelationKey),
    /// `userid, dbid, queryid`.
    Statement(Oid, Oid, i64),
}

impl LabelKey {
    pub fn series(self) -> Series {
        if matches!(self, Self::Statement(..)) { Series::EXAMPLES } else { Series::NAMES }
    }

    pub fn record(self, text: &str, now: Timestamp) -> Stored {
        Stored::new(RecordStamp { start: now, end: now, ..RecordStamp::default() }, &(self, text))
    }
}

/// Each with when it was stored, oldest first. A later one replaces an earlier one.
pub fn read(
    folder: &Folder,
    series: Series,
) -> impl Iterator<Item = (LabelKey, String, Timestamp)> {
    let records = folder.files_of(series).iter().flat_map(|file| folder.read(file, |_| true));
    records.filter_map(|it| it.value().map(|(key, text)| (key, text, it.stamp.end)))
}

/// What the files have: a hash of each text, and when it was stored.
#[derive(Default)]
pub struct KnownLabels(FxHashMap<LabelKey, (u64, Timestamp)>);

impl KnownLabels {
    pub fn resume(folder: &Folder) -> Self {
        let mut known = Self::default();
        for (key, text, at) in read(folder, Series::NAMES).chain(read(folder, Series::EXAMPLES)) {
            known.note(key, &text, at);
        }
        known
    }

    pub fn note(&mut self, key: LabelKey, text: &str, at: Timestamp) {
        self.0.insert(key, (FxBuildHasher.hash_one(text), at));
    }

    /// Forgets those that are older than `since`, and those whose file has gone.
    pub fn expire(&mut self, folder: &Folder, since: Timestamp) {
        let [names, examples] = [Series::NAMES, Series::EXAMPLES].map(|series| {
            folder.files_of(series).first().map_or(Timestamp::MAX, |it| it.first_at.max(since))
        });
        self.0.retain(|key, (_, at)| {
            *at >= if key.series() == Series::NAMES { names } else { examples }
        });
    }

    /// The text to store for `key`, if any. A name is stored again when it changes; one example is as good as another.
    pub fn lacks(&self, key: LabelKey, look_up: impl FnOnce() -> Option<String>) -> Option<String> {
        match self.0.get(&key) {
            None => look_up(),
            Some(_) if key.series() == Series::EXAMPLES => None,
            Some(&(hash, _)) => look_up().filter(|it| FxBuildHasher.hash_one(it.as_str()) != hash),
        }
    }
}
