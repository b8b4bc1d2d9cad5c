//! Counts each lock request of this backend, and blames a statement and a relation for it.
//! docs/internals/hook.md says how, and why it is safe.
//!
//! `request` follows the server's table of local locks, `tally` counts what it settles, and
//! `statement` hands the counts to the statement that they belong to.
//!
//! Code that lock callbacks reach must not raise, panic, allocate or lock. What needs any of that
//! waits for a statement hook or a transaction callback, and runs under `MayRaise::guarded`.

mod attach;
mod conflict;
pub mod deadlock;
mod detours;
pub mod errors;
mod footprints;
mod held;
mod history;
mod milestones;
mod naming;
mod observer;
pub mod outside_wait;
mod refusals;
mod relations;
pub mod reliance;
mod renames;
mod request;
mod row_waits;
mod skipped_rows;
mod statement;
mod tally;
pub mod trace;
mod transaction;
mod witness;
mod written;

pub use attach::after_attach;
pub use detours::before_relation_request;
use pglockext_core::counters::LockTotals;
pub use relations::is_private;
pub use request::settle;

use crate::pg::local::{Local, locals};
use crate::pg::{self, catalog, lifecycle, query_hooks, transaction_events};
use crate::store::segment;
use detours::Detour;
use observer::Hooks;

pub fn install() {
    pg::statement::enable_query_ids();
    catalog::around_probes(|will_probe| {
        settle();
        Detour::Probe.set(will_probe);
    });
    lifecycle::watch_resources::<Hooks>();
    transaction_events::register::<Hooks>();
    segment::after_creation(query_hooks::install::<Hooks>);
}

/// All that this backend has counted since it started, whatever was reset; `None` if it is not
/// hooked. `max_wait` is the longest wait since the previous call.
pub fn own_counters() -> Option<LockTotals> {
    request::settle();
    attach::backend().map(tally::own_totals)
}

/// For a signal handler that is about to cause an error, so that `waiting::on_interrupt` sees it.
pub fn watch_next_error() {
    request::ERRORS.renew_if_alone();
}
