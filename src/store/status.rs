//! Facts about the statistics as a whole.

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use pglockext_lockfree::count::Count;
use zerocopy::FromZeros;

use super::segment::SharedCell;
use super::slot;
use crate::pg::clock;
use crate::pg::waiting::RowWaitCallback;
use crate::sql::error::{Error, Result};

#[derive(FromZeros)]
pub struct StoreStatus {
    pub stats_reset: AtomicI64,
    pub evicted: Count,
    /// When a vacuum last waited for the frozen XID of its database.
    pub frozen_xid_wait: AtomicI64,
    /// What was dropped outside the slots, less what the slots had dropped at the last reset.
    pub dropped: Count,
    pub row_wait_callback: RowWaitCallback,
}

static STATUS: SharedCell<StoreStatus> = SharedCell::new(c"pglockext status");

pub fn request() {
    STATUS.request();
}

pub fn get() -> Result<&'static StoreStatus> {
    peek().ok_or_else(Error::not_preloaded)
}

#[inline]
pub fn peek() -> Option<&'static StoreStatus> {
    STATUS.get()
}

impl StoreStatus {
    /// Events that were not recorded for want of room.
    pub fn total_dropped(&self) -> u64 {
        self.dropped.get().wrapping_add(dropped_in_slots())
    }

    pub fn reset(&self) {
        self.evicted.set(0);
        self.dropped.set(dropped_in_slots().wrapping_neg());
        self.stats_reset.store(clock::now(), Relaxed);
    }
}

fn dropped_in_slots() -> u64 {
    slot::all().iter().map(|slot| slot.dropped.get()).sum()
}
