//! A ring of numbered records in shared memory, which remembers how far the disk has them.

use std::ffi::CStr;

use pglockext_history::ring::{Cursor, Ring};

use super::count_dropped;
use crate::pg::clock::Timestamp;
use crate::sql::error::Result;
use crate::store::segment::Locked;

/// A reader lets go of the lock after each batch.
const BATCH_BYTES: u64 = 32 * 1024;

pub type Numbered = Vec<(u64, Vec<u8>)>;

pub struct SharedRing(Locked<u8>);

/// Records that are not on disk yet, oldest first.
pub struct Unsaved {
    pub records: Numbered,
    /// How many before them have made room without reaching the disk.
    pub lost: u64,
    pub until: Cursor,
    /// Whether more follow.
    pub is_cut: bool,
}

impl SharedRing {
    pub const fn new(name: &'static CStr) -> Self {
        Self(Locked::new(name))
    }

    pub fn request(&'static self, bytes: impl Fn() -> usize + Send + 'static) {
        self.0.request(bytes);
    }

    pub fn look<T>(&self, look: impl FnOnce(&Ring<&[u8]>) -> T) -> Result<T> {
        Ok(look(&Ring(&*self.0.read()?)))
    }

    pub fn change<T>(&self, change: impl FnOnce(&mut Ring<&mut [u8]>) -> T) -> Result<T> {
        Ok(change(&mut Ring(&mut *self.0.write()?)))
    }

    pub fn last_id(&self) -> u64 {
        self.look(|ring| ring.end().id()).unwrap_or(0)
    }

    pub fn push(&self, record: &[u8], at: Timestamp, max_records: usize) {
        if !self.change(|ring| ring.push(record, at, max_records)).unwrap_or(false) {
            count_dropped();
        }
    }

    /// Its records, oldest first, and the id before which only the disk can have any.
    pub fn all(&self) -> Result<(Numbered, u64)> {
        let end = self.look(|ring| ring.end())?;
        let records = self.read(&mut Cursor::default(), end, u64::MAX)?;
        let first = records.first().map_or(end.id() + 1, |&(id, _)| id);
        Ok((records, first))
    }

    /// About `budget` bytes of them.
    pub fn unsaved(&self, budget: u64) -> Result<Unsaved> {
        let (saved, end) = self.look(|ring| (ring.saved(), ring.end()))?;
        let mut until = saved;
        let records = self.read(&mut until, end, budget)?;
        let lost = until.id() - saved.id() - records.len() as u64;
        Ok(Unsaved { records, lost, until, is_cut: until.id() < end.id() })
    }

    fn read(&self, cursor: &mut Cursor, end: Cursor, mut budget: u64) -> Result<Numbered> {
        let mut records = Vec::new();
        while budget > 0 && cursor.id() < end.id() {
            let batch = self.look(|ring| ring.read(cursor, end, budget.min(BATCH_BYTES)))?;
            budget = budget.saturating_sub(BATCH_BYTES);
            records.extend(batch);
        }
        Ok(records)
    }
}
