//! A sequence lock, like the `st_changecount` of a backend's status.

use zerocopy::FromZeros;

use crate::atomic::{AtomicU32, Ordering, Ordering::Relaxed, fence};

/// Lets readers of a single writer's data notice that it changed under them.
#[derive(FromZeros)]
pub struct ChangeCount(AtomicU32);

impl ChangeCount {
    /// A writer holds no lock and runs no server code, so it is soon done unless it is descheduled.
    const READ_ATTEMPTS: usize = if cfg!(feature = "loom") { 2 } else { 1000 };

    /// A writer that died half-way left the count odd, and the next one goes on from there.
    #[inline(always)]
    pub fn write(&self, change: impl FnOnce()) {
        let changing = self.0.load(Relaxed) | 1;
        self.0.store(changing, Relaxed);
        fence(Ordering::Release);
        change();
        debug_assert_eq!(self.0.load(Relaxed), changing, "there is a second writer");
        self.0.store(changing.wrapping_add(1), Ordering::Release);
    }

    /// `read` may see torn data, in which case its result is thrown away.
    pub fn read<T>(&self, mut read: impl FnMut() -> T) -> Option<T> {
        (0..Self::READ_ATTEMPTS).find_map(|_| {
            let before = self.0.load(Ordering::Acquire);
            if before % 2 == 1 {
                std::thread::yield_now();
                return None;
            }
            let value = read();
            fence(Ordering::Acquire);
            (self.0.load(Relaxed) == before).then_some(value)
        })
    }
}
