//! Another process, seen through its `PGPROC` without a lock.

use pglockext_core::TransactionId;
use pgrx::pg_sys;

use crate::pg::{process, text};

#[derive(Clone, Copy)]
pub struct Peer(*mut pg_sys::PGPROC);

/// Reads a field that its owner may be writing.
macro_rules! peek {
    ($peer:expr, $field:ident) => {{
        // SAFETY: a PGPROC stays in shared memory, and an aligned 32-bit read cannot tear.
        unsafe { (&raw const (*$peer.0).$field).read_volatile() }
    }};
}

impl Peer {
    pub fn at(number: usize) -> Option<Self> {
        process::pgproc(number).map(|it| Self(it.cast_mut()))
    }

    /// Up to 16, a process that has exited leaves its pid here.
    pub fn pid(self) -> i32 {
        peek!(self, pid)
    }

    /// 0 without one.
    pub fn xid(self) -> TransactionId {
        peek!(self, xid).into_inner()
    }

    /// 0 without a snapshot.
    pub fn xmin(self) -> TransactionId {
        peek!(self, xmin).into_inner()
    }

    /// 0 if it is not waiting.
    pub fn wait_event(self) -> u32 {
        peek!(self, wait_event_info)
    }

    pub fn wake(self) {
        // SAFETY: any process may set any PGPROC's latch, owned or not.
        unsafe { pg_sys::SetLatch(&raw mut (*self.0).procLatch) }
    }
}

/// Such as `Lock:transactionid`; `CPU` for no event.
pub fn wait_event_name(event: u32) -> String {
    // SAFETY: both return null or a string that stays; the event is one that a process reported.
    let names = unsafe {
        text::from_c_string(pg_sys::pgstat_get_wait_event_type(event))
            .zip(text::from_c_string(pg_sys::pgstat_get_wait_event(event)))
    };
    names.map_or_else(|| "CPU".into(), |(class, name)| format!("{class}:{name}"))
}
