//! Counts each lock request of this backend, and blames a statement and a relation for it.
//! docs/hook.md says how, and why it is safe.
//!
//! `request` follows the server's table of local locks, `tally` counts what it settles, and
//! `statement` hands the counts to the statement that they belong to.
//!
//! Code that lock callbacks reach must not raise, panic, allocate or lock. What needs any of that
//! waits for a statement hook or a transaction callback, and runs under `lifecycle::guarded`.
//! A debug build checks this (`pg::protocol`).

pub mod attach;
pub mod deadlock;
mod held;
mod history;
mod milestones;
pub mod naming;
pub mod outside_wait;
mod relations;
pub mod renames;
mod request;
pub mod serializable;
mod skipped_rows;
pub mod statement;
mod tally;
pub mod trace;
pub mod transaction;
pub mod utility_ids;
mod witness;
mod written;

use pglockext_core::counters::LockTotals;
pub use request::settle;

use crate::pg::{self, lifecycle, query_hooks};
use crate::store::segment;

pub fn install() {
    pg::statement::enable_query_ids();
    lifecycle::install();
    segment::after_creation(query_hooks::install);
}

/// All that this backend has counted since it started, whatever was reset; `None` if it is not
/// hooked. `max_wait` is the longest wait since the previous call.
pub fn own_counters() -> Option<LockTotals> {
    request::settle();
    attach::backend().map(tally::own_totals)
}

/// A static of one backend. Its contents are `Cell`s, since hooks re-enter each other.
pub struct Local<T>(T);

// SAFETY: the server runs all our code in a backend's only thread, and no signal handler reaches it.
#[allow(unsafe_code)]
unsafe impl<T> Sync for Local<T> {}

impl<T> Local<T> {
    pub const fn new(value: T) -> Self {
        Self(value)
    }
}

impl<T> std::ops::Deref for Local<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.0
    }
}

/// Declares statics of one backend, each a `Cell` or an array of them.
macro_rules! locals {
    () => {};
    ($(#[$doc:meta])* static $name:ident: [$item:ty; $len:expr] = $value:expr; $($rest:tt)*) => {
        $(#[$doc])*
        static $name: $crate::capture::Local<[std::cell::Cell<$item>; $len]> =
            $crate::capture::Local::new([const { std::cell::Cell::new($value) }; $len]);
        $crate::capture::locals!($($rest)*);
    };
    ($(#[$doc:meta])* static $name:ident: $item:ty = $value:expr; $($rest:tt)*) => {
        $(#[$doc])*
        static $name: $crate::capture::Local<std::cell::Cell<$item>> =
            $crate::capture::Local::new(std::cell::Cell::new($value));
        $crate::capture::locals!($($rest)*);
    };
}
pub(crate) use locals;
