//! This backend's lock events in order, for `explain_locks`.

use std::cell::RefCell;

use pglockext_core::counters::Path;
use pglockext_core::tag::{LockMode, LockTag};

use super::detours::Detour;
use super::{Local, attach, locals, request};
use crate::pg::memory;
use crate::sql::error::{Code, Error, Result};
use crate::store::status;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LockEvent {
    Granted {
        tag: LockTag,
        mode: LockMode,
        path: Path,
    },
    Released {
        tag: LockTag,
        mode: LockMode,
    },
    /// The request timed out, declined to wait, or was ended by another error.
    Failed {
        tag: LockTag,
        mode: LockMode,
    },
}

locals! {
    static DROPPED: usize = 0;
}

static EVENTS: Local<RefCell<Vec<LockEvent>>> = Local::new(RefCell::new(Vec::new()));

#[inline]
pub(super) fn record(event: LockEvent) {
    if Detour::Trace.is_on() {
        push(event);
    }
}

#[cold]
fn push(event: LockEvent) {
    match EVENTS.try_borrow_mut() {
        Ok(mut events) if events.len() < events.capacity() => events.push(event),
        _ => DROPPED.set(DROPPED.get().saturating_add(1)),
    }
}

/// Records until it is dropped.
pub struct Trace(());

/// Starts recording, with room for `capacity` events between two calls of [`Trace::take`].
pub fn start(capacity: usize) -> Result<Trace> {
    status::get()?;
    let unable =
        |message, hint| Error::new(Code::ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE, message, hint);
    if attach::backend().is_none() {
        return Err(unable(
            "pglockext's hook is not active in this backend",
            "The server log says why.",
        ));
    }
    if Detour::Trace.is_on() {
        return Err(unable(
            "locks are already being traced",
            "Do not call explain_locks in the statement that it explains.",
        ));
    }
    request::settle();
    if !memory::try_reserve(&mut EVENTS.borrow_mut(), capacity) {
        return Err(Error::out_of_memory());
    }
    DROPPED.set(0);
    Detour::Trace.set(true);
    Ok(Trace(()))
}

impl Trace {
    /// The events since the last call.
    pub fn take(&mut self) -> Vec<LockEvent> {
        request::settle();
        EVENTS.borrow_mut().drain(..).collect()
    }

    /// How many events found no room.
    pub fn dropped(&self) -> usize {
        DROPPED.get()
    }
}

impl Drop for Trace {
    fn drop(&mut self) {
        Detour::Trace.set(false);
        EVENTS.take();
    }
}
