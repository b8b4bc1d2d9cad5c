//! First-come, first-served queues in fixed memory, one for each contended row.
//!
//! One member of a queue has the *turn*; the others wait in order of arrival. A member may have
//! the turn in many queues but waits in at most one, so each has a single [`Seat`], and a queue is
//! a list threaded through the seats.
//!
//! Some of those who wait *keep watch*, with a timer, for a queue that has stopped moving: all who
//! joined it while it was short, and always at least one.
//!
//! Nothing here sleeps, wakes or locks. The caller holds one lock over `join`, `leave` and
//! `advance`, and wakes whom they name. Reading needs no lock, but may then see half a change.

use std::num::NonZeroU64;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};

use zerocopy::FromZeros;

/// Names a queue. Its low bits choose the bucket, so it should be a hash.
pub type QueueKey = NonZeroU64;

/// An index into the seats.
pub type QueueMember = u32;

/// How many queues fit in a bucket.
pub const QUEUES_PER_BUCKET: usize = 4;

/// Who finds fewer than this many waiting keeps watch. In a short queue a timer seldom fires, while
/// passing the watch on would often wake somebody. In a long one it is the other way round.
pub const SHORT_QUEUE: u32 = 16;

const NOBODY: QueueMember = QueueMember::MAX;

/// Where a member waits.
#[derive(FromZeros)]
pub struct Seat {
    /// The queue that the member waits in, or 0.
    key: AtomicU64,
    ahead: AtomicU32,
    behind: AtomicU32,
    keeps_watch: AtomicBool,
}

impl Seat {
    pub fn waits_in(&self) -> Option<QueueKey> {
        QueueKey::new(self.key.load(Relaxed))
    }
}

#[derive(FromZeros)]
struct Queue {
    /// 0 while this place is vacant.
    key: AtomicU64,
    /// When the owner got the turn, on the caller's clock.
    since: AtomicU64,
    owner: AtomicU32,
    first: AtomicU32,
    last: AtomicU32,
    waiting: AtomicU32,
    watchers: AtomicU32,
    turns: AtomicU32,
}

/// The queues whose keys hash alike.
#[derive(FromZeros)]
pub struct Bucket([Queue; QUEUES_PER_BUCKET]);

/// What a queue looks like from outside.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct QueueStatus {
    /// Who has the turn.
    pub owner: QueueMember,
    /// When the owner got it.
    pub since: u64,
    pub waiting: u32,
    /// How often the turn has passed on. It wraps around.
    pub turns: u32,
}

/// The outcome of [`Queues::join`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Joined {
    /// There was no queue. Now there is, and the member has its turn.
    Opened,
    /// The member had the turn already.
    Owner,
    Waiting,
    /// There is no room for another queue.
    Refused,
}

/// What follows when a member has left a queue or lost its turn.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Then {
    pub new_owner: Option<QueueMember>,
    pub new_watcher: Option<QueueMember>,
    /// The queue is gone.
    pub is_closed: bool,
}

/// All queues, over memory that began as zeros.
#[derive(Clone, Copy)]
pub struct Queues<'a> {
    pub buckets: &'a [Bucket],
    pub seats: &'a [Seat],
}

