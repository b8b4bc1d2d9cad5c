//! The server's callbacks for transactions, catalog changes and the life of a backend.
//!
//! Like the statement hooks, these hold no destructor and let errors pass.

use std::cell::Cell;
use std::ffi::{c_int, c_void};

use pgrx::pg_sys::{self, ObjectAccessType as Access, SubXactEvent, XactEvent};

use super::catalog::NewRelation;
use super::process::global;
use crate::capture::renames::{self, Change};
use crate::capture::{Local, attach, naming, transaction};

const PG_INHERITS: u32 = 2611;

static OBJECT_ACCESS: Local<Cell<pg_sys::object_access_hook_type>> = Local::new(Cell::new(None));

static IS_WATCHING_OBJECTS: Local<Cell<bool>> = Local::new(Cell::new(false));

/// For the postmaster; every backend inherits the callbacks.
pub fn install() {
    let no_argument = std::ptr::null_mut();
    // SAFETY: the callbacks have the server's signatures, and the postmaster has one thread.
    unsafe {
        pg_sys::RegisterResourceReleaseCallback(Some(resources_released), no_argument);
        pg_sys::RegisterXactCallback(Some(transaction_event), no_argument);
        pg_sys::RegisterSubXactCallback(Some(savepoint_event), no_argument);
    }
}

/// Installs the object access hook for the length of a utility statement. While one is installed,
/// the server calls it for each function in each query, and bypasses its cache of search paths.
pub fn watch_objects() -> bool {
    // It stays in the chain if the statement failed, or another library has chained onto it.
    if !IS_WATCHING_OBJECTS.replace(true) {
        // SAFETY: a backend has one thread, and the hook is not running.
        unsafe {
            OBJECT_ACCESS.set(pg_sys::object_access_hook);
            pg_sys::object_access_hook = Some(object_accessed);
        }
    }
    !crate::capture::statement::is_running()
}

pub fn stop_watching_objects() {
    let ours: pg_sys::object_access_hook_type = Some(object_accessed);
    if global!(object_access_hook)
        .zip(ours)
        .is_some_and(|(it, ours)| std::ptr::fn_addr_eq(it, ours))
    {
        // SAFETY: as in `watch_objects`.
        unsafe { pg_sys::object_access_hook = OBJECT_ACCESS.get() };
        IS_WATCHING_OBJECTS.set(false);
    }
}

/// Spares each later statement six calls.
///
/// # Safety
/// No resource release callback is running: 14 and 15 would go on to read freed memory.
pub unsafe fn stop_watching_resources() {
    // SAFETY: the caller's promise.
    unsafe {
        pg_sys::UnregisterResourceReleaseCallback(Some(resources_released), std::ptr::null_mut())
    };
}

/// Runs `attach::detach` after the backend's last transaction has aborted, and before its `PGPROC` is freed.
pub fn detach_at_exit() {
    unsafe extern "C-unwind" fn exiting(_code: c_int, _: pg_sys::Datum) {
        // SAFETY: the server calls this frame.
        unsafe { guarded(attach::detach) };
    }
    // SAFETY: the callback has the server's signature.
    unsafe { pg_sys::on_shmem_exit(Some(exiting), 0.into()) };
}

/// Runs Rust code that calls the server or can panic, from a frame that has no guard. Interrupts
/// wait, so that our work is never what a cancel fails.
///
/// # Safety
/// An error leaves by `longjmp`, so no frame between this one and the server may hold a destructor.
pub unsafe fn guarded<T>(work: impl FnOnce() -> T) -> T {
    super::protocol::assert_may_wait();
    // SAFETY: the caller's promise. An error zeroes the count.
    unsafe {
        pg_sys::InterruptHoldoffCount += 1;
        let result = pgrx::pgrx_extern_c_guard(std::panic::AssertUnwindSafe(work));
        pg_sys::InterruptHoldoffCount -= 1;
        result
    }
}

unsafe extern "C-unwind" fn resources_released(
    phase: pg_sys::ResourceReleasePhase::Type,
    is_commit: bool,
    is_top_level: bool,
    _: *mut c_void,
) {
    let is_last_phase = phase == pg_sys::ResourceReleasePhase::RESOURCE_RELEASE_AFTER_LOCKS;
    let is_transaction = global!(CurrentResourceOwner) == global!(TopTransactionResourceOwner);
    if is_commit
        && is_top_level
        && is_last_phase
        && is_transaction
        && !global!(proc_exit_inprogress)
    {
        attach::between_transactions();
    }
}

unsafe extern "C-unwind" fn transaction_event(event: XactEvent::Type, _: *mut c_void) {
    match event {
        XactEvent::XACT_EVENT_PRE_COMMIT | XactEvent::XACT_EVENT_PARALLEL_PRE_COMMIT => {
            transaction::committing()
        }
        XactEvent::XACT_EVENT_COMMIT | XactEvent::XACT_EVENT_PARALLEL_COMMIT => {
            transaction::committed()
        }
        XactEvent::XACT_EVENT_ABORT | XactEvent::XACT_EVENT_PARALLEL_ABORT => {
            transaction::aborted()
        }
        XactEvent::XACT_EVENT_PRE_PREPARE => transaction::preparing(),
        XactEvent::XACT_EVENT_PREPARE => transaction::prepared(),
        _ => {}
    }
}

unsafe extern "C-unwind" fn savepoint_event(
    event: SubXactEvent::Type,
    _: pg_sys::SubTransactionId,
    _: pg_sys::SubTransactionId,
    _: *mut c_void,
) {
    match event {
        SubXactEvent::SUBXACT_EVENT_START_SUB => transaction::savepoint_started(),
        SubXactEvent::SUBXACT_EVENT_COMMIT_SUB => transaction::savepoint_committed(),
        SubXactEvent::SUBXACT_EVENT_ABORT_SUB => transaction::savepoint_aborted(),
        _ => {}
    }
}

unsafe extern "C-unwind" fn object_accessed(
    access: Access::Type,
    class: pg_sys::Oid,
    object: pg_sys::Oid,
    column: c_int,
    argument: *mut c_void,
) {
    if let Some(previous) = OBJECT_ACCESS.get() {
        // SAFETY: the arguments go on unchanged.
        unsafe { previous(access, class, object, column, argument) };
    }
    let object = object.to_u32();
    match (access, class) {
        _ if column != 0 => {}
        (Access::OAT_POST_CREATE, pg_sys::RelationRelationId) => {
            // SAFETY: the server calls this frame, which holds no destructor.
            naming::created(object, &unsafe { guarded(|| NewRelation::read(object)) })
        }
        (Access::OAT_DROP, pg_sys::RelationRelationId) => renames::dropping(object),
        (Access::OAT_DROP, pg_sys::DatabaseRelationId) => {
            renames::changed(Change::DroppedDatabase(object))
        }
        (Access::OAT_POST_ALTER, pg_sys::RelationRelationId) => {
            renames::changed(Change::Relation(object))
        }
        (Access::OAT_POST_ALTER, pg_sys::NamespaceRelationId) => {
            renames::changed(Change::Schema(object))
        }
        (Access::OAT_POST_ALTER, pg_sys::DatabaseRelationId) => {
            renames::changed(Change::Database(object))
        }
        (Access::OAT_POST_ALTER, _) if class.to_u32() == PG_INHERITS => {
            renames::changed(Change::Parent(object))
        }
        _ => {}
    }
}
