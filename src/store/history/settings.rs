//! The settings of the sampler and the history. Times are returned in microseconds.

use pgrx::{GucContext, GucFlags, GucRegistry, GucSetting};

static SAMPLE_INTERVAL: GucSetting<i32> = GucSetting::<i32>::new(50);
static MIN_WAIT: GucSetting<i32> = GucSetting::<i32>::new(100);
static SIZE: GucSetting<i32> = GucSetting::<i32>::new(3000);
static LOG_INCIDENTS: GucSetting<bool> = GucSetting::<bool>::new(false);

pub fn sample_interval() -> u64 {
    u64::from(SAMPLE_INTERVAL.get().unsigned_abs()) * 1000
}

/// `u64::MAX` if no wait is kept. Safe in lock callbacks.
#[allow(unsafe_code)]
pub fn min_wait() -> u64 {
    // SAFETY: only this thread writes the value. `GucSetting::get` has a check that can panic.
    u64::try_from(unsafe { *MIN_WAIT.as_ptr() }).map_or(u64::MAX, |millis| millis * 1000)
}

pub fn size() -> usize {
    SIZE.get().unsigned_abs() as usize
}

pub fn logs_incidents() -> bool {
    LOG_INCIDENTS.get()
}

pub fn define() {
    GucRegistry::define_int_guc(
        c"pglockext.sample_interval",
        c"Sets how often the sampler looks at who waits for whom.",
        c"At up to half of pglockext.history_min_wait, every wait in the history has its blocker.",
        &SAMPLE_INTERVAL,
        1,
        60_000,
        GucContext::Sighup,
        GucFlags::UNIT_MS,
    );
    GucRegistry::define_int_guc(
        c"pglockext.history_min_wait",
        c"Sets the shortest wait that the history keeps.",
        c"-1 keeps no waits and no incidents.",
        &MIN_WAIT,
        -1,
        i32::MAX,
        GucContext::Suset,
        GucFlags::UNIT_MS,
    );
    GucRegistry::define_int_guc(
        c"pglockext.history_size",
        c"Sets how many waits the history keeps.",
        c"Each has 1 kB of shared memory; waits with long queries take the room of several.",
        &SIZE,
        1,
        1_000_000,
        GucContext::Postmaster,
        GucFlags::default(),
    );
    GucRegistry::define_bool_guc(
        c"pglockext.log_incidents",
        c"Logs the start and the end of each pile-up.",
        c"The lines have no query text.",
        &LOG_INCIDENTS,
        GucContext::Sighup,
        GucFlags::default(),
    );
}
