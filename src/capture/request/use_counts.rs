//! Follows the server's private count of the slots in use in each fast-path group, which decides
//! whether it tries the fast path at all. See [`fastpath::counts_as_full`].

use std::cell::Cell;

use pglockext_core::Oid;
use pglockext_core::fastpath::{self, MAX_GROUPS, SLOTS_PER_GROUP};

use crate::capture::locals;
use crate::pg::locallock::FastPathBits;

/// Each slot has three lock bits.
const GRANT: u64 = 1 << (3 * SLOTS_PER_GROUP);

locals! {
    static BITS: FastPathBits = FastPathBits::NONE;
    /// Each group's lock bits after its last release and, above those, the grants since then.
    static EXPECTED: [u64; MAX_GROUPS] = 0;
}

pub fn start() {
    BITS.set(FastPathBits::of_this_backend());
}

#[inline(always)]
fn expected(relid: Oid) -> &'static Cell<u64> {
    &EXPECTED[BITS.get().group_of(relid) % MAX_GROUPS]
}

#[inline(always)]
pub fn granted(relid: Oid) {
    expected(relid).set(expected(relid).get().wrapping_add(GRANT));
}

#[inline(always)]
pub fn released(relid: Oid) {
    expected(relid).set(BITS.get().of(relid));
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
    let (grants, bits) = (expected(relid).get() / GRANT, expected(relid).get() % GRANT);
    fastpath::counts_as_full(BITS.get().of(relid), grants as u32 + bits.count_ones())
}
