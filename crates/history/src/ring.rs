//! A queue of records of any length in a fixed block of bytes. The oldest make room for the newest.
//!
//! A block of zeros is an empty ring. Records are numbered from 1, without gaps, and a number is
//! never used again.

use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::Timestamp;

/// A place in the stream of all records ever added.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Cursor {
    records: u64,
    bytes: u64,
}

#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Header {
    oldest: Cursor,
    end: Cursor,
    lost_until: Timestamp,
    saved: Cursor,
}

#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Frame {
    length: u64,
    at: Timestamp,
}

const HEADER: usize = size_of::<Header>();
const FRAME: usize = size_of::<Frame>();

impl Cursor {
    /// That of the record before it.
    pub fn id(self) -> u64 {
        self.records
    }

    fn after(self, length: u64) -> Self {
        Self { records: self.records + 1, bytes: self.bytes + FRAME as u64 + length }
    }
}

pub struct Ring<B>(pub B);

impl<B: AsRef<[u8]>> Ring<B> {
    /// Where the next record will go.
    pub fn end(&self) -> Cursor {
        self.header().end
    }

    /// How far the disk has the records.
    pub fn saved(&self) -> Cursor {
        self.header().saved
    }

    /// Whether those that the disk lacks take a quarter of the room.
    pub fn is_crowded(&self, max_records: usize) -> bool {
        let Header { end, saved, .. } = self.header();
        end.records - saved.records > max_records as u64 / 4
            || end.bytes - saved.bytes > self.capacity() as u64 / 4
    }

    /// The latest time among the records that have made room; 0 if none has.
    pub fn lost_until(&self) -> Timestamp {
        self.header().lost_until
    }

    /// Copies about `budget` bytes of numbered records from `cursor` up to `end`, and moves the
    /// cursor. The ring may change between calls: what it has lost by then is skipped.
    pub fn read(&self, cursor: &mut Cursor, end: Cursor, budget: u64) -> Vec<(u64, Vec<u8>)> {
        let oldest = self.header().oldest;
        if cursor.records < oldest.records {
            *cursor = oldest;
        }
        let (limit, mut records) = (cursor.bytes.saturating_add(budget), Vec::new());
        while cursor.records < end.records && cursor.bytes < limit {
            let length = self.frame(*cursor).length;
            let mut record = vec![0; length as usize];
            self.copy_out(cursor.bytes + FRAME as u64, &mut record);
            *cursor = cursor.after(length);
            records.push((cursor.records, record));
        }
        records
    }

    fn header(&self) -> Header {
        Header::read_from_prefix(self.0.as_ref()).map(|(header, _)| header).unwrap_or_default()
    }

    fn capacity(&self) -> usize {
        self.0.as_ref().len().saturating_sub(HEADER)
    }

    fn frame(&self, cursor: Cursor) -> Frame {
        let mut frame = Frame::default();
        self.copy_out(cursor.bytes, frame.as_mut_bytes());
        frame
    }

    /// Where `length` bytes at `position` start in the block, and how many come before it wraps.
    fn locate(&self, position: u64, length: usize) -> (usize, usize) {
        let offset = (position % self.capacity() as u64) as usize;
        (HEADER + offset, length.min(self.capacity() - offset))
    }

    fn copy_out(&self, position: u64, to: &mut [u8]) {
        let (start, unwrapped) = self.locate(position, to.len());
        let (first, second) = to.split_at_mut(unwrapped);
        first.copy_from_slice(&self.0.as_ref()[start..][..unwrapped]);
        second.copy_from_slice(&self.0.as_ref()[HEADER..][..second.len()]);
    }
}

impl<B: AsRef<[u8]> + AsMut<[u8]>> Ring<B> {
    /// Adds a record of time `at`, keeping at most `max_records`. False if it could never fit.
    pub fn push(&mut self, record: &[u8], at: Timestamp, max_records: usize) -> bool {
        if FRAME + record.len() > self.capacity() || max_records == 0 {
            return false;
        }
        let mut header = self.header();
        let frame = Frame { length: record.len() as u64, at };
        let end = header.end.after(frame.length);
        while end.bytes - header.oldest.bytes > self.capacity() as u64
            || end.records - header.oldest.records > max_records as u64
        {
            let lost = self.frame(header.oldest);
            header.oldest = header.oldest.after(lost.length);
            header.lost_until = header.lost_until.max(lost.at);
        }
        self.copy_in(header.end.bytes, frame.as_bytes());
        self.copy_in(header.end.bytes + FRAME as u64, record);
        self.set_header(Header { end, ..header });
        true
    }

    pub fn clear(&mut self) {
        let end = self.end();
        self.set_header(Header { oldest: end, end, lost_until: 0, saved: end });
    }

    /// Empties it, and numbers the next record `id + 1`. Earlier cursors are then of no use.
    pub fn start_after(&mut self, id: u64) {
        self.set_header(Header { end: Cursor { records: id, bytes: 0 }, ..Header::default() });
        self.clear();
    }

    pub fn mark_saved(&mut self, until: Cursor) {
        let header = self.header();
        if until.records > header.saved.records {
            self.set_header(Header { saved: until, ..header });
        }
    }

    fn set_header(&mut self, header: Header) {
        // A block that is too small for its header holds nothing.
        let _ = header.write_to_prefix(self.0.as_mut());
    }

    fn copy_in(&mut self, position: u64, from: &[u8]) {
        let (start, unwrapped) = self.locate(position, from.len());
        let (first, second) = from.split_at(unwrapped);
        self.0.as_mut()[start..][..unwrapped].copy_from_slice(first);
        self.0.as_mut()[HEADER..][..second.len()].copy_from_slice(second);
    }
}
