//! `blocking_timeout`: a limit on how long others may wait behind a session.
//!
//! The sampler finds who is past its own limit (`warden`), and leaves it a complaint (`complaint`).
//! The blocker decides for itself, in a signal handler, whether that still holds (`blocker`). So a
//! reused pid, a released lock or a commit that has begun cannot make the wrong session stop.

mod blocker;
mod complaint;
mod hold_ups;
mod pg;
mod setting;
mod warden;

use crate::sampler;

pub fn init() {
    setting::define();
    complaint::request();
    sampler::add_consumer(|| Box::<warden::Warden>::default());
}
