//! The server's shared array of backend statuses, which each process writes without a lock.

use std::ffi::c_char;
use std::sync::OnceLock;
use std::sync::atomic::{Ordering, fence};

use pgrx::pg_sys::{self, PGPROC, PgBackendStatus};

/// Since when the process has been in its transaction or, outside one, in its state. This is far
/// cheaper than a full copy, and good for ranking only.
pub fn busy_since(proc: usize, pid: i32) -> Option<i64> {
    // SAFETY: both pointers are into shared memory, and the fields are aligned words.
    unsafe {
        let slot = status_slot(proc, live_proc(proc, pid)?, pid)?;
        let xact_start = (&raw const (*slot).st_xact_start_timestamp).read_volatile();
        let state_start = (&raw const (*slot).st_state_start_timestamp).read_volatile();
        [xact_start, state_start].into_iter().find(|&time| time != 0)
    }
}

pub(super) fn live_proc(proc: usize, pid: i32) -> Option<*const PGPROC> {
    super::process::pgproc(proc).filter(|_| pid != 0)
}

/// The first slot, and their number.
fn status_slots() -> (*const PgBackendStatus, usize) {
    static ADDRESS: OnceLock<Option<usize>> = OnceLock::new();
    #[cfg(any(feature = "pg14", feature = "pg15", feature = "pg16"))]
    let auxiliary = pg_sys::AuxProcType::NUM_AUXPROCTYPES as usize;
    #[cfg(not(any(feature = "pg14", feature = "pg15", feature = "pg16")))]
    let auxiliary = pg_sys::NUM_AUXILIARY_PROCS as usize;
    // SAFETY: `MaxBackends` is fixed before any process starts.
    let count = unsafe { pg_sys::MaxBackends } as usize + auxiliary;
    let size = count * size_of::<PgBackendStatus>();
    let address = ADDRESS.get_or_init(|| super::server_shmem::find(c"Backend Status Array", size));
    let (base, count) = address.map_or((0, 0), |base| (base, count));
    (std::ptr::with_exposed_provenance(base), count)
}

/// # Safety
/// `pgproc` is number `proc` of `allProcs`.
pub(super) unsafe fn status_slot(
    proc: usize,
    pgproc: *const PGPROC,
    pid: i32,
) -> Option<*const PgBackendStatus> {
    // SAFETY: the caller passes a PGPROC in shared memory, and the slots are there too.
    unsafe {
        #[cfg(any(feature = "pg14", feature = "pg15", feature = "pg16"))]
        let likely = usize::try_from((*pgproc).backendId - 1).unwrap_or(proc);
        #[cfg(not(any(feature = "pg14", feature = "pg15", feature = "pg16")))]
        let likely = usize::try_from((*pgproc).vxid.procNumber).unwrap_or(proc);
        let (first, count) = status_slots();
        // Auxiliary processes have slots of their own, at the end.
        let numbers = (likely < count).then_some(likely).into_iter().chain((0..count).rev());
        let mut slots = numbers.map(|number| first.add(number));
        slots.find(|&slot| (&raw const (*slot).st_procpid).read_volatile() == pid)
    }
}

/// Copies a slot with its application name and query, retrying while its owner changes it.
///
/// # Safety
/// `slot` comes from [`status_slot`].
pub(super) unsafe fn stable_copy(
    slot: *const PgBackendStatus,
) -> (PgBackendStatus, Vec<u8>, Vec<u8>) {
    loop {
        // SAFETY: the caller passes a slot of the status array. Its two buffers never move, and
        // have the sizes given here. A copy is used only if no write overlapped it.
        unsafe {
            let changes = &raw const (*slot).st_changecount;
            let before = changes.read_volatile();
            fence(Ordering::Acquire);
            let status = slot.read();
            let name = bounded_copy(status.st_appname, pg_sys::NAMEDATALEN as usize);
            let query_size = pg_sys::pgstat_track_activity_query_size as usize;
            let mut query = bounded_copy(status.st_activity_raw, query_size);
            fence(Ordering::Acquire);
            if before % 2 == 0 && before == changes.read_volatile() {
                if query.len() == query_size - 1 {
                    // The owner cuts a long query at any byte.
                    let length = query.len() as i32;
                    let whole = pg_sys::pg_mbcliplen(query.as_ptr().cast(), length, length);
                    query.truncate(whole as usize);
                }
                return (status, name, query);
            }
        }
        pgrx::check_for_interrupts!();
    }
}

unsafe fn bounded_copy(text: *const c_char, size: usize) -> Vec<u8> {
    // SAFETY: the caller passes a buffer of `size` bytes.
    unsafe { std::slice::from_raw_parts(text.cast(), libc::strnlen(text, size)).to_vec() }
}
