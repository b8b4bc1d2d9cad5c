//! The keys of awaited rows: each backend's latest, and the waits for each. Nobody locks.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed};

use pglockext_core::RelationKey;
use pglockext_core::row_key::{KEY_BYTES, RowKey};
use pglockext_lockfree::change_count::ChangeCount;
use pglockext_lockfree::tallies::{self, TallySet};
use pglockext_lockfree::text_area::TextArea;
use zerocopy::FromZeros;

use super::segment::Segment;
use super::status;
use crate::pg::clock::Timestamp;

/// A block and an offset.
pub type Ctid = (u32, u16);

/// A copy can be torn, so something else must vouch for it.
#[derive(FromZeros)]
struct SharedKey {
    length: AtomicUsize,
    bytes: TextArea<{ KEY_BYTES / size_of::<u64>() }>,
}

impl SharedKey {
    fn set(&self, key: Option<&RowKey>) {
        let bytes = key.map_or(&[][..], RowKey::bytes);
        self.length.store(bytes.len(), Relaxed);
        self.bytes.write(0, bytes);
    }

    fn get(&self) -> Option<RowKey> {
        RowKey::of(self.bytes.read(0..self.length.load(Relaxed), &mut [0; KEY_BYTES]))
    }
}

/// The row of a backend's latest request for a transaction's lock.
#[derive(FromZeros)]
pub struct PublishedKey {
    changes: ChangeCount,
    row: [AtomicU32; 4],
    key: SharedKey,
}

fn address((dbid, relid): RelationKey, (block, offset): Ctid) -> [u32; 4] {
    [dbid, relid, block, offset.into()]
}

impl PublishedKey {
    pub fn publish(&self, table: RelationKey, ctid: Ctid, key: Option<&RowKey>) {
        self.changes.write(|| {
            self.row
                .iter()
                .zip(address(table, ctid))
                .for_each(|(place, it)| place.store(it, Relaxed));
            self.key.set(key);
        });
    }

    /// The key, if it is that of this row.
    pub fn of_row(&self, table: RelationKey, ctid: Ctid) -> Option<RowKey> {
        let is_wanted = || self.row.each_ref().map(|it| it.load(Relaxed)) == address(table, ctid);
        self.changes.read(|| is_wanted().then(|| self.key.get())?)?
    }
}

/// Each has eight places.
const SETS: usize = 256;
const WAIT_TIME: usize = 0;

static TALLIES: Segment<TallySet> = Segment::new(c"pglockext hot rows");
/// By the place of the tally, whose own key has this one's hash.
static KEYS: Segment<SharedKey> = Segment::new(c"pglockext hot keys");

pub fn request() {
    TALLIES.request(|| SETS);
    KEYS.request(|| 8 * SETS);
}

pub struct HotRow {
    pub table: RelationKey,
    /// A row without a known key is counted by the address of its version.
    pub name: Result<RowKey, Ctid>,
    pub waits: u64,
    pub micros: u64,
    pub last_at: Timestamp,
}

fn hash(key: &RowKey) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(key.bytes())
}

/// Safe in lock callbacks.
pub fn count_wait(
    (dbid, relid): RelationKey,
    name: Result<&RowKey, Ctid>,
    micros: u64,
    at: Timestamp,
) {
    let (identity, offset) =
        name.map_or_else(|(block, offset)| (block.into(), offset.into()), |key| (hash(key), 0));
    let Some(status) = status::peek() else { return };
    let Some((tally, has_evicted)) =
        tallies::add(TALLIES.items(), [dbid.into(), relid.into(), identity, offset], at)
    else {
        return status.dropped.add(1);
    };
    if has_evicted {
        status.evicted.add(1);
    }
    tally.notes[WAIT_TIME].fetch_add(micros, Relaxed);
    let place = KEYS.items().get(tallies::place_of(TALLIES.items(), tally));
    if let (Some(place), Ok(key)) = (place, name)
        && place.get().as_ref() != Some(key)
    {
        place.set(Some(key));
    }
}

/// In no order. A row can come twice.
pub fn hot_rows() -> impl Iterator<Item = HotRow> {
    tallies::by_place(TALLIES.items()).zip(KEYS.items()).filter_map(|(tally, key)| {
        let tally = tally?;
        let [dbid, relid, identity, offset] = tally.key;
        let name = match offset {
            0 => Ok(key.get().filter(|key| hash(key) == identity)?),
            _ => Err((identity as u32, offset as u16)),
        };
        let (waits, micros, last_at) = (tally.count, tally.notes[WAIT_TIME], tally.last_at);
        Some(HotRow { table: (dbid as u32, relid as u32), name, waits, micros, last_at })
    })
}

pub fn reset() {
    tallies::clear(TALLIES.items());
}
