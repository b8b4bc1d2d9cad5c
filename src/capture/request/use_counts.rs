//! Follows the server's private count of the slots in use in each fast-path group, which decides
//! whether it tries the fast path at all. See [`fastpath::counts_as_full`].

use std::cell::Cell;

use pglockext_core::Oid;
use pglockext_core::fastpath::{self, MAX_GROUPS};

use crate::capture::locals;
use crate::pg::locallock::FastPathBits;

locals! {
    static BITS: FastPathBits = FastPathBits::NONE;
    /// How many lock bits each group would have if none had been moved since the last release.
    static EXPECTED: [u32; MAX_GROUPS] = 0;
}

pub fn start() {
    BITS.set(FastPathBits::of_this_backend());
}

#[inline(always)]
fn expected(relid: Oid) -> &'static Cell<u32> {
    &EXPECTED[BITS.get().group_of(relid) % MAX_GROUPS]
}

#[inline(always)]
pub fn granted(relid: Oid) {
    expected(relid).set(expected(relid).get().wrapping_add(1));
}

pub fn released(relid: Oid) {
    expected(relid).set(BITS.get().of(relid).count_ones());
}

/// A release at the end of the transaction, after which the group is empty.
#[inline(always)]
pub fn forget(relid: Oid) {
    expected(relid).set(0);
}

#[inline(always)]
pub fn has_no_free_slot(relid: Oid) -> bool {
    fastpath::is_full(BITS.get().of(relid))
}

pub fn counts_as_full(relid: Oid) -> bool {
    fastpath::counts_as_full(BITS.get().of(relid), expected(relid).get())
}
