//! The row queues in shared memory.
//!
//! One LWLock guards every change, for a few stores. Only a backend that found its row contended
//! takes it, and nobody is woken while it is held. Readers take no lock.

use std::sync::atomic::{AtomicI64, AtomicU32, AtomicU64, Ordering::Relaxed};

use pglockext_core::Oid;
use pglockext_core::tag::LockTag;
use pglockext_turns::{Bucket, Joined, QueueKey, QueueMember, QueueStatus, Queues, Seat, Then};
use zerocopy::FromZeros;

use super::segment::{Segment, SharedLock};
use crate::pg::clock::{self, Timestamp};
use crate::pg::latch;
use crate::pg::process;

const BUCKET_COUNT: usize = 1024;
/// A key's top bits stand for its relation.
const RELATION_BITS: u32 = 8;

static LOCK: SharedLock = SharedLock::new(c"pglockext_row_queue");
static BUCKETS: Segment<Bucket> = Segment::new(c"pglockext row queues");
static SEATS: Segment<Seat> = Segment::new(c"pglockext row queue seats");
static WANTED: Segment<Wanted> = Segment::new(c"pglockext row queue rows");
/// The number of queues for each value of a key's top bits.
static QUEUE_COUNTS: Segment<AtomicU32> = Segment::new(c"pglockext row queue counts");

/// The row that a member waits for. Only that member writes which it is.
#[derive(FromZeros)]
struct Wanted {
    database: AtomicU32,
    relid: AtomicU32,
    /// The block number above the offset's 16 bits.
    ctid: AtomicU64,
    since: AtomicI64,
    /// When it last got a turn, on the monotonic clock. Whoever passed it on writes this.
    served: AtomicU64,
}

pub fn request() {
    LOCK.request();
    BUCKETS.request(|| BUCKET_COUNT);
    SEATS.request(process::max_backends);
    WANTED.request(process::max_backends);
    QUEUE_COUNTS.request(|| 1 << RELATION_BITS);
}

#[derive(Clone, Copy, Hash)]
pub struct RelationHash(u64);

impl RelationHash {
    pub fn new(database: Oid, relid: Oid) -> Self {
        // Multiplying by 2^64 over the golden ratio spreads nearby OIDs over the top bits.
        Self((u64::from(database) << 32 | u64::from(relid)).wrapping_mul(0x9e37_79b9_7f4a_7c15))
    }

    /// False only if none of its rows has a queue.
    pub fn may_have_queue(self) -> bool {
        queue_count(self.0).is_some_and(|count| count.load(Relaxed) > 0)
    }

    pub fn key(self, row_hash: u64) -> Option<QueueKey> {
        QueueKey::new(self.0 & !(u64::MAX >> RELATION_BITS) | row_hash >> RELATION_BITS)
    }
}

fn queue_count(top_bits: u64) -> Option<&'static AtomicU32> {
    QUEUE_COUNTS.items().get((top_bits >> (u64::BITS - RELATION_BITS)) as usize)
}

fn queues() -> Queues<'static> {
    Queues { buckets: BUCKETS.items(), seats: SEATS.items() }
}

/// This backend; a number without a seat if it has no `PGPROC`.
pub fn me() -> QueueMember {
    process::my_number().map_or(QueueMember::MAX, |number| number as QueueMember)
}

pub fn status(key: QueueKey) -> Option<QueueStatus> {
    queues().status(key)
}

/// The queue in which this backend waits for the turn.
pub fn waits_in() -> Option<QueueKey> {
    queues().waits_in(me())
}

/// Whether this backend, which waits, must notice if its queue stops moving.
pub fn keeps_watch() -> bool {
    queues().keeps_watch(me())
}

/// When `member` last got ahead in a queue, on the monotonic clock.
pub fn last_progress(member: QueueMember) -> Option<u64> {
    match queues().waits_in(member).and_then(status) {
        Some(queue) => Some(queue.since),
        None => Some(WANTED.items().get(member as usize)?.served.load(Relaxed)),
    }
}

pub fn join(key: QueueKey, tuple: LockTag) -> Joined {
    let (me, now) = (me(), clock::monotonic_micros());
    if let Some(wanted) = WANTED.items().get(me as usize) {
        wanted.database.store(tuple.field1, Relaxed);
        wanted.relid.store(tuple.field2, Relaxed);
        wanted.ctid.store(u64::from(tuple.field3) << 16 | u64::from(tuple.field4), Relaxed);
        wanted.since.store(clock::now(), Relaxed);
    }
    let Ok(_held) = LOCK.exclusive() else {
        return Joined::Refused;
    };
    let joined = queues().join(key, me, now);
    if let (Joined::Opened, Some(count)) = (joined, queue_count(key.get())) {
        count.fetch_add(1, Relaxed);
    }
    joined
}

/// Gives up this backend's turn or place, if it still has either.
pub fn leave(key: QueueKey) {
    let me = me();
    change(key, |queues, now| queues.leave(key, me, now));
}

/// Takes the turn from whoever has it, and gives it to the next. False if there was no next.
pub fn advance(key: QueueKey) -> bool {
    change(key, |queues, now| queues.advance(key, now)).new_owner.is_some()
}

fn change(key: QueueKey, apply: impl FnOnce(Queues, u64) -> Then) -> Then {
    let now = clock::monotonic_micros();
    let then = LOCK.exclusive().map_or(Then::default(), |_held| apply(queues(), now));
    if let Some(wanted) = then.new_owner.and_then(|it| WANTED.items().get(it as usize)) {
        wanted.served.store(now, Relaxed);
    }
    then.new_owner.iter().chain(&then.new_watcher).for_each(|&it| latch::wake(it as usize));
    if let Some(count) = queue_count(key.get()).filter(|_| then.is_closed) {
        count.fetch_sub(1, Relaxed);
    }
    then
}

/// A backend that sleeps in a queue.
#[derive(Clone, Copy, Debug)]
pub struct QueuedForRow {
    /// A `PGPROC` number.
    pub waiter: usize,
    /// The number of the one with the turn, who holds the row or is the next to get it.
    pub ahead: usize,
    /// The version that the waiter's snapshot sees, as the tag of a tuple lock.
    pub row: LockTag,
    pub since: Timestamp,
}

/// Everyone who sleeps in a queue. Takes no lock, so a queue may move while it is read.
pub fn queued() -> impl Iterator<Item = QueuedForRow> {
    // The turn moves on during the scan. Reading it once keeps a queue behind one backend.
    let mut owners = std::collections::HashMap::new();
    let seats = SEATS.items().iter().zip(WANTED.items()).enumerate();
    seats.filter_map(move |(waiter, (seat, wanted))| {
        let owner = owners.entry(seat.waits_in()?);
        let ahead = (*owner.or_insert_with_key(|&key| Some(status(key)?.owner as usize)))?;
        let (database, relid) = (wanted.database.load(Relaxed), wanted.relid.load(Relaxed));
        let ctid = wanted.ctid.load(Relaxed);
        let row = LockTag::tuple(database, relid, (ctid >> 16) as u32, ctid as u16);
        (ahead != waiter).then(|| QueuedForRow {
            waiter,
            ahead,
            row,
            since: wanted.since.load(Relaxed),
        })
    })
}
