//! The server's wait events.

use std::ffi::{CStr, c_char};

use pgrx::pg_sys::{self, BuiltinTrancheIds as Tranche};
use zerocopy::FromZeros;

const CLASS: u32 = 0xFF00_0000;

/// A value that a process has published, or none. The numbers differ between versions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, FromZeros)]
pub struct WaitEvent(pub(super) u32);

impl WaitEvent {
    pub const LOCK_MANAGER: Self = Self(pg_sys::PG_WAIT_LWLOCK | Tranche::LWTRANCHE_LOCK_MANAGER);
    pub const BUFFER_CONTENT: Self =
        Self(pg_sys::PG_WAIT_LWLOCK | Tranche::LWTRANCHE_BUFFER_CONTENT);
    /// The only one of its class, whose constant changes its name in 17.
    pub const BUFFER_PIN: Self = Self(0x0400_0000);
    pub const CLIENT_READ: Self = Self(pg_sys::WaitEventClient::WAIT_EVENT_CLIENT_READ);

    pub fn is_lock(self) -> bool {
        self.0 & CLASS == pg_sys::PG_WAIT_LOCK
    }

    /// Whether it is the main loop of a process that has nothing to do.
    pub fn is_idling(self) -> bool {
        self.0 & CLASS == pg_sys::PG_WAIT_ACTIVITY
    }

    /// Its type and its name, as in `pg_stat_activity`; `None` for no wait.
    pub fn reported(self) -> Option<(&'static str, &'static str)> {
        // SAFETY: the functions take any value that a process has published, and return NULL or a
        // string that is never freed.
        unsafe {
            let text =
                |it: *const c_char| (!it.is_null()).then(|| CStr::from_ptr(it).to_str().ok())?;
            let class = text(pg_sys::pgstat_get_wait_event_type(self.0))?;
            Some((class, text(pg_sys::pgstat_get_wait_event(self.0))?))
        }
    }

    /// As [`Self::reported`], with `CPU` for no wait.
    pub fn names(self) -> (&'static str, &'static str) {
        self.reported().unwrap_or(("CPU", "CPU"))
    }
}
