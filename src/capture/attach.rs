//! Putting the hook into a backend, and leaving at its exit.

use std::sync::atomic::Ordering::{Relaxed, Release};

use super::{held, locals, naming, request, statement, transaction};
use crate::pg::locallock::LocalLockTable;
use crate::pg::protocol::MayRaise;
use crate::pg::{lifecycle, process, report};
use crate::store::lock_stats;
use crate::store::slot::{self, Slot};

/// A hooked backend's place in shared memory. It is one word, since every lock passes it around.
#[derive(Clone, Copy)]
pub struct Backend {
    pub slot: &'static Slot,
}

impl Backend {
    /// That of its `PGPROC`.
    pub fn number(self) -> usize {
        NUMBER.get()
    }
}

locals! {
    static BACKEND: Option<Backend> = None;
    static NUMBER: usize = 0;
    /// Whether this backend is hooked, or has been found unfit.
    static IS_DECIDED: bool = false;
    static AFTER_ATTACH: Option<fn()> = None;
}

/// Has `callback` called once a process has its slot. Its settings are assigned before that.
pub fn after_attach(callback: fn()) {
    AFTER_ATTACH.set(Some(callback));
}

#[inline]
pub fn backend() -> Option<Backend> {
    BACKEND.get()
}

#[inline]
pub fn between_transactions(frame: MayRaise) {
    if !IS_DECIDED.get() {
        frame.guarded(attach);
    }
}

#[cold]
fn attach() {
    // The startup process and other auxiliary processes have no slot.
    let Some(backend) = own_places() else { return IS_DECIDED.set(true) };
    match LocalLockTable::find() {
        Ok(table) if table.observe::<request::Requests>() => start(backend),
        // A session lock is held; the next transaction may end without one.
        Ok(_) => return,
        Err(reason) => report::log(
            &format!(
                "pglockext does not count this process's locks: in the local lock table, {reason}"
            ),
            Some(
                "This server build or another loaded library is not supported. The live views still work.",
            ),
        ),
    }
    IS_DECIDED.set(true);
}

fn own_places() -> Option<Backend> {
    NUMBER.set(process::my_number()?);
    Some(Backend { slot: slot::all().get(NUMBER.get())? })
}

fn start(backend: Backend) {
    lifecycle::watch_exit::<super::Hooks>();
    backend.slot.locks.restart();
    backend.slot.awaited_row.publish(0, None);
    backend.slot.manners.clear();
    backend.slot.dbid.store(process::database(), Relaxed);
    backend.slot.was_used.store(true, Relaxed);
    backend.slot.pid.store(process::pid(), Release);
    backend.slot.scans.begin(0);
    held::start(&backend.slot.holdings);
    request::start(backend);
    request::ERRORS.renew_if_alone();
    statement::records::start();
    backend.slot.story.clear();
    naming::introduce_soon();
    BACKEND.set(Some(backend));
    AFTER_ATTACH.get().inspect(|callback| callback());
}

/// The callbacks stay in the table, but from here on they only compare, copy and hash.
pub fn detach(frame: MayRaise) {
    transaction::aborted(frame);
    if let Some(backend) = BACKEND.take() {
        held::stop(&backend.slot.holdings);
        frame.guarded(|| lock_stats::retire(backend.slot));
    }
}
