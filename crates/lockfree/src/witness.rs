//! When a table's entry last had some trouble, and with which statement.
//!
//! However many backends meet the trouble, the time is written once a tick, and one of them names
//! its statement once in [`NAMING_TICKS`]. Racing writers can mix two statements' fields; such a key
//! matches no statement, and the next naming mends it.

use pglockext_core::Oid;
use zerocopy::FromZeros;

use crate::Timestamp;
use crate::atomic::{AtomicI64, AtomicU32, Ordering::Relaxed};
use crate::directory::Handle;

/// A tick is about a second.
const TICK_BITS: u32 = 20;
const NAMING_TICKS: u32 = 8;
/// For how long a figure stands against lower ones.
const FIGURE_TICKS: u32 = 64;

#[derive(FromZeros)]
pub struct Witness {
    /// That of the entry, which voids all the rest when it is evicted or reset.
    generation: AtomicU32,
    seen_at: AtomicU32,
    named_at: AtomicU32,
    userid: AtomicU32,
    queryid: AtomicI64,
    figure: AtomicU32,
    figure_at: AtomicU32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Testimony {
    /// Up to a tick early.
    pub seen_at: Timestamp,
    pub userid: Oid,
    pub queryid: i64,
    /// What it means depends on the trouble; 0 if there is none.
    pub figure: u32,
}

impl Witness {
    /// Notes the trouble. True if the caller should [`Self::name`] its statement.
    #[inline(always)]
    pub fn see(&self, entry: Handle, now: Timestamp) -> bool {
        let tick = (now >> TICK_BITS) as u32;
        (self.seen_at.load(Relaxed) < tick || !self.is_of(entry)) && self.see_anew(entry, tick)
    }

    #[cold]
    fn see_anew(&self, entry: Handle, tick: u32) -> bool {
        if !self.is_of(entry) {
            [&self.named_at, &self.userid, &self.figure].iter().for_each(|it| it.store(0, Relaxed));
            self.generation.store(entry.generation, Relaxed);
        }
        self.seen_at.store(tick, Relaxed);
        let named_at = self.named_at.load(Relaxed);
        tick.wrapping_sub(named_at) >= NAMING_TICKS
            && self.named_at.compare_exchange(named_at, tick, Relaxed, Relaxed).is_ok()
    }

    #[inline(always)]
    fn is_of(&self, entry: Handle) -> bool {
        self.generation.load(Relaxed) == entry.generation
    }

    pub fn name(&self, userid: Oid, queryid: i64) {
        self.userid.store(userid, Relaxed);
        self.queryid.store(queryid, Relaxed);
    }

    /// Keeps the highest of the recent figures.
    pub fn offer_figure(&self, figure: u32) {
        let tick = self.seen_at.load(Relaxed);
        let has_expired = tick.wrapping_sub(self.figure_at.load(Relaxed)) >= FIGURE_TICKS;
        if has_expired || figure >= self.figure.load(Relaxed) {
            self.set_figure(figure);
            self.figure_at.store(tick, Relaxed);
        }
    }

    pub fn set_figure(&self, figure: u32) {
        self.figure.store(figure, Relaxed);
    }

    pub fn testimony(&self, entry: Handle) -> Option<Testimony> {
        self.is_of(entry).then(|| Testimony {
            seen_at: Timestamp::from(self.seen_at.load(Relaxed)) << TICK_BITS,
            userid: self.userid.load(Relaxed),
            queryid: self.queryid.load(Relaxed),
            figure: self.figure.load(Relaxed),
        })
    }
}
