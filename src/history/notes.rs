//! What the sampler has learnt of each backend's wait. It alone writes; nobody locks.

use std::cell::Cell;
use std::sync::atomic::{AtomicI64, AtomicU64, AtomicUsize, Ordering::Relaxed};

use pglockext_history::records::{self, Blame, MAX_BLAME};
use zerocopy::{FromZeros, IntoBytes};

use crate::pg::clock::{self, Timestamp};
use crate::pg::process;
use crate::shmem::cells::ChangeCount;
use crate::shmem::segment::Segment;

const WORD: usize = size_of::<u64>();

#[derive(FromZeros)]
struct Note {
    changes: ChangeCount,
    /// No earlier than the start of the wait that the note is about, and before that of the next.
    seen_at: AtomicI64,
    incident_id: AtomicU64,
    /// How long the wait must last for its pile-up to be an incident.
    needed: AtomicU64,
    length: AtomicUsize,
    /// An encoded [`Blame`].
    words: [AtomicU64; MAX_BLAME.div_ceil(WORD)],
}

static NOTES: Segment<Note> = Segment::new(c"pglockext wait notes");

pub fn request() {
    NOTES.request(process::max_backends);
}

/// A wait's pile-up, which is an incident if the wait lasts `needed` microseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PileUp {
    pub id: u64,
    pub needed: u64,
}

impl PileUp {
    pub fn incident_id(self, duration: u64) -> Option<u64> {
        (duration >= self.needed).then_some(self.id)
    }
}

/// Without `blame`, the note keeps the one that it has, which must be of the same wait.
pub fn write(proc: usize, seen_at: Timestamp, pile_up: PileUp, blame: Option<&Blame>) {
    let Some(note) = NOTES.items().get(proc) else { return };
    let words = blame.map(|blame| {
        let bytes = records::encode(blame);
        let mut words = vec![0_u64; bytes.len().div_ceil(WORD)];
        words.as_mut_bytes()[..bytes.len()].copy_from_slice(&bytes);
        words
    });
    note.changes.write(|| {
        note.seen_at.store(seen_at, Relaxed);
        note.incident_id.store(pile_up.id, Relaxed);
        note.needed.store(pile_up.needed, Relaxed);
        if let Some(words) = &words {
            note.length.store(words.len(), Relaxed);
            note.words.iter().zip(words).for_each(|(shared, &word)| shared.store(word, Relaxed));
        }
    });
}

/// A note that was copied out.
#[derive(Clone, Copy)]
pub struct Copied {
    pub incident_id: Option<u64>,
    /// How many words of the buffer it takes; 0 if it did not fit.
    pub length: usize,
}

/// Copies the note on a wait that has just ended, if there is one. Safe in lock callbacks.
pub fn copy(proc: usize, start: Timestamp, end: Timestamp, buffer: &[Cell<u64>]) -> Option<Copied> {
    let note = NOTES.items().get(proc)?;
    note.changes.read(|| {
        (note.seen_at.load(Relaxed) >= start).then(|| {
            let words = buffer.get(..note.length.load(Relaxed)).unwrap_or_default();
            words.iter().zip(&note.words).for_each(|(own, shared)| own.set(shared.load(Relaxed)));
            let (id, needed) = (note.incident_id.load(Relaxed), note.needed.load(Relaxed));
            let incident_id = PileUp { id, needed }.incident_id(clock::elapsed(start, end));
            Copied { incident_id, length: words.len() }
        })
    })?
}

pub fn decode(words: &[Cell<u64>]) -> Option<Blame> {
    records::decode(words.iter().map(Cell::get).collect::<Vec<_>>().as_bytes())
}
