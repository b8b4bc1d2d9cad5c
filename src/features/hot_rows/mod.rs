//! Rows that many sessions want at once.

mod queue;

pub fn init() {
    queue::init();
}
