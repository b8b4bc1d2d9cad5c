//! Bytes that one process writes while others copy them, like the server's own query strings.

use std::ops::Range;

use zerocopy::FromZeros;

use crate::atomic::{AtomicU64, Ordering::Relaxed};

const WORD: usize = size_of::<u64>();

/// A copy can be torn, so a [`crate::change_count::ChangeCount`] must guard it.
#[derive(FromZeros)]
pub struct TextArea<const WORDS: usize>([AtomicU64; WORDS]);

impl<const WORDS: usize> TextArea<WORDS> {
    /// Writes nothing unless all of it fits.
    #[inline]
    pub fn write(&self, start: usize, bytes: &[u8]) {
        if start > WORDS * WORD || bytes.len() > WORDS * WORD - start {
            return;
        }
        let (head, rest) = bytes.split_at(bytes.len().min(start.wrapping_neg() % WORD));
        let (whole, tail) = rest.as_chunks::<WORD>();
        self.patch(start, head.len(), || packed(head));
        for (word, chunk) in
            self.0.get(start.div_ceil(WORD)..).unwrap_or_default().iter().zip(whole)
        {
            word.store(u64::from_le_bytes(*chunk), Relaxed);
        }
        self.patch(start + bytes.len() - tail.len(), tail.len(), || match bytes.last_chunk() {
            // One load, where a byte at a time would cost as much as all the rest.
            Some(&last) => u64::from_le_bytes(last) >> (8 * (WORD - tail.len())),
            None => packed(tail),
        });
    }

    /// Changes `length` bytes of one word, whose other bytes may belong to a neighbouring text.
    #[inline(always)]
    fn patch(&self, start: usize, length: usize, new: impl FnOnce() -> u64) {
        if let Some(word) = self.0.get(start / WORD).filter(|_| length != 0) {
            let (mask, shift) = (u64::MAX >> (8 * (WORD - length)), start % WORD * 8);
            word.store(word.load(Relaxed) & !(mask << shift) | new() << shift, Relaxed);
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
#[inline]
fn packed(bytes: &[u8]) -> u64 {
    bytes.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte))
}
