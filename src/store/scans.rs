//! The tables that a backend's latest serializable transaction has scanned coarsely.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::*};

use pglockext_core::Oid;
use zerocopy::FromZeros;

use crate::pg::coarse_scans::CoarseScan;

const ROOM: usize = 62;

/// Only the backend writes it.
#[derive(FromZeros)]
pub struct Scans {
    /// The transaction's local ID.
    transaction: AtomicU32,
    /// It goes one past the room.
    count: AtomicU32,
    scans: [AtomicU64; ROOM],
}

fn word(relid: Oid, scan: CoarseScan) -> u64 {
    u64::from(relid) << 1 | scan as u64
}

impl Scans {
    pub fn begin(&self, transaction: u32) {
        if self.transaction.load(Relaxed) != transaction {
            self.count.store(0, Relaxed);
            self.transaction.store(transaction, Release);
        }
    }

    pub fn add(&self, relid: Oid, scan: CoarseScan) {
        let count = self.count.load(Relaxed);
        if self.find(relid, scan) == Some(false) {
            self.scans.get(count as usize).inspect(|it| it.store(word(relid, scan), Relaxed));
            self.count.store(count + 1, Release);
        }
    }

    /// `None` if that is not known.
    pub fn has(&self, transaction: u32, relid: Oid, scan: CoarseScan) -> Option<bool> {
        self.find(relid, scan).filter(|_| self.transaction.load(Acquire) == transaction)
    }

    fn find(&self, relid: Oid, scan: CoarseScan) -> Option<bool> {
        let count = self.count.load(Acquire) as usize;
        let is_there =
            self.scans.iter().take(count).any(|it| it.load(Relaxed) == word(relid, scan));
        (is_there || count <= ROOM).then_some(is_there)
    }
}
