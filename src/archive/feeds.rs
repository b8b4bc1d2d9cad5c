//! Where the writer gets its records.

use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;

use pglockext_archive::events::{PastEvent, Sieve};
use pglockext_archive::frame::Stored;
use pglockext_archive::labels::LabelKey;
use pglockext_archive::late_ids::LateId;
use pglockext_archive::series::Series;
use pglockext_archive::slice::{self, EventTable};
use pglockext_history::failures::SerializationFailure;
use pglockext_history::records::{self, Deadlock, RootStory, WaitRecord};
use pglockext_history::shelf::Shelved;

use super::status;
use crate::sql::error::Result;
use crate::store::history::shared_ring::{Numbered, SharedRing};
use crate::store::history::{log, slices};

#[derive(Clone, Copy)]
pub struct Feed {
    pub series: Series,
    pub last_id: fn() -> u64,
    /// What the disk lacks. If there is much, about so many bytes of it.
    pub unsaved: fn(&mut Sieve, u64) -> Result<Batch>,
}

pub struct Batch {
    pub ended: Vec<Stored>,
    /// All that still last, and so will change.
    pub lasting: Vec<Stored>,
    /// Whether more have ended.
    pub is_cut: bool,
    /// Runs once `ended` are on disk.
    pub saved: Box<dyn FnOnce()>,
}

static FEEDS: Mutex<Vec<Feed>> = Mutex::new(Vec::new());

/// For the time of preloading.
pub fn add_feed(feed: Feed) {
    if let Ok(mut feeds) = FEEDS.lock() {
        feeds.push(feed);
    }
}

pub(super) fn all() -> Vec<Feed> {
    FEEDS.lock().map(|feeds| feeds.clone()).unwrap_or_default()
}

/// The most valuable come first, in case the disk fills.
pub(super) fn add_own() {
    add_feed(Feed {
        series: Series::INCIDENTS,
        last_id: log::last_pile_up,
        unsaved: |sieve, _| Ok(of_shelf(log::unsaved_incidents()?, sieve, log::incidents_saved)),
    });
    add_feed(Feed {
        series: Series::CAUSES,
        last_id: log::last_cause,
        unsaved: |sieve, _| Ok(of_shelf(log::unsaved_causes()?, sieve, log::causes_saved)),
    });
    add_feed(Feed {
        series: Series::DEADLOCKS,
        last_id: || log::DEADLOCKS.last_id(),
        unsaved: |sieve, bytes| of_ring(&log::DEADLOCKS, bytes, sieve, events::<Deadlock>),
    });
    add_feed(Feed {
        series: Series::FAILURES,
        last_id: || log::FAILURES.last_id(),
        unsaved: |sieve, bytes| {
            of_ring(&log::FAILURES, bytes, sieve, events::<SerializationFailure>)
        },
    });
    add_feed(Feed {
        series: Series::STORIES,
        last_id: || log::STORIES.last_id(),
        unsaved: |sieve, bytes| of_ring(&log::STORIES, bytes, sieve, events::<RootStory>),
    });
    add_feed(Feed {
        series: Series::SECONDS,
        last_id: || slices::SEALED.last_id(),
        unsaved: |sieve, bytes| of_ring(&slices::SEALED, bytes, sieve, seconds),
    });
    add_feed(Feed {
        series: Series::LATE_IDS,
        last_id: || slices::LATE_IDS.last_id(),
        unsaved: |sieve, bytes| of_ring(&slices::LATE_IDS, bytes, sieve, events::<LateId>),
    });
    add_feed(Feed {
        series: Series::WAITS,
        last_id: || log::WAITS.last_id(),
        unsaved: |sieve, bytes| of_ring(&log::WAITS, bytes, sieve, events::<WaitRecord>),
    });
}

/// While nothing is kept on disk, what makes room is not lost to it.
pub(super) fn skip_rings() {
    for shared in [
        &log::WAITS,
        &log::DEADLOCKS,
        &log::FAILURES,
        &log::STORIES,
        &slices::SEALED,
        &slices::LATE_IDS,
    ] {
        _ = shared.change(|ring| ring.mark_saved(ring.end()));
    }
}

fn of_shelf<T: Shelved + PastEvent>(unsaved: Vec<T>, sieve: &mut Sieve, mark: fn(&[u64])) -> Batch {
    let (ended, lasting): (Vec<_>, Vec<_>) = unsaved.into_iter().partition(T::has_ended);
    let ids: Vec<u64> = ended.iter().map(T::id).collect();
    let [ended, lasting] =
        [ended, lasting].map(|all| all.into_iter().map(|it| sieve.store(it.id(), it)).collect());
    Batch { ended, lasting, is_cut: false, saved: Box::new(move || mark(&ids)) }
}

fn of_ring(
    shared: &'static SharedRing,
    bytes: u64,
    sieve: &mut Sieve,
    convert: fn(Numbered, &mut Sieve) -> Vec<Stored>,
) -> Result<Batch> {
    let (unsaved, status) = (shared.unsaved(bytes)?, status::get()?);
    let saved = Box::new(move || {
        status.unsaved_records.fetch_add(unsaved.lost, Relaxed);
        _ = shared.change(|ring| ring.mark_saved(unsaved.until));
    });
    let ended = convert(unsaved.records, sieve);
    Ok(Batch { ended, lasting: Vec::new(), is_cut: unsaved.is_cut, saved })
}

fn events<T: PastEvent>(encoded: Numbered, sieve: &mut Sieve) -> Vec<Stored> {
    let store = |(id, bytes): (u64, Vec<u8>)| Some(sieve.store(id, records::decode::<T>(&bytes)?));
    encoded.into_iter().filter_map(store).collect()
}

fn seconds(encoded: Numbered, sieve: &mut Sieve) -> Vec<Stored> {
    let (seconds, mut events) =
        (slices::decode(encoded).collect::<Vec<_>>(), EventTable::default());
    for (key, _) in seconds.iter().flat_map(|second| slice::decode(second, &mut events)) {
        sieve.labels.insert(LabelKey::Database(key.dbid));
        sieve.labels.insert(LabelKey::Statement(key.userid, key.dbid, key.queryid));
        sieve.labels.extend(key.relation.map(LabelKey::Relation));
    }
    seconds
}
