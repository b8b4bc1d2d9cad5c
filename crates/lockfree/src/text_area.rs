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
        self.patch(start, head);
        for (word, chunk) in self.0.iter().skip(start.div_ceil(WORD)).zip(whole) {
            word.store(u64::from_le_bytes(*chunk), Relaxed);
        }
        self.patch(start + bytes.len() - tail.len(), tail);
    }

    /// Changes part of one word, whose other bytes may belong to a neighbouring text.
    #[inline]
    fn patch(&self, start: usize, part: &[u8]) {
        if let Some(word) = self.0.get(start / WORD).filter(|_| !part.is_empty()) {
            let new = part.iter().rfold(0, |new, &byte| new << 8 | u64::from(byte));
            let (mask, shift) = (u64::MAX >> (64 - 8 * part.len()), start % WORD * 8);
            word.store(word.load(Relaxed) & !(mask << shift) | new << shift, Relaxed);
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
