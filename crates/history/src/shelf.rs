//! A fixed number of places for records that change while they last.
//!
//! A busy night must not push out its one outage. So when all places are taken, the record with
//! the least waiting among the older half of those that have ended makes room.

use serde::Serialize;
use serde::de::DeserializeOwned;
use zerocopy::FromZeros;

use crate::records;

/// What a shelf needs to know of a record.
pub trait Shelved: Serialize + DeserializeOwned {
    /// Rises with each record, from 1.
    fn id(&self) -> u64;
    fn total_wait(&self) -> u64;
    fn has_ended(&self) -> bool;
}

/// Room for a record of `N` bytes.
#[derive(Clone, FromZeros)]
pub struct ShelfPlace<const N: usize> {
    /// 0 if the place is free.
    id: u64,
    total_wait: u64,
    has_ended: bool,
    is_saved: bool,
    bytes: [u8; N],
}

impl<const N: usize> ShelfPlace<N> {
    /// `None` if the record is too long, which clipped texts rule out.
    pub fn of(record: &impl Shelved) -> Option<Self> {
        let mut bytes = [0; N];
        postcard::to_slice(record, &mut bytes).ok()?;
        let (id, total_wait, has_ended) = (record.id(), record.total_wait(), record.has_ended());
        Some(Self { id, total_wait, has_ended, is_saved: false, bytes })
    }

    pub fn record<T: Shelved>(&self) -> Option<T> {
        records::decode(&self.bytes).filter(|_| self.is_taken())
    }

    pub fn is_taken(&self) -> bool {
        self.id != 0
    }

    /// Whether the disk lacks its final state.
    pub fn is_unsaved(&self) -> bool {
        self.is_taken() && !self.is_saved
    }

    /// `ids` are of records that have ended, and so no longer change.
    pub fn mark_saved(&mut self, ids: &[u64]) {
        self.is_saved = self.is_saved || ids.contains(&self.id);
    }

    pub fn clear(&mut self) {
        self.id = 0;
    }
}

/// Adds or replaces a record. False if every place holds one that still lasts.
pub fn put<const N: usize>(places: &mut [ShelfPlace<N>], new: &ShelfPlace<N>) -> bool {
    let with_id = |id| places.iter().position(|place| place.id == id);
    let position = with_id(new.id).or_else(|| with_id(0)).or_else(|| least_useful(places));
    position.map(|position| places[position].clone_from(new)).is_some()
}

fn least_useful<const N: usize>(places: &[ShelfPlace<N>]) -> Option<usize> {
    let mut ended: Vec<_> = (0..places.len()).filter(|&index| places[index].has_ended).collect();
    ended.sort_unstable_by_key(|&index| places[index].id);
    ended.truncate(ended.len().div_ceil(2));
    ended.into_iter().min_by_key(|&index| places[index].total_wait)
}
