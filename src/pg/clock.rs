//! Time as the server keeps it: microseconds since 2000. Safe in lock callbacks.

pub use pglockext_core::Timestamp;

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

/// Nanoseconds on a clock that all processes share, and that is never set back.
pub fn monotonic_nanos() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the call only fills in `time`, and cannot fail for this clock.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

pub fn monotonic_micros() -> u64 {
    monotonic_nanos() / 1000
}
