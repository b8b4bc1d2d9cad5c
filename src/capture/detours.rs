//! Reasons to take every request through the hook's slow path. The fast path tests them all at once.

use super::locals;

#[derive(Clone, Copy)]
pub(super) enum Detour {
    Trace = 1,
    Notice = 2,
    /// The locks are our own, and are not counted.
    Probe = 4,
    /// PREPARE TRANSACTION has yet to remove the first entry.
    Prepare = 8,
}

locals! {
    static REASONS: u8 = 0;
    static BEFORE_RELATION: Option<fn()> = None;
}

#[inline(always)]
pub(super) fn are_off() -> bool {
    REASONS.get() == 0
}

impl Detour {
    #[inline(always)]
    pub(super) fn is_on(self) -> bool {
        REASONS.get() & self as u8 != 0
    }

    pub(super) fn set(self, is_on: bool) {
        REASONS.set(REASONS.get() & !(self as u8) | if is_on { self as u8 } else { 0 });
    }
}

/// Has `callback` called at each request for a relation lock that is not yet held; `None` ends that.
/// It runs in a lock callback.
pub fn before_relation_request(callback: Option<fn()>) {
    BEFORE_RELATION.set(callback);
    Detour::Notice.set(callback.is_some());
}

#[inline]
pub(super) fn requesting_relation() {
    BEFORE_RELATION.get().inspect(|callback| callback());
}
