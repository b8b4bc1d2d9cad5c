//! The timeline's latest seconds. Only the sampler adds to them.
//!
//! A second is *open* while samples can still come for it, and then *sealed*. The open ones are
//! numbered on from the sealed ones, so a reader who takes them first sees each second once.

use pglockext_archive::frame::{self, Stored};
use pglockext_history::ring::Cursor;

use super::shared_ring::{Numbered, SharedRing};
use crate::pg::clock::Timestamp;
use crate::sql::error::Result;

const SEALED_BYTES: usize = 2 << 20;
/// Room for four of the largest slices.
const OPEN_BYTES: usize = 128 << 10;

pub static SEALED: SharedRing = SharedRing::new(c"pglockext_timeline");
pub static LATE_IDS: SharedRing = SharedRing::new(c"pglockext_late_ids");
static OPEN: SharedRing = SharedRing::new(c"pglockext_timeline_open");

pub fn request() {
    LATE_IDS.request(|| 128 * 1024);
    SEALED.request(|| SEALED_BYTES);
    OPEN.request(|| OPEN_BYTES);
}

/// Adds `sealed`, and replaces the open seconds.
pub fn publish(sealed: &[Stored], open: &[Stored]) {
    for slice in sealed.chunks(1) {
        SEALED.push(&frame::encode(slice), slice[0].stamp.end, usize::MAX);
    }
    let (last_id, open): (_, Vec<_>) =
        (SEALED.last_id(), open.chunks(1).map(frame::encode).collect());
    _ = OPEN.change(|ring| {
        ring.start_after(last_id);
        open.iter().for_each(|slice| _ = ring.push(slice, 0, usize::MAX));
    });
}

/// For when the sampler has gone.
pub fn seal_all() {
    publish(&open().unwrap_or_default().0, &[]);
}

/// When the oldest open second starts.
pub fn open_since() -> Option<Timestamp> {
    Some(open().ok()?.0.first()?.stamp.start)
}

/// The open seconds, and the id of the last one that was sealed before them.
fn open() -> Result<(Vec<Stored>, u64)> {
    let (open, end) =
        OPEN.look(|it| (it.read(&mut Cursor::default(), it.end(), u64::MAX), it.end()))?;
    let last_sealed = end.id() - open.len() as u64;
    Ok((decode(open).collect(), last_sealed))
}

/// All that memory has, oldest first.
pub fn recent() -> Result<Vec<Stored>> {
    let (open, last_sealed) = open()?;
    let sealed = decode(SEALED.all()?.0).filter(|slice| slice.stamp.id <= last_sealed);
    Ok(sealed.chain(open).collect())
}

pub fn decode(records: Numbered) -> impl Iterator<Item = Stored> {
    records.into_iter().filter_map(|(id, bytes)| {
        let mut slice = frame::decode(&bytes, |_| true).0.pop()?;
        slice.stamp.id = id;
        Some(slice)
    })
}

pub fn clear() -> Result<()> {
    LATE_IDS.change(|ring| ring.clear())?;
    OPEN.change(|ring| ring.clear())?;
    SEALED.change(|ring| ring.clear())
}
