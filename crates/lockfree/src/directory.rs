//! Finds a table's entries without a lock, while whoever holds the table's lock adds and evicts.

use zerocopy::FromZeros;

use crate::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::*};

/// `kind` is never 0, which marks a free entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EntryKey {
    pub first: u64,
    pub second: u64,
    pub kind: u32,
}

impl EntryKey {
    #[inline]
    fn hash(&self) -> usize {
        let mixed = (self.first ^ self.second.rotate_left(24)).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        (mixed >> 40) as usize
    }
}

/// The part of an entry that every use reads and few write.
#[derive(FromZeros)]
pub struct Head {
    first: AtomicU64,
    second: AtomicU64,
    kind: AtomicU32,
    /// Rises when the entry is evicted or reset, which voids what caches hold for it.
    generation: AtomicU32,
    pub peak_relations: AtomicU32,
    pub is_described: AtomicBool,
    /// Its database or relation was dropped.
    pub is_obsolete: AtomicBool,
    /// It stands for a relation that has rows, and so is no index.
    pub is_table: AtomicBool,
}

impl Head {
    #[inline(always)]
    fn has(&self, key: EntryKey, first_is_whole_key: bool) -> bool {
        self.first.load(Acquire) == key.first
            && (first_is_whole_key
                || self.kind.load(Acquire) == key.kind && self.second.load(Relaxed) == key.second)
    }

    #[inline]
    pub fn key(&self) -> EntryKey {
        let kind = self.kind.load(Acquire);
        EntryKey { first: self.first.load(Relaxed), second: self.second.load(Relaxed), kind }
    }

    pub fn is_free(&self) -> bool {
        self.kind.load(Relaxed) == 0
    }

    pub(crate) fn generation(&self) -> u32 {
        self.generation.load(Relaxed)
    }

    /// Voids every handle. Under the table's lock.
    pub fn next_generation(&self) {
        self.generation.fetch_add(1, Release);
    }

    /// Under the table's lock. [`Directory::rebuild`] must follow.
    pub fn evict(&self) {
        self.kind.store(0, Relaxed);
        self.first.store(0, Relaxed);
        self.next_generation();
    }
}

/// An entry as it was found. It may be evicted at any time; what is then added to it is lost with it.
#[derive(Clone, Copy)]
pub struct Handle<'a> {
    pub head: &'a Head,
    pub position: u32,
    pub(crate) generation: u32,
}

impl Handle<'_> {
    #[inline]
    pub fn is_current(&self) -> bool {
        self.head.generation.load(Relaxed) == self.generation
    }

    /// Whether the entry has its name or text.
    #[inline]
    pub fn is_described(&self) -> bool {
        self.head.is_described.load(Relaxed)
    }

    pub fn is_obsolete(&self) -> bool {
        self.head.is_obsolete.load(Relaxed)
    }

    /// Makes the entry one of the first to go.
    pub fn mark_obsolete(&self) {
        self.head.is_obsolete.store(true, Relaxed);
    }

    #[inline]
    pub fn peak(&self) -> u32 {
        self.head.peak_relations.load(Relaxed)
    }

    #[inline]
    pub fn raise_peak(&self, relations: u32) {
        if relations > self.peak() {
            self.head.peak_relations.fetch_max(relations, Relaxed);
        }
    }
}

#[derive(Clone, Copy)]
pub struct Directory<'a> {
    /// Open addressing. Each item is an entry's position plus one, or 0. Its length is a power of
    /// two, and above that of `heads`.
    pub index: &'a [AtomicU32],
    pub heads: &'a [Head],
    /// Whether `Key::first` tells all entries apart, and is never 0.
    pub first_is_whole_key: bool,
}

impl<'a> Directory<'a> {
    /// It can miss an entry while the index is rebuilt.
    #[inline(always)]
    pub fn find(self, key: EntryKey) -> Option<Handle<'a>> {
        let entries = (key.hash()..).map_while(|place| self.entry_at(place));
        entries.take(self.heads.len()).find(|entry| entry.head.has(key, self.first_is_whole_key))
    }

    /// Finds most entries, and at far less cost than [`Self::find`].
    #[inline(always)]
    pub fn find_at_home(self, key: EntryKey) -> Option<Handle<'a>> {
        self.entry_at(key.hash()).filter(|entry| entry.head.has(key, self.first_is_whole_key))
    }

    /// Reads the generation before the key is compared, so a handle of an evicted entry is void.
    #[inline(always)]
    fn entry_at(self, place: usize) -> Option<Handle<'a>> {
        let item = self.index.get(place & self.index.len().wrapping_sub(1))?;
        let position = item.load(Acquire).wrapping_sub(1);
        let head = self.heads.get(position as usize)?;
        Some(Handle { head, position, generation: head.generation.load(Acquire) })
    }

    /// Gives a free entry its key. Under the table's lock.
    pub fn insert(self, position: usize, key: EntryKey) {
        let head = &self.heads[position];
        debug_assert!(head.is_free() && key.kind != 0);
        head.is_described.store(false, Relaxed);
        head.is_obsolete.store(false, Relaxed);
        head.first.store(key.first, Release);
        head.second.store(key.second, Relaxed);
        head.kind.store(key.kind, Release);
        self.link(position);
    }

    /// Drops evicted entries from the index. Under the table's lock.
    pub fn rebuild(self) {
        self.index.iter().for_each(|item| item.store(0, Relaxed));
        (0..self.heads.len()).filter(|&it| !self.heads[it].is_free()).for_each(|it| self.link(it));
    }

    fn link(self, position: usize) {
        let (index, home) = (self.index, self.heads[position].key().hash());
        let mut places = (0..index.len()).map(|step| &index[(home + step) % index.len()]);
        places
            .find(|item| item.load(Relaxed) == 0)
            .inspect(|item| item.store(position as u32 + 1, Release));
    }
}