impl Queues<'_> {
    pub fn status(&self, key: QueueKey) -> Option<QueueStatus> {
        let queue = self.find(key, key.get())?;
        Some(QueueStatus {
            owner: queue.owner.load(Relaxed),
            since: queue.since.load(Relaxed),
            waiting: queue.waiting.load(Relaxed),
            turns: queue.turns.load(Relaxed),
        })
    }

    /// The queue that `member` waits in.
    pub fn waits_in(&self, member: QueueMember) -> Option<QueueKey> {
        self.seat(member)?.waits_in()
    }

    /// For a member that waits.
    pub fn keeps_watch(&self, member: QueueMember) -> bool {
        self.seat(member).is_some_and(|seat| seat.keeps_watch.load(Relaxed))
    }

    /// Takes the turn, or the last place. `member` must not be waiting anywhere.
    pub fn join(&self, key: QueueKey, member: QueueMember, now: u64) -> Joined {
        let Some(seat) = self.seat(member) else {
            return Joined::Refused;
        };
        let Some(queue) = self.find(key, key.get()) else {
            return self.open(key, member, now);
        };
        if queue.owner.load(Relaxed) == member {
            return Joined::Owner;
        }
        self.link(queue, queue.last.load(Relaxed), member);
        self.link(queue, member, NOBODY);
        let keeps_watch = queue.waiting.fetch_add(1, Relaxed) < SHORT_QUEUE;
        seat.keeps_watch.store(keeps_watch, Relaxed);
        queue.watchers.fetch_add(keeps_watch.into(), Relaxed);
        seat.key.store(key.get(), Relaxed);
        Joined::Waiting
    }

    /// Gives up the turn or the place that `member` has in this queue, if it still has either.
    pub fn leave(&self, key: QueueKey, member: QueueMember, now: u64) -> Then {
        let (Some(queue), Some(seat)) = (self.find(key, key.get()), self.seat(member)) else {
            return Then::default();
        };
        if queue.owner.load(Relaxed) == member {
            return self.advance(key, now);
        }
        if seat.waits_in() != Some(key) {
            return Then::default();
        }
        Then { new_watcher: self.remove(queue, seat), ..Then::default() }
    }

    /// Takes the turn from whoever has it, and gives it to the first who waits.
    pub fn advance(&self, key: QueueKey, now: u64) -> Then {
        let Some(queue) = self.find(key, key.get()) else {
            return Then::default();
        };
        let first = queue.first.load(Relaxed);
        let Some(seat) = self.seat(first) else {
            queue.key.store(0, Relaxed);
            return Then { is_closed: true, ..Then::default() };
        };
        queue.owner.store(first, Relaxed);
        queue.since.store(now, Relaxed);
        queue.turns.fetch_add(1, Relaxed);
        Then { new_owner: Some(first), new_watcher: self.remove(queue, seat), is_closed: false }
    }

    fn open(&self, key: QueueKey, owner: QueueMember, now: u64) -> Joined {
        let Some(queue) = self.find(key, 0) else {
            return Joined::Refused;
        };
        queue.owner.store(owner, Relaxed);
        queue.since.store(now, Relaxed);
        queue.turns.store(0, Relaxed);
        self.link(queue, NOBODY, NOBODY);
        queue.key.store(key.get(), Relaxed);
        Joined::Opened
    }

    /// The place in `key`'s bucket that is marked `wanted`.
    fn find(&self, key: QueueKey, wanted: u64) -> Option<&Queue> {
        let index = (key.get() as usize).checked_rem(self.buckets.len())?;
        let Bucket(queues) = &self.buckets[index];
        queues.iter().find(|queue| queue.key.load(Relaxed) == wanted)
    }

    fn seat(&self, member: QueueMember) -> Option<&Seat> {
        self.seats.get(member as usize)
    }

    /// Returns who takes over the watch, if anyone must: the last, who will stay longest.
    fn remove(&self, queue: &Queue, seat: &Seat) -> Option<QueueMember> {
        self.link(queue, seat.ahead.load(Relaxed), seat.behind.load(Relaxed));
        queue.waiting.fetch_sub(1, Relaxed);
        seat.key.store(0, Relaxed);
        queue.watchers.fetch_sub(seat.keeps_watch.load(Relaxed).into(), Relaxed);
        let last = queue.last.load(Relaxed);
        let heir = self.seat(last).filter(|_| queue.watchers.load(Relaxed) == 0)?;
        heir.keeps_watch.store(true, Relaxed);
        queue.watchers.store(1, Relaxed);
        Some(last)
    }

    /// Makes two members neighbours; `NOBODY` stands for an end of the queue.
    fn link(&self, queue: &Queue, ahead: QueueMember, behind: QueueMember) {
        let forward = self.seat(ahead).map_or(&queue.first, |seat| &seat.behind);
        let backward = self.seat(behind).map_or(&queue.last, |seat| &seat.ahead);
        forward.store(behind, Relaxed);
        backward.store(ahead, Relaxed);
    }
}
