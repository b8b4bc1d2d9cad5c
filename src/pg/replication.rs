//! Which processes work for a subscription or a replication slot. Takes no lock.

use std::sync::OnceLock;

use pglockext_core::Oid;
use pgrx::pg_sys::{self, LogicalRepWorker};

use super::process::{self, global};

unsafe extern "C" {
    /// Adds up a few sizes, far from any overflow.
    safe fn ApplyLauncherShmemSize() -> usize;
}

/// An apply, parallel apply or table synchronization worker.
#[derive(Clone, Copy, Debug)]
pub struct SubscriptionWorker {
    pub subid: Oid,
    /// For a parallel apply worker, the pid of the worker that feeds it.
    pub leader_pid: Option<i32>,
    pub copies_table: bool,
}

/// The worker in `PGPROC` number `proc`, if that is one.
pub fn subscription_worker(proc: usize) -> Option<SubscriptionWorker> {
    // SAFETY: each pointer is to an entry in shared memory. Others write it, so each word is read
    // once, and the `PGPROC` pointer is only compared.
    workers().find_map(|worker| unsafe {
        (process::number_of((&raw const (*worker).proc_).read_volatile())? == proc).then(|| {
            #[cfg(any(feature = "pg14", feature = "pg15"))]
            let leader_pid = 0;
            #[cfg(not(any(feature = "pg14", feature = "pg15")))]
            let leader_pid = (&raw const (*worker).leader_pid).read_volatile();
            SubscriptionWorker {
                subid: (&raw const (*worker).subid).read_volatile().to_u32(),
                leader_pid: (leader_pid > 0).then_some(leader_pid),
                copies_table: (&raw const (*worker).relid).read_volatile().to_u32() != 0,
            }
        })
    })
}

/// The array that ends launcher.c's private `LogicalRepCtxStruct`.
fn workers() -> impl Iterator<Item = *const LogicalRepWorker> {
    static END: OnceLock<usize> = OnceLock::new();
    let end = *END.get_or_init(|| {
        let size = ApplyLauncherShmemSize();
        let start = super::server_shmem::find(c"Logical Replication Launcher Data", size);
        start.map_or(0, |start| start + size)
    });
    let count = if end == 0 { 0 } else { global!(max_logical_replication_workers) as usize };
    let end = std::ptr::with_exposed_provenance::<LogicalRepWorker>(end);
    (1..=count).map(move |back| end.wrapping_sub(back))
}

/// Whether the process is creating or reading a replication slot.
pub fn uses_slot(pid: i32) -> bool {
    let control = global!(ReplicationSlotCtl);
    // SAFETY: unless it is null, the struct is an array of `max_replication_slots` slots in shared
    // memory. Others write the word, so it is read once.
    !control.is_null()
        && (0..global!(max_replication_slots) as usize).any(|index| unsafe {
            let slot = control.cast::<pg_sys::ReplicationSlot>().add(index);
            (&raw const (*slot).active_pid).read_volatile() == pid
        })
}
