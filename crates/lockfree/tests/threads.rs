//! The races on real threads. Miri varies their schedule, and lets them read stale values.

#![cfg(not(feature = "loom"))]

use std::thread;

mod races;

fn check(race: fn()) {
    (0..if cfg!(miri) { 5 } else { 200 }).for_each(|_| race());
}
