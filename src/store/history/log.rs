//! The history in shared memory.
//!
//! Each kind of record has an LWLock, and none is taken while another is held.
//! Records are encoded and decoded outside it, and readers let go after each small batch. A backend
//! takes one only after a long wait or a deadlock.

use std::sync::atomic::{AtomicI32, AtomicI64, AtomicU64, Ordering::Relaxed};

use pglockext_history::causes::{Cause, MAX_CAUSE};
use pglockext_history::failures::SerializationFailure;
use pglockext_history::records::{self, Deadlock, Incident, MAX_INCIDENT, RootStory, WaitRecord};
use pglockext_history::shelf::{self, ShelfPlace, Shelved};
use zerocopy::FromZeros;

use super::shared_ring::SharedRing;
use super::{count_dropped, settings};
use crate::pg::clock::{self, Timestamp};
use crate::sql::error::Result;
use crate::store::segment::{self, Locked, SharedCell};

const BYTES_PER_WAIT: usize = 1000;
const MIN_RING_BYTES: usize = 256 * 1024;
const MIN_INCIDENTS: usize = 256;
/// The sampler searches all places under the lock.
const MAX_INCIDENTS: usize = 4096;
const CAUSES_KEPT: usize = 192;
/// Incidents and deadlocks each have room for this fraction of `history_size`.
const SHARE: usize = 10;
const STORY_SHARE: usize = 3;
/// A deadlock that would push out much of the ring is kept without its query texts.
const MAX_DEADLOCK_BYTES: usize = MIN_RING_BYTES / 2;
const BATCH_PLACES: usize = 16;

#[derive(FromZeros)]
struct Header {
    sampler_pid: AtomicI32,
    /// When the server started or the history was reset.
    began_at: AtomicI64,
    last_pile_up: AtomicU64,
    last_cause: AtomicU64,
    samples: AtomicU64,
}

static HEADER: SharedCell<Header> = SharedCell::new(c"pglockext history");
pub static WAITS: SharedRing = SharedRing::new(c"pglockext_wait_history");
static INCIDENTS: Locked<ShelfPlace<MAX_INCIDENT>> = Locked::new(c"pglockext_incidents");
static CAUSES: Locked<ShelfPlace<MAX_CAUSE>> = Locked::new(c"pglockext_causes");
pub static DEADLOCKS: SharedRing = SharedRing::new(c"pglockext_deadlocks");
pub static FAILURES: SharedRing = SharedRing::new(c"pglockext_serialization_failures");
pub static STORIES: SharedRing = SharedRing::new(c"pglockext_incident_statements");

pub fn request() {
    let ring_bytes = |records: usize| (records * BYTES_PER_WAIT).max(MIN_RING_BYTES);
    HEADER.request();
    WAITS.request(move || ring_bytes(settings::size()));
    INCIDENTS.request(|| (settings::size() / SHARE).clamp(MIN_INCIDENTS, MAX_INCIDENTS));
    CAUSES.request(|| CAUSES_KEPT);
    DEADLOCKS.request(move || ring_bytes(settings::size() / SHARE));
    FAILURES.request(move || ring_bytes(settings::size() / SHARE));
    STORIES.request(move || ring_bytes(settings::size() / STORY_SHARE));
    segment::after_creation(begin);
}

fn header() -> Option<&'static Header> {
    HEADER.get()
}

fn begin() {
    header().inspect(|header| header.began_at.store(clock::now(), Relaxed));
}

pub fn began_at() -> Timestamp {
    header().map_or(0, |header| header.began_at.load(Relaxed))
}

/// Every long wait that ended after this is still there.
pub fn complete_since() -> Result<Timestamp> {
    Ok(WAITS.look(|ring| ring.lost_until())?.max(began_at()))
}

pub fn sampler_pid() -> Option<i32> {
    Some(header()?.sampler_pid.load(Relaxed)).filter(|&pid| pid != 0)
}

pub fn set_sampler_pid(pid: Option<i32>) {
    header().inspect(|header| header.sampler_pid.store(pid.unwrap_or(0), Relaxed));
}

pub fn samples() -> u64 {
    header().map_or(0, |header| header.samples.load(Relaxed))
}

pub fn count_sample() {
    header().inspect(|header| _ = header.samples.fetch_add(1, Relaxed));
}

pub fn last_pile_up() -> u64 {
    header().map_or(0, |header| header.last_pile_up.load(Relaxed))
}

pub fn set_last_pile_up(id: u64) {
    header().inspect(|header| header.last_pile_up.store(id, Relaxed));
}

pub fn last_cause() -> u64 {
    header().map_or(0, |header| header.last_cause.load(Relaxed))
}

