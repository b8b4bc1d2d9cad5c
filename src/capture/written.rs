//! Remembers which statement wrote a catalog. Its rows stay locked until the transaction ends, but
//! the server lets go of the catalog itself at once.

use std::sync::atomic::Ordering::Relaxed;

use pglockext_core::tag::{LockMode, LockTag};

use super::attach::Backend;
use super::statement::records;
use super::{locals, transaction};
use crate::pg::process;
use crate::store::holdings::{HeldLock, WRITTEN};

/// How far from its home a catalog may stand.
const PROBES: usize = 8;

locals! {
    /// The catalog at each place, or 0; and the transaction level at which it was first written.
    static CATALOGS: [(u32, i32); WRITTEN] = (0, 0);
    static HAS_ANY: bool = false;
}

pub fn note(backend: Backend, catalog: LockTag) {
    // The server is releasing the locks of a savepoint that it has rolled back.
    if !process::in_live_transaction() {
        return;
    }
    let places = || (0..PROBES).map(|probe| (catalog.field2 as usize + probe) % WRITTEN);
    let with = |relid| places().find(|&place| CATALOGS[place].get().0 == relid);
    let (written, record) = (&backend.slot.holdings.written, records::current());
    if let Some(lock) = with(catalog.field2).map(|place| &written[place]) {
        if lock.record.load(Relaxed) != record {
            lock.flags.store(HeldLock::TAKEN_AGAIN, Relaxed);
        }
    } else if let Some(place) = with(0) {
        CATALOGS[place].set((catalog.field2, transaction::level()));
        records::refer(record);
        written[place].set(catalog, LockMode::RowExclusive as u8, record, 0);
        HAS_ANY.set(true);
        transaction::end_in_full();
    }
}

pub fn all() -> impl Iterator<Item = u32> {
    let places = CATALOGS.iter().take(if HAS_ANY.get() { WRITTEN } else { 0 });
    places.map(|catalog| catalog.get().0).filter(|&relid| relid != 0)
}

/// What was written at this transaction level or deeper passes to the level above.
pub fn keep(level: i32) {
    for catalog in CATALOGS.iter().take(if HAS_ANY.get() { WRITTEN } else { 0 }) {
        catalog.set((catalog.get().0, catalog.get().1.min(level - 1)));
    }
}

/// Forgets what was written at this transaction level or deeper.
pub fn forget(backend: Backend, level: i32) {
    if !HAS_ANY.replace(HAS_ANY.get() && level > 1) {
        return;
    }
    for (catalog, lock) in CATALOGS.iter().zip(&backend.slot.holdings.written) {
        if catalog.get().0 != 0 && catalog.get().1 >= level {
            catalog.set((0, 0));
            lock.clear();
            records::let_go(lock.record.load(Relaxed));
        }
    }
}
