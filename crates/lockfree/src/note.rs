//! What the sampler has learnt of a backend's wait, for that backend to copy when the wait ends.

use std::cell::Cell;

use zerocopy::FromZeros;

use crate::Timestamp;
use crate::atomic::{AtomicI64, AtomicU64, AtomicUsize, Ordering::Relaxed};
use crate::change_count::ChangeCount;

/// The sampler alone writes it.
#[derive(FromZeros)]
pub struct Note<const WORDS: usize> {
    changes: ChangeCount,
    /// No earlier than the start of the wait that the note is about, and before that of the next.
    seen_at: AtomicI64,
    incident_id: AtomicU64,
    needed: AtomicU64,
    length: AtomicUsize,
    words: [AtomicU64; WORDS],
}

/// A wait's pile-up, which is an incident if the wait lasts `needed` microseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PileUpRef {
    pub id: u64,
    pub needed: u64,
}

impl PileUpRef {
    pub fn incident_id(self, duration: u64) -> Option<u64> {
        (duration >= self.needed).then_some(self.id)
    }
}

impl<const WORDS: usize> Note<WORDS> {
    /// Without `words`, the note keeps those that it has, which must be of the same wait.
    pub fn write(&self, seen_at: Timestamp, pile_up: PileUpRef, words: Option<&[u64]>) {
        self.changes.write(|| {
            self.seen_at.store(seen_at, Relaxed);
            self.incident_id.store(pile_up.id, Relaxed);
            self.needed.store(pile_up.needed, Relaxed);
            if let Some(words) = words {
                self.length.store(words.len().min(WORDS), Relaxed);
                self.words.iter().zip(words).for_each(|(to, &word)| to.store(word, Relaxed));
            }
        });
    }

    /// If the note is about the wait that began at `start`: its pile-up, and how many words it put
    /// into `buffer`, which is 0 if they did not fit.
    pub fn copy(&self, start: Timestamp, buffer: &[Cell<u64>]) -> Option<(PileUpRef, usize)> {
        self.changes.read(|| {
            (self.seen_at.load(Relaxed) >= start).then(|| {
                let words = buffer.get(..self.length.load(Relaxed)).unwrap_or_default();
                words.iter().zip(&self.words).for_each(|(to, word)| to.set(word.load(Relaxed)));
                let (id, needed) = (self.incident_id.load(Relaxed), self.needed.load(Relaxed));
                (PileUpRef { id, needed }, words.len())
            })
        })?
    }
}
