//! Time as the server keeps it: microseconds since 2000. Safe in lock callbacks.

pub type Timestamp = i64;

unsafe extern "C" {
    safe fn GetCurrentTimestamp() -> Timestamp;
    safe fn GetCurrentStatementStartTimestamp() -> Timestamp;
}

#[inline]
pub fn now() -> Timestamp {
    GetCurrentTimestamp()
}

/// When the client's current message arrived.
#[inline]
pub fn message_start() -> Timestamp {
    GetCurrentStatementStartTimestamp()
}

/// Microseconds from `start` to `end`; 0 if the clock was set back.
#[inline]
pub fn elapsed(start: Timestamp, end: Timestamp) -> u64 {
    u64::try_from(end.wrapping_sub(start)).unwrap_or(0)
}
