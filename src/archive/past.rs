//! What happened in a span of time, from memory and the disk together.
//!
//! Where both have a record, memory's counts: its query text is whole.

use std::cell::{Cell, LazyCell};
use std::collections::{HashMap, HashSet};
use std::io;
use std::ops::Range;
use std::rc::Rc;

pub use pglockext_archive::ALL_TIME;
use pglockext_archive::events::{self, PastEvent};
use pglockext_archive::folder::Folder;
use pglockext_archive::frame::Stored;
use pglockext_archive::labels::{self, LabelKey};
use pglockext_archive::series::Series;
pub use pglockext_archive::timeline::TimelineRow;
use pglockext_core::Oid;
use pglockext_core::saved::StatementKey;
use pglockext_history::causes::Cause;
use pglockext_history::failures::SerializationFailure;
use pglockext_history::records::{self, Deadlock, Incident, RootStory, WaitRecord};

use super::{path, settings, status};
use crate::lookup::names::{self, Names};
use crate::pg::clock::{self, Timestamp};
use crate::sql::error::Result;
use crate::store::history::shared_ring::SharedRing;
use crate::store::history::{log, slices};
use crate::store::{cells, databases, relations, statements};

/// Of the incidents or causes on disk, a span has the latest so many, and as many of the worst.
const SELECTION: usize = 1000;

/// In a span with more, the earlier waits stay without their query id.
const MOST_LATE_IDS: usize = 20_000;

/// `userid, dbid, queryid`.
pub type StatementId = (Oid, Oid, i64);

thread_local! {
    static IN_VIEW: Cell<(Timestamp, Timestamp)> = const { Cell::new((ALL_TIME.start, ALL_TIME.end)) };
}

/// While it lives, the views of the past show that span alone.
pub struct Focus((Timestamp, Timestamp));

impl Focus {
    pub fn on(span: &Range<Timestamp>) -> Self {
        Self(IN_VIEW.replace((span.start, span.end)))
    }
}

impl Drop for Focus {
    fn drop(&mut self) {
        IN_VIEW.set(self.0);
    }
}

/// The span for a view to read.
pub fn in_view() -> Range<Timestamp> {
    IN_VIEW.get().0..IN_VIEW.get().1
}

pub(super) fn open() -> io::Result<Folder> {
    Ok(Folder {
        not_before: clock::now() - settings::limits().retention,
        after_read: |file, is_last, damage| {
            status::note_damage(file, is_last, damage);
            pgrx::check_for_interrupts!();
        },
        ..Folder::open(path())?
    })
}

/// If it cannot be read, memory answers alone. The writer meets the same failure, and logs it.
fn folder() -> Folder {
    let folder = (settings::limits().bytes > 0).then(open).and_then(io::Result::ok);
    folder.unwrap_or_else(|| Folder::empty(path()))
}

/// Gives `take` the buckets in order, from the start of `span` until now at the latest, each with
/// its largest row first. `bucket` is positive; the caller bounds the number of buckets.
pub fn timeline(
    span: Range<Timestamp>,
    bucket: i64,
    take: impl FnMut(TimelineRow) -> Result<()>,
) -> Result<()> {
    // Memory first: what leaves it meanwhile is on disk.
    let recent = slices::recent()?;
    let span = span.start..span.end.min(clock::now());
    let late_ids = of_ring(&slices::LATE_IDS, span.clone())?.map(|(_, it)| it).take(MOST_LATE_IDS);
    pglockext_archive::timeline::read(&folder(), &recent, late_ids, span, bucket, take)
}

/// With their ids, newest first. The files are read as the iterator gets to them.
pub fn waits(span: Range<Timestamp>) -> Result<impl Iterator<Item = (u64, WaitRecord)>> {
    of_ring(&log::WAITS, span)
}

/// As [`waits`].
pub fn deadlocks(span: Range<Timestamp>) -> Result<impl Iterator<Item = (u64, Deadlock)>> {
    of_ring(&log::DEADLOCKS, span)
}

/// As [`waits`].
pub fn failures(
    span: Range<Timestamp>,
) -> Result<impl Iterator<Item = (u64, SerializationFailure)>> {
    of_ring(&log::FAILURES, span)
}

