//! Timestamps as text that means the same under any `DateStyle` and `TimeZone`.

use pgrx::pg_sys;

use super::clock::Timestamp;

const DAY: i64 = 86_400_000_000;

/// Such as `2025-03-01 09:30:00.000125+00`.
pub fn text(time: Timestamp) -> String {
    let julian = time.div_euclid(DAY) + i64::from(pg_sys::POSTGRES_EPOCH_JDATE);
    let (mut year, mut month, mut day) = (0, 0, 0);
    // SAFETY: the function only computes, and writes the three integers.
    unsafe { pg_sys::j2date(julian as i32, &mut year, &mut month, &mut day) };
    let (seconds, micros) = (time.rem_euclid(DAY) / 1_000_000, time.rem_euclid(1_000_000));
    let (hour, minute, second) = (seconds / 3600, seconds / 60 % 60, seconds % 60);
    format!("{year:04}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}.{micros:06}+00")
}
