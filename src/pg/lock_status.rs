//! Copies of the lock tables, made by the functions behind `pg_locks` and at the same cost.

use std::collections::HashMap;
use std::fmt;

use pglockext_core::tag::{LockMode, LockTag, LockType};
use pglockext_core::{Oid, TransactionId};
use pgrx::pg_sys;

use super::process::{self, global};

/// A virtual transaction ID.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Vxid(i32, u32);

impl Vxid {
    pub fn local(self) -> u32 {
        self.1
    }
}

impl fmt::Display for Vxid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.0, self.1)
    }
}

/// A backend, or a prepared transaction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Owner {
    /// `None` for a prepared transaction.
    pub pid: Option<i32>,
    /// The number of its `PGPROC`; `None` if it has gone since the copy.
    pub proc: Option<usize>,
    pub dbid: Oid,
}

/// What one owner holds and awaits on one object, in a fast-path slot or in the shared table.
#[derive(Clone, Copy, Debug)]
pub struct Entry {
    pub tag: LockTag,
    pub owner: Owner,
    pub vxid: Vxid,
    /// A `LOCKMASK`.
    pub held: u32,
    pub awaited: Option<LockMode>,
    pub wait_start: Option<i64>,
    pub fastpath: bool,
}

impl Entry {
    /// Each mode, and whether it is granted: the rows of `pg_locks`.
    pub fn modes(&self) -> impl Iterator<Item = (LockMode, bool)> + use<> {
        let held = LockMode::in_mask(self.held).map(|mode| (mode, true));
        held.chain(self.awaited.map(|mode| (mode, false)))
    }

    /// Whether a backend holds this in the shared table in a mode that the fast path can serve.
    pub fn is_overflow(&self) -> bool {
        let is_eligible = |mode| self.tag.is_fastpath_eligible(mode, self.owner.dbid);
        !self.fastpath && self.owner.pid.is_some() && LockMode::in_mask(self.held).any(is_eligible)
    }
}

/// A predicate lock.
#[derive(Clone, Copy, Debug)]
pub struct Predicate {
    /// A relation, page or tuple.
    pub target: LockTag,
    pub pid: Option<i32>,
    pub vxid: Vxid,
    pub xid: TransactionId,
    /// Predicate locks outlive a commit for as long as transactions that overlapped it run.
    pub committed: bool,
}

/// Every heavyweight lock. The shared table's part is one consistent snapshot.
pub fn entries() -> Vec<Entry> {
    // SAFETY: the server returns `nelements` items, allocated for us.
    unsafe {
        let data = pg_sys::GetLockStatusData();
        let copies = std::slice::from_raw_parts((*data).locks, (*data).nelements as usize);
        let owners = Owners::read();
        let entries = copies.iter().map(|copy| entry(copy, &owners)).collect();
        pg_sys::pfree((*data).locks.cast());
        entries
    }
}

fn entry(copy: &pg_sys::LockInstanceData, owners: &Owners) -> Entry {
    #[cfg(any(feature = "pg14", feature = "pg15", feature = "pg16"))]
    let vxid = Vxid(copy.backend, copy.lxid);
    #[cfg(any(feature = "pg17", feature = "pg18"))]
    let vxid = vxid_of(&copy.vxid);
    let awaited = LockMode::from_raw(copy.waitLockMode);
    Entry {
        tag: tag_of(&copy.locktag),
        owner: owners.find(copy.pid, vxid),
        vxid,
        held: copy.holdMask as u32,
        awaited,
        wait_start: (awaited.is_some() && copy.waitStart != 0).then_some(copy.waitStart),
        fastpath: copy.fastpath,
    }
}

pub(super) fn tag_of(tag: &pg_sys::LOCKTAG) -> LockTag {
    LockTag {
        field1: tag.locktag_field1,
        field2: tag.locktag_field2,
        field3: tag.locktag_field3,
        field4: tag.locktag_field4,
        kind: tag.locktag_type,
        method: tag.locktag_lockmethodid,
    }
}

/// Every predicate lock.
pub fn predicates() -> Vec<Predicate> {
    // SAFETY: the server returns two arrays of `nelements` items, allocated for us.
    unsafe {
        let data = *pg_sys::GetPredicateLockStatusData();
        let targets = std::slice::from_raw_parts(data.locktags, data.nelements as usize);
        let owners = std::slice::from_raw_parts(data.xacts, data.nelements as usize);
        let predicates = std::iter::zip(targets, owners).map(predicate).collect();
        pg_sys::pfree(data.locktags.cast());
        pg_sys::pfree(data.xacts.cast());
        predicates
    }
}

