//! Where each backend and prepared transaction publishes its locks.

pub use pglockext_lockfree::holdings::*;

use super::segment::Segment;
use crate::pg::process;

/// Those of backends are in their slots.
static PREPARED: Segment<Holdings> = Segment::new(c"pglockext prepared holdings");

pub fn request() {
    PREPARED.request(process::max_prepared_transactions);
}

/// By the number of a `PGPROC`.
pub fn of(proc: usize) -> Option<&'static Holdings> {
    match process::prepared_position(proc) {
        Some(position) => PREPARED.items().get(position),
        None => super::slot::all().get(proc).map(|slot| &slot.holdings),
    }
}
