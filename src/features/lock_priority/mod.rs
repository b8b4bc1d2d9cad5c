//! `lock_priority = low`: a request for a relation lock that lets later ones pass while it waits.
//!
//! The request waits in the server's own queue. A timer interrupts its sleep every few
//! milliseconds, and the waiter itself tends the queue: see `gate`. No other process takes part, so
//! none can be late or die. docs/internals/blocking.md has the reasons.

mod gate;
mod pg;
mod setting;

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use crate::pg::signal::{self, InSignalHandler};
use crate::store::blocking::Manners;
use pg::WaitState;

/// How often the timer looks for a request to reach its queue, each time twice as late.
const LOOKS: u32 = 8;
/// In microseconds. For a request that is in its queue, but awake for a moment.
const SOON: u64 = 500;

/// 0 while the timer is stopped.
static LOOKS_LEFT: AtomicU32 = AtomicU32::new(0);

pub fn init() {
    setting::define();
}

/// Runs in a lock callback. Most requests do not wait, and many share one run of the timer.
fn requesting() {
    Manners::own().inspect(|own| own.begin_request(pg::may_have_low_priority()));
    if LOOKS_LEFT.swap(LOOKS, Relaxed) != LOOKS {
        signal::send_to_self(gate::tick());
    }
}

fn on_signal(handler: InSignalHandler) {
    let looks_left = LOOKS_LEFT.load(Relaxed);
    let own = Manners::own().filter(|own| own.is_low.load(Relaxed));
    let next = own.filter(|_| looks_left > 0).and_then(|own| match pg::wait_state(handler) {
        WaitState::Asleep(sleep) => Some((LOOKS, gate::tend(&sleep, own)?)),
        WaitState::Stirring => Some((LOOKS, SOON)),
        WaitState::NotQueued => {
            Some((looks_left - 1, gate::tick() << (LOOKS - looks_left))).filter(|_| looks_left > 1)
        }
    });
    LOOKS_LEFT.store(next.map_or(0, |(looks, _)| looks), Relaxed);
    next.inspect(|&(_, delay)| _ = signal::send_to_self(delay));
}
