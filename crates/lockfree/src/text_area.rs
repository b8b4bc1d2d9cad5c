//! Bytes that one process writes while others copy them, like the server's own query strings.

use std::ops::Range;

use zerocopy::FromZeros;

use crate::atomic::{AtomicU64, Ordering::Relaxed};

/// Each text starts at a multiple of this.
pub const WORD: usize = size_of::<u64>();

/// A copy can be torn, so a [`crate::change_count::ChangeCount`] must guard it.
#[derive(FromZeros)]
pub struct TextArea<const WORDS: usize>([AtomicU64; WORDS]);

impl<const WORDS: usize> TextArea<WORDS> {
    /// Writes nothing unless all of it fits. The rest of the last word is zeroed.
    #[inline]
    pub fn write(&self, start: usize, bytes: &[u8]) {
        debug_assert!(start.is_multiple_of(WORD));
        let place = start / WORD..start / WORD + bytes.len().div_ceil(WORD);
        let Some(words) = self.0.get(place) else { return };
        let (whole, tail) = bytes.as_chunks::<WORD>();
        for (word, chunk) in words.iter().zip(whole) {
            word.store(u64::from_le_bytes(*chunk), Relaxed);
        }
        if let Some(word) = words.get(whole.len()) {
            let rest = match bytes.last_chunk() {
                // One load, where a byte at a time would cost as much as all the rest.
                Some(&last) => u64::from_le_bytes(last) >> (8 * (WORD - tail.len())),
                None => packed(tail),
            };
            word.store(rest, Relaxed);
        }
    }

    /// Copies the start of `range` into `buffer`; nothing if the range leaves the area.
    pub fn read<'a>(&self, range: Range<usize>, buffer: &'a mut [u8]) -> &'a [u8] {
        let length = if range.end <= WORDS * WORD { range.len().min(buffer.len()) } else { 0 };
        let words = self.0.iter().skip(range.start / WORD);
        let bytes = words.flat_map(|word| word.load(Relaxed).to_le_bytes());
        let copy = &mut buffer[..length];
        copy.iter_mut().zip(bytes.skip(range.start % WORD)).for_each(|(to, byte)| *to = byte);
        copy
    }
}

/// Fewer than eight bytes, as the low end of a word.
#[inline(never)]
fn packed(bytes: &[u8]) -> u64 {
    bytes.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte))
}
