//! What the sampler has learnt of each backend's wait. It alone writes; nobody locks.

use std::cell::Cell;

use pglockext_history::records::{self, Blame, MAX_BLAME};
use pglockext_lockfree::note::Note;
pub use pglockext_lockfree::note::PileUpRef;
use zerocopy::IntoBytes;

use crate::pg::clock::{self, Timestamp};
use crate::pg::process;
use crate::store::segment::Segment;

const WORD: usize = size_of::<u64>();

/// The words of each are an encoded [`Blame`].
static NOTES: Segment<Note<{ MAX_BLAME.div_ceil(WORD) }>> = Segment::new(c"pglockext wait notes");

pub fn request() {
    NOTES.request(process::max_backends);
}

/// Without `blame`, the note keeps the one that it has, which must be of the same wait.
pub fn write(proc: usize, seen_at: Timestamp, pile_up: PileUpRef, blame: Option<&Blame>) {
    let Some(note) = NOTES.items().get(proc) else { return };
    let words = blame.map(|blame| {
        let bytes = records::encode(blame);
        let mut words = vec![0_u64; bytes.len().div_ceil(WORD)];
        words.as_mut_bytes()[..bytes.len()].copy_from_slice(&bytes);
        words
    });
    note.write(seen_at, pile_up, words.as_deref());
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
    let (pile_up, length) = NOTES.items().get(proc)?.copy(start, buffer)?;
    Some(Copied { incident_id: pile_up.incident_id(clock::elapsed(start, end)), length })
}

pub fn decode(words: &[Cell<u64>]) -> Option<Blame> {
    records::decode(words.iter().map(Cell::get).collect::<Vec<_>>().as_bytes())
}
