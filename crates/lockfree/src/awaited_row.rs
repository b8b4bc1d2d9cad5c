//! The row that a backend waits for.

use pglockext_core::TransactionId;
use pglockext_core::tag::{AwaitedRow, RowOperation};
use zerocopy::FromZeros;

use crate::atomic::{AtomicU64, Ordering::Relaxed};
use crate::change_count::ChangeCount;

/// The row behind a backend's latest request for a transaction's lock.
#[derive(FromZeros)]
pub struct PublishedRow {
    changes: ChangeCount,
    words: [AtomicU64; 3],
}

impl PublishedRow {
    pub fn publish(&self, xid: TransactionId, row: Option<&AwaitedRow>) {
        let pair = |high: u32, low: u32| u64::from(high) << 32 | u64::from(low);
        let words = row.map_or([0; 3], |row| {
            [
                pair(xid, row.multixact.unwrap_or(0)),
                pair(row.dbid, row.relid),
                pair(row.block, u32::from(row.offset) << 8 | row.operation as u32),
            ]
        });
        self.changes.write(|| {
            self.words.iter().zip(words).for_each(|(shared, word)| shared.store(word, Relaxed));
        });
    }

    /// The row, if the request was for the lock of `xid`.
    pub fn read(&self, xid: TransactionId) -> Option<AwaitedRow> {
        let words = self.changes.read(|| self.words.each_ref().map(|word| word.load(Relaxed)))?;
        let [(awaited, multixact), (dbid, relid), (block, rest)] =
            words.map(|word| ((word >> 32) as u32, word as u32));
        let operation = RowOperation::from_raw(rest & 0xFF).filter(|_| awaited == xid)?;
        let multixact = (multixact != 0).then_some(multixact);
        Some(AwaitedRow { operation, dbid, relid, block, offset: (rest >> 8) as u16, multixact })
    }
}
