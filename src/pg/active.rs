//! A look at the sessions that are at work. It takes no lock, and copies no text.

use std::mem::offset_of;

use pglockext_core::tag::LockTag;
use pglockext_core::{Oid, RelationKey};
use pgrx::pg_sys::{self, BackendState, BackendType, PGPROC, PROCLOCK, dlist_node};

use super::clock::Timestamp;
use super::process;
use super::status_array::{live_proc, status_slot};
use super::wait_event::WaitEvent;
use super::wait_queues::Process;

#[derive(Clone, Copy)]
pub struct ActiveSession {
    pub process: Process,
    pub event: WaitEvent,
    /// The role that logged in.
    pub userid: Oid,
    pub dbid: Oid,
    /// When the client's current message arrived; 0 with `track_activities` off.
    pub message: Timestamp,
    /// The server forgets the id at each message, and has it again after parse analysis.
    pub has_query_id: bool,
    pgproc: *const PGPROC,
}

/// Those that run a statement, or a vacuum; and recovery, while it waits for a lock or a pin. Each
/// is read as the iterator reaches it.
pub fn sessions() -> impl Iterator<Item = ActiveSession> {
    let others = process::running().filter(|&(_, pid)| pid != process::pid());
    others.filter_map(|(proc, pid)| {
        let pgproc = live_proc(proc, pid)?;
        // SAFETY: both pointers are into shared memory, and each read is of one aligned word.
        unsafe {
            let event = WaitEvent((&raw const (*pgproc).wait_event_info).read_volatile());
            let is_stuck = event.is_lock() || event == WaitEvent::BUFFER_PIN;
            if event.is_idling() || (proc >= process::max_backends() && !is_stuck) {
                return None;
            }
            let status = status_slot(proc, pgproc, pid)?;
            let kind = (&raw const (*status).st_backendType).read_volatile();
            let is_active = match (&raw const (*status).st_state).read_volatile() {
                _ if is_stuck => true,
                // A WAL sender is "active" for as long as it streams.
                BackendState::STATE_RUNNING | BackendState::STATE_FASTPATH => {
                    kind != BackendType::B_WAL_SENDER
                }
                BackendState::STATE_DISABLED => {
                    kind == BackendType::B_BACKEND && event != WaitEvent::CLIENT_READ
                }
                _ => false,
            };
            is_active.then(|| ActiveSession {
                process: Process { proc, pid },
                event,
                userid: (&raw const (*status).st_userid).read_volatile().to_u32(),
                dbid: (&raw const (*status).st_databaseid).read_volatile().to_u32(),
                message: (&raw const (*status).st_activity_start_timestamp).read_volatile(),
                has_query_id: (&raw const (*status).st_query_id).read_volatile() != 0,
                pgproc,
            })
        }
    })
}

impl ActiveSession {
    pub fn awaited_lock(&self) -> Option<LockTag> {
        // SAFETY: `waitLock` is null or an entry of the lock table, whose memory is reused but never
        // freed, and any bytes are a `LockTag`.
        unsafe {
            let lock = (&raw const (*self.pgproc).waitLock).read_volatile();
            (!lock.is_null()).then(|| lock.cast::<LockTag>().read_volatile())
        }
    }

    /// At the end of a transaction, the relation whose lock it releases next. The server empties its
    /// lists of locks one partition after another.
    pub fn next_release(&self) -> Option<RelationKey> {
        // SAFETY: a list's head links to itself or to an entry of the lock table, which points to
        // another or is null. Those are reused but never freed, and no link beyond the first is followed.
        unsafe {
            let heads = (&raw const (*self.pgproc).myProcLocks).cast::<dlist_node>();
            let ends = (0..pg_sys::NUM_LOCK_PARTITIONS as usize).flat_map(|partition| {
                let head = heads.add(partition);
                let ends = [&raw const (*head).next, &raw const (*head).prev];
                let ends = ends.map(|end| end.read_volatile().cast_const()).into_iter();
                ends.filter(move |&end| !end.is_null() && end != head)
            });
            ends.take(2).find_map(|end| {
                let hold = end.byte_sub(offset_of!(PROCLOCK, procLink)).cast::<PROCLOCK>();
                let lock = (&raw const (*hold).tag.myLock).read_volatile();
                (!lock.is_null()).then(|| lock.cast::<LockTag>().read_volatile())?.relation_key()
            })
        }
    }
}
