//! Prepared transactions, read from the server's table of them.
//!
//! `pg_prepared_xacts` does not say which `PGPROC` stands for a transaction, and that is all the
//! lock table knows of it. The table's layout is private to `twophase.c`; its size, which the
//! server reports, is checked against the layout here before anything is read.

use std::ffi::{c_int, c_void};

use pglockext_core::{Oid, TransactionId};
use pgrx::pg_sys::{self, LWLockMode};

use super::{process, server_shmem};

/// The position of `TwoPhaseStateLock` among the server's named locks.
const TWO_PHASE_STATE_LOCK: usize = 18;

#[repr(C)]
struct Entry {
    next: *mut c_void,
    pgprocno: c_int,
    #[cfg(any(feature = "pg14", feature = "pg15", feature = "pg16"))]
    dummy_backend_id: c_int,
    prepared_at: i64,
    lsns: [u64; 2],
    xid: TransactionId,
    owner: u32,
    locking_backend: c_int,
    valid: bool,
    on_disk: bool,
    in_redo: bool,
    gid: [u8; pg_sys::GIDSIZE as usize],
}

#[repr(C)]
struct Table {
    free: *mut c_void,
    count: c_int,
    entries: [*const Entry; 0],
}

/// A transaction between `PREPARE TRANSACTION` and its end.
#[derive(Clone, Debug)]
pub struct PreparedXact {
    /// The number of the `PGPROC` that holds its locks.
    pub proc: usize,
    /// In the encoding of `dbid`.
    pub gid: Vec<u8>,
    pub xid: TransactionId,
    pub owner: u32,
    pub dbid: Oid,
    pub prepared_at: i64,
    /// Whether a backend is preparing, committing or rolling it back at this moment.
    pub busy: bool,
}

/// Every prepared transaction, ordered by `proc`. Needs no transaction and no heavyweight lock.
pub fn all() -> Vec<PreparedXact> {
    let Some((table, capacity)) = table() else {
        return Vec::new();
    };
    let mut copies = Vec::with_capacity(capacity);
    // SAFETY: `table` checked the layout. Under its lock the first `count` pointers are valid,
    // and each entry names a PGPROC of `allProcs`.
    unsafe {
        let lock = &raw mut (*pg_sys::MainLWLockArray.add(TWO_PHASE_STATE_LOCK)).lock;
        pg_sys::LWLockAcquire(lock, LWLockMode::LW_SHARED);
        let entries = (&raw const (*table).entries).cast::<*const Entry>();
        for index in 0..((*table).count as usize).min(capacity) {
            let entry = entries.add(index).read().read();
            let pgproc = (*pg_sys::ProcGlobal).allProcs.add(entry.pgprocno as usize);
            copies.push((entry, (*pgproc).databaseId.to_u32()));
        }
        pg_sys::LWLockRelease(lock);
    }
    // On a standby, the startup process holds the locks of entries that are being replayed.
    let mut prepared: Vec<_> = (copies.iter().filter(|(entry, _)| !entry.in_redo))
        .map(|(entry, dbid)| PreparedXact {
            proc: entry.pgprocno as usize,
            gid: entry.gid.iter().copied().take_while(|&b| b != 0).collect(),
            xid: entry.xid,
            owner: entry.owner,
            dbid: *dbid,
            prepared_at: entry.prepared_at,
            busy: entry.locking_backend >= 0,
        })
        .collect();
    prepared.sort_unstable_by_key(|transaction| transaction.proc);
    prepared
}

/// Finds the transaction that `PGPROC` number `proc` stands for, in the result of [`all`].
pub fn find(prepared: &[PreparedXact], proc: usize) -> Option<&PreparedXact> {
    let found = prepared.binary_search_by_key(&proc, |transaction| transaction.proc);
    prepared.get(found.ok()?)
}

fn table() -> Option<(*const Table, usize)> {
    let capacity = process::max_prepared_transactions();
    let size = size_of::<Table>() + capacity * (size_of::<usize>() + size_of::<Entry>());
    // SAFETY: it only computes a size from the setting.
    if capacity == 0 || size != unsafe { pg_sys::TwoPhaseShmemSize() } {
        return None;
    }
    let address = server_shmem::find(c"Prepared Transaction Table", size)?;
    Some((std::ptr::with_exposed_provenance(address), capacity))
}
