//! How far back advice looks.

use pgrx::{GucContext, GucFlags, GucRegistry, GucSetting};

use crate::pg::clock::{self, Timestamp};
use crate::sampler::{self, Consumer, Tick};

static ADVICE_WINDOW: GucSetting<i32> = GucSetting::<i32>::new(1800);

/// In microseconds.
pub fn length() -> u64 {
    u64::from(ADVICE_WINDOW.get().unsigned_abs()) * 1_000_000
}

pub fn init() {
    GucRegistry::define_int_guc(
        c"pglockext.advice_window",
        c"Sets how far back pglockext.advice looks.",
        c"A finding goes once its evidence is older than this.",
        &ADVICE_WINDOW,
        1,
        7 * 86_400,
        GucContext::Sighup,
        GucFlags::UNIT_S,
    );
    sampler::add_consumer(|| Box::new(Ageing { last: clock::now() }));
}

/// Keeps the recent counts to between half of the window and all of it.
struct Ageing {
    last: Timestamp,
}

impl Consumer for Ageing {
    fn tick(&mut self, tick: &Tick) {
        if clock::elapsed(self.last, tick.at) >= length() / 2 {
            self.last = tick.at;
            crate::store::age_counts();
        }
    }
}
