//! Requests that gave up at once. Nobody locks.
//!
//! Each is counted twice: for its lock, and for its group, which is all locks of that type on a
//! table or in a database. A job queue brings new locks all the time, and only the groups last.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;

use pglockext_core::RelationKey;
use pglockext_core::tag::{LockMode, LockTag};
use pglockext_lockfree::tallies::{self, KeyTally, TallyKey, TallySet};

use super::segment::Segment;
use super::status;
use crate::pg::clock::{self, Timestamp};

/// Each has eight places.
static LOCKS: Segment<TallySet> = Segment::new(c"pglockext refused locks");
static GROUPS: Segment<TallySet> = Segment::new(c"pglockext refused groups");

const ROW: usize = 0;
const SERVED_AT: usize = 1;
const SEVERAL_ROWS: u64 = u64::MAX;

pub fn request() {
    LOCKS.request(|| 256);
    GROUPS.request(|| 64);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RefusedLock {
    pub tag: LockTag,
    pub mode: LockMode,
    /// The database, and the relation or 0.
    pub place: RelationKey,
}

impl RefusedLock {
    /// Of the tag, only the type is left.
    pub fn group(self) -> Self {
        Self { tag: LockTag { kind: self.tag.kind, ..LockTag::default() }, ..self }
    }

    fn key(self) -> TallyKey {
        let ([low, high], (dbid, relid)) = (self.tag.to_words(), self.place);
        [low, high, u64::from(dbid) << 32 | u64::from(relid), self.mode as u64]
    }

    fn of([low, high, place, mode]: TallyKey) -> Option<Self> {
        let (tag, mode) = (zerocopy::transmute!([low, high]), LockMode::from_raw(mode as i32)?);
        Some(Self { tag, mode, place: ((place >> 32) as u32, place as u32) })
    }
}

#[derive(Clone, Copy, Debug)]
pub struct RefusalCount {
    pub count: u64,
    pub first_at: Timestamp,
    pub last_at: Timestamp,
    /// When a statement that it turned away last got another row or key instead; 0 if none has.
    pub served_at: Timestamp,
    /// The block and offset, if all were for one row.
    pub row: Option<(u32, u16)>,
}

/// Where a lock is counted, for the moment.
#[derive(Clone, Copy)]
pub struct RefusalPlace(&'static KeyTally);

impl RefusalPlace {
    pub fn served(self, at: Timestamp) {
        self.0.notes[SERVED_AT].store(at as u64, Relaxed);
    }
}

/// Safe in lock callbacks.
pub fn count(lock: RefusedLock, row: Option<(u32, u16)>) -> Option<RefusalPlace> {
    let (now, status) = (clock::now(), status::peek()?);
    match tallies::add(GROUPS.items(), lock.group().key(), now) {
        Some((_, has_evicted)) => status.evicted.add(has_evicted.into()),
        None => status.dropped.add(1),
    }
    let (tally, _) = tallies::add(LOCKS.items(), lock.key(), now)?;
    if let Some(row) = row.map(|(block, offset)| u64::from(block) << 16 | u64::from(offset)) {
        let known = tally.notes[ROW].load(Relaxed);
        tally.notes[ROW]
            .store(if known == 0 || known == row { row } else { SEVERAL_ROWS }, Relaxed);
    }
    Some(RefusalPlace(tally))
}

pub fn locks() -> BTreeMap<RefusedLock, RefusalCount> {
    read(&LOCKS)
}

pub fn groups() -> BTreeMap<RefusedLock, RefusalCount> {
    read(&GROUPS)
}

fn read(sets: &Segment<TallySet>) -> BTreeMap<RefusedLock, RefusalCount> {
    let mut all = BTreeMap::new();
    for copy in tallies::all(sets.items()) {
        let Some(lock) = RefusedLock::of(copy.key) else { continue };
        let row = Some(copy.notes[ROW]).filter(|&row| row != 0 && row != SEVERAL_ROWS);
        let new = RefusalCount {
            count: copy.count,
            first_at: copy.first_at,
            last_at: copy.last_at,
            served_at: copy.notes[SERVED_AT] as Timestamp,
            row: row.map(|row| ((row >> 16) as u32, row as u16)),
        };
        let add = |old: &mut RefusalCount| {
            let latest = if new.last_at > old.last_at { new } else { *old };
            *old = RefusalCount { count: old.count + new.count, ..latest };
        };
        all.entry(lock).and_modify(add).or_insert(new);
    }
    all
}

pub fn reset() {
    tallies::clear(LOCKS.items());
    tallies::clear(GROUPS.items());
}