fn predicate(
    (target, owner): (&pg_sys::PREDICATELOCKTARGETTAG, &pg_sys::SERIALIZABLEXACT),
) -> Predicate {
    let whole = LockTag::relation(target.locktag_field1, target.locktag_field2);
    Predicate {
        target: match (target.locktag_field3, target.locktag_field4 as u16) {
            (u32::MAX, 0) => whole,
            (block, 0) => LockTag { field3: block, kind: LockType::Page as u8, ..whole },
            (block, offset) => LockTag::tuple(whole.field1, whole.field2, block, offset),
        },
        pid: (owner.pid != 0).then_some(owner.pid),
        vxid: vxid_of(&owner.vxid),
        xid: owner.topXid.into_inner(),
        committed: owner.flags & pg_sys::SXACT_FLAG_COMMITTED != 0,
    }
}

/// How many objects the shared lock table is sized for.
pub fn nominal_capacity() -> usize {
    let owners = process::max_backends() + process::max_prepared_transactions();
    global!(max_locks_per_xact) as usize * owners
}

/// The copies name a backend by its pid, and a prepared transaction by its virtual ID alone.
#[derive(Default)]
struct Owners {
    backends: HashMap<i32, Owner>,
    prepared: HashMap<Vxid, Owner>,
}

impl Owners {
    fn read() -> Self {
        let mut owners = Self::default();
        // SAFETY: the processes' PGPROCs are followed by those of prepared transactions, in shared
        // memory that is never freed. Each field is one word, which is safe to read unlocked.
        unsafe {
            let header = pg_sys::ProcGlobal;
            let processes = (*header).allProcCount as usize;
            for number in 0..processes + process::max_prepared_transactions() {
                let proc = (*header).allProcs.add(number);
                let pid = (&raw const (*proc).pid).read_volatile();
                let dbid = (&raw const (*proc).databaseId).read_volatile().to_u32();
                let owner = Owner { pid: (pid != 0).then_some(pid), proc: Some(number), dbid };
                if number >= processes {
                    owners.prepared.insert(vxid_of_proc(proc), owner);
                } else if pid != 0 && has_live_owner(proc, pid) {
                    owners.backends.insert(pid, owner);
                }
            }
        }
        owners
    }

    fn find(&self, pid: i32, vxid: Vxid) -> Owner {
        let known = if pid == 0 { self.prepared.get(&vxid) } else { self.backends.get(&pid) };
        known.copied().unwrap_or(Owner { pid: (pid != 0).then_some(pid), proc: None, dbid: 0 })
    }
}

/// Older versions leave the pid in a free `PGPROC`, but a process always disowns the latch.
///
/// # Safety
/// `proc` points at a `PGPROC`.
unsafe fn has_live_owner(proc: *const pg_sys::PGPROC, pid: i32) -> bool {
    // SAFETY: the caller's promise.
    unsafe { (&raw const (*proc).procLatch.owner_pid).read_volatile() == pid }
}

fn vxid_of(vxid: &pg_sys::VirtualTransactionId) -> Vxid {
    #[cfg(any(feature = "pg14", feature = "pg15", feature = "pg16"))]
    return Vxid(vxid.backendId, vxid.localTransactionId);
    #[cfg(any(feature = "pg17", feature = "pg18"))]
    Vxid(vxid.procNumber, vxid.localTransactionId)
}

/// # Safety
/// `proc` points at a `PGPROC`.
unsafe fn vxid_of_proc(proc: *const pg_sys::PGPROC) -> Vxid {
    // SAFETY: the caller's promise.
    unsafe {
        #[cfg(any(feature = "pg14", feature = "pg15", feature = "pg16"))]
        return Vxid((*proc).backendId, (*proc).lxid);
        #[cfg(any(feature = "pg17", feature = "pg18"))]
        Vxid((*proc).vxid.procNumber, (*proc).vxid.lxid)
    }
}

/// The current transaction's.
pub fn my_vxid() -> Vxid {
    // SAFETY: a process that runs SQL has a PGPROC.
    unsafe { vxid_of_proc(pg_sys::MyProc) }
}