/// As [`waits`].
pub fn stories(span: Range<Timestamp>) -> Result<impl Iterator<Item = (u64, RootStory)>> {
    of_ring(&log::STORIES, span)
}

fn of_ring<T: PastEvent>(
    shared: &SharedRing,
    span: Range<Timestamp>,
) -> Result<impl Iterator<Item = (u64, T)> + use<T>> {
    let (recent, first) = shared.all()?;
    let older = stored(T::SERIES, span.clone()).filter(move |it| it.stamp.id < first);
    let recent = recent.into_iter().rev().filter_map(move |(id, bytes)| {
        records::decode::<T>(&bytes).filter(|it| it.stamp(id).overlaps(&span)).map(|it| (id, it))
    });
    Ok(recent.chain(older.filter_map(|it| Some((it.stamp.id, it.value()?)))))
}

/// What the disk alone has, the last stored first.
pub fn stored(series: Series, span: Range<Timestamp>) -> impl Iterator<Item = Stored> {
    std::iter::once_with(move || folder().newest_first(series, span)).flatten()
}

/// In no order, and no more of the disk's than [`SELECTION`] says.
pub fn incidents(span: Range<Timestamp>) -> Result<Vec<Incident>> {
    Ok(with_stored(log::incidents()?, span))
}

/// As [`incidents`].
pub fn causes(span: Range<Timestamp>) -> Result<Vec<Cause>> {
    Ok(with_stored(log::causes()?, span))
}

fn with_stored<T: PastEvent>(recent: Vec<T>, span: Range<Timestamp>) -> Vec<T> {
    let recent = recent.into_iter().filter(|it| it.stamp(0).overlaps(&span));
    let mut all: HashMap<u64, T> = recent.map(|it| (it.stamp(0).id, it)).collect();
    for record in events::latest_and_worst(stored(T::SERIES, span), SELECTION) {
        if all.get(&record.stamp.id).is_none_or(|known| known.stamp(0).end < record.stamp.end) {
            all.extend(record.value().map(|it| (record.stamp.id, it)));
        }
    }
    all.into_values().collect()
}

/// The example text of each of these statements that has one.
pub fn examples(wanted: impl IntoIterator<Item = StatementId>) -> HashMap<StatementId, String> {
    let (mut found, mut missing) = (HashMap::new(), HashSet::new());
    for id @ (userid, dbid, queryid) in wanted.into_iter().filter(|id| id.2 != 0) {
        match label_in_memory(LabelKey::Statement(userid, dbid, queryid)) {
            Some(text) => _ = found.insert(id, text),
            None => _ = missing.insert(id),
        }
    }
    if !missing.is_empty() {
        for (key, text, _) in labels::read(&folder(), Series::EXAMPLES) {
            if let LabelKey::Statement(userid, dbid, queryid) = key {
                found.extend(missing.get(&(userid, dbid, queryid)).map(|&id| (id, text)));
            }
        }
    }
    found
}

/// The current user's names, and where neither a catalog nor memory has one, the disk's.
pub fn names() -> Names {
    let stored = LazyCell::new(|| {
        let folder = folder();
        let names = labels::read(&folder, Series::NAMES).map(|(key, name, _)| (key, name.into()));
        names.collect::<HashMap<_, Rc<str>>>()
    });
    Names::for_current_user().with_last_resort(move |key| stored.get(&key).cloned())
}

pub(super) fn label_in_memory(key: LabelKey) -> Option<String> {
    match key {
        LabelKey::Database(0) | LabelKey::Statement(_, _, 0) => None,
        LabelKey::Database(dbid) => databases::name(dbid).as_ref().map(cells::decode),
        LabelKey::Relation((dbid, relid)) => {
            relations::identity(dbid, relid).as_ref().map(names::published)
        }
        LabelKey::Statement(userid, dbid, queryid) => {
            [true, false].into_iter().find_map(|toplevel| {
                statements::example(StatementKey { userid, dbid, queryid, toplevel })
                    .as_ref()
                    .map(cells::decode)
            })
        }
    }
}