pub fn set_last_cause(id: u64) {
    header().inspect(|header| header.last_cause.store(id, Relaxed));
}

/// Makes ids go on from those before a restart.
pub fn start_after([wait, deadlock, story, pile_up, cause]: [u64; 5]) {
    _ = STORIES.change(|ring| ring.start_after(story));
    _ = WAITS.change(|ring| ring.start_after(wait));
    _ = DEADLOCKS.change(|ring| ring.start_after(deadlock));
    set_last_pile_up(pile_up);
    set_last_cause(cause);
}

/// Ids go on rising, and an incident that still lasts comes back with the next sample.
pub fn reset() -> Result<()> {
    begin();
    WAITS.change(|ring| ring.clear())?;
    DEADLOCKS.change(|ring| ring.clear())?;
    FAILURES.change(|ring| ring.clear())?;
    STORIES.change(|ring| ring.clear())?;
    INCIDENTS.write()?.iter_mut().filter(|place| place.is_taken()).for_each(ShelfPlace::clear);
    CAUSES.write()?.iter_mut().filter(|place| place.is_taken()).for_each(ShelfPlace::clear);
    Ok(())
}

pub fn add_wait(wait: &WaitRecord) {
    let ended_at = wait.started_at.saturating_add_unsigned(wait.duration);
    WAITS.push(&records::encode(wait), ended_at, settings::size());
}

pub fn add_story(story: &RootStory) {
    STORIES.push(&records::encode(story), story.seen_at, usize::MAX);
}

pub fn add_deadlock(mut deadlock: Deadlock) {
    let mut bytes = records::encode(&deadlock);
    if bytes.len() > MAX_DEADLOCK_BYTES {
        count_dropped();
        for (party, _) in &mut deadlock.members {
            (party.query.text, party.lock_query.text) = (None, None);
        }
        bytes = records::encode(&deadlock);
    }
    DEADLOCKS.push(&bytes, deadlock.detected_at, usize::MAX);
}

pub fn add_failure(failure: &SerializationFailure) {
    FAILURES.push(&records::encode(failure), failure.failed_at, usize::MAX);
}

/// Adds or updates an incident, unless it was last seen before a reset. False if there is no room.
pub fn put_incident(incident: &Incident) -> bool {
    shelve(&INCIDENTS, incident, incident.last_seen)
}

/// As [`put_incident`].
pub fn put_cause(cause: &Cause) -> bool {
    shelve(&CAUSES, cause, cause.last_seen)
}

/// For one from before the server started.
pub fn restore_incident(incident: &Incident) {
    shelve(&INCIDENTS, incident, Timestamp::MAX);
}

/// As [`restore_incident`].
pub fn restore_cause(cause: &Cause) {
    shelve(&CAUSES, cause, Timestamp::MAX);
}

fn shelve<const N: usize>(
    shelf: &Locked<ShelfPlace<N>>,
    record: &impl Shelved,
    seen: Timestamp,
) -> bool {
    let Some(place) = ShelfPlace::of(record) else { return false };
    let Ok(mut places) = shelf.write() else { return false };
    seen < began_at() || shelf::put(&mut places, &place)
}

/// In no order.
pub fn incidents() -> Result<Vec<Incident>> {
    read_shelf(&INCIDENTS, ShelfPlace::is_taken)
}

/// In no order.
pub fn causes() -> Result<Vec<Cause>> {
    read_shelf(&CAUSES, ShelfPlace::is_taken)
}

pub fn unsaved_incidents() -> Result<Vec<Incident>> {
    read_shelf(&INCIDENTS, ShelfPlace::is_unsaved)
}

pub fn unsaved_causes() -> Result<Vec<Cause>> {
    read_shelf(&CAUSES, ShelfPlace::is_unsaved)
}

pub fn incidents_saved(ids: &[u64]) {
    _ = INCIDENTS.write().map(|mut places| places.iter_mut().for_each(|it| it.mark_saved(ids)));
}

pub fn causes_saved(ids: &[u64]) {
    _ = CAUSES.write().map(|mut places| places.iter_mut().for_each(|it| it.mark_saved(ids)));
}

fn read_shelf<const N: usize, T: Shelved>(
    shelf: &Locked<ShelfPlace<N>>,
    wanted: fn(&ShelfPlace<N>) -> bool,
) -> Result<Vec<T>> {
    let (count, mut records) = (shelf.read()?.len(), Vec::new());
    for first in (0..count).step_by(BATCH_PLACES) {
        let batch: Vec<ShelfPlace<N>> = {
            let places = shelf.read()?;
            places.iter().skip(first).take(BATCH_PLACES).filter(|it| wanted(it)).cloned().collect()
        };
        records.extend(batch.iter().filter_map(ShelfPlace::record));
    }
    Ok(records)
}
