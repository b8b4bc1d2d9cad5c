//! The server's own fast-path slots and strong-lock counters.

use std::sync::OnceLock;

use pglockext_core::Oid;
use pglockext_core::fastpath::{SLOTS_PER_GROUP, STRONG_COUNTERS};
use pglockext_core::tag::LockTag;
use pgrx::pg_sys;

use super::catalog::Catalogs;
use super::lock_status::Owner;
use super::{process, server_shmem};

const BITS_PER_SLOT: usize = 3;

/// A fast-path slot that is in use.
#[derive(Clone, Copy, Debug)]
pub struct FastPathSlot {
    pub group: u32,
    pub relid: Oid,
}

/// The slots of each backend that uses any. Backends are read one after another.
pub fn slots_in_use() -> Vec<(Owner, Vec<FastPathSlot>)> {
    let mut buffer = Vec::with_capacity(process::fastpath_groups() as usize * SLOTS_PER_GROUP);
    let read = |number| {
        let owner = copy_slots(number, &mut buffer)?;
        (!buffer.is_empty()).then(|| (owner, buffer.clone()))
    };
    (0..process::max_backends()).filter_map(read).collect()
}

/// `slots` has room for them all, so nothing is allocated while the backend is held up.
fn copy_slots(number: usize, slots: &mut Vec<FastPathSlot>) -> Option<Owner> {
    slots.clear();
    // SAFETY: `number` is below `allProcCount`. `fpInfoLock` guards the slots, of which there is a
    // word of bits and 16 OIDs for each group.
    unsafe {
        let proc = (*pg_sys::ProcGlobal).allProcs.add(number);
        if (&raw const (*proc).pid).read_volatile() == 0 {
            return None;
        }
        #[cfg(feature = "pg18")]
        let (bits, relids) = ((*proc).fpLockBits, (*proc).fpRelId);
        #[cfg(not(feature = "pg18"))]
        let (bits, relids) =
            (&raw const (*proc).fpLockBits, (&raw const (*proc).fpRelId).cast::<pg_sys::Oid>());
        pg_sys::LWLockAcquire(&raw mut (*proc).fpInfoLock, pg_sys::LWLockMode::LW_SHARED);
        for group in 0..process::fastpath_groups() {
            let modes = *bits.add(group as usize);
            for slot in (0..SLOTS_PER_GROUP).filter(|n| modes >> (BITS_PER_SLOT * n) & 0b111 != 0) {
                let relid = *relids.add(group as usize * SLOTS_PER_GROUP + slot);
                slots.push(FastPathSlot { group, relid: relid.to_u32() });
            }
        }
        let (pid, dbid) = ((*proc).pid, (*proc).databaseId.to_u32());
        pg_sys::LWLockRelease(&raw mut (*proc).fpInfoLock);
        Some(Owner { pid: Some(pid), proc: Some(number), dbid })
    }
}

/// The layout is private to `lock.c`.
#[repr(C)]
struct StrongCounters {
    mutex: pg_sys::slock_t,
    count: [u32; STRONG_COUNTERS],
}

/// How many strong locks are held or awaited on the relations that share this counter.
/// `None` if the server's counters were not found.
pub fn strong_count(counter: u32) -> Option<u32> {
    static ADDRESS: OnceLock<Option<usize>> = OnceLock::new();
    let name = c"Fast Path Strong Relation Lock Data";
    let address = ADDRESS.get_or_init(|| server_shmem::find(name, size_of::<StrongCounters>()));
    let counters = std::ptr::with_exposed_provenance::<StrongCounters>((*address)?);
    // SAFETY: the index is in bounds, and the server also reads these words without the spinlock.
    Some(unsafe {
        (&raw const (*counters).count[counter as usize % STRONG_COUNTERS]).read_volatile()
    })
}

/// The strong-lock counter of a lock on a relation.
pub fn counter_of(tag: &LockTag) -> u32 {
    hash(tag) % STRONG_COUNTERS as u32
}

/// The partition of the shared lock table that has, or would have, this lock.
pub fn partition_of(tag: &LockTag) -> u32 {
    hash(tag) % pg_sys::NUM_LOCK_PARTITIONS
}

fn hash(tag: &LockTag) -> u32 {
    unsafe extern "C" {
        safe fn LockTagHashCode(tag: &LockTag) -> u32;
    }
    LockTagHashCode(tag)
}

/// Whether this is a catalog that all databases share. Those never use the fast path.
pub fn is_shared_relation(relid: Oid) -> bool {
    unsafe extern "C" {
        safe fn IsSharedRelation(relid: Oid) -> bool;
    }
    IsSharedRelation(relid)
}

/// This database's relations that use `counter`; `None` if pg_class cannot be read without waiting.
pub fn relations_of_counter(counter: u32) -> Option<Vec<Oid>> {
    let _catalogs = Catalogs::try_open(&[])?;
    let (share, none) = (pg_sys::AccessShareLock as _, pg_sys::InvalidOid);
    let mut relids = Vec::new();
    // SAFETY: pg_class is locked, and each tuple is one of its rows until the next is fetched.
    unsafe {
        let table = pg_sys::table_open(pg_sys::RelationRelationId, share);
        let (snapshot, keys) = (std::ptr::null_mut(), std::ptr::null_mut());
        let scan = pg_sys::systable_beginscan(table, none, false, snapshot, 0, keys);
        while let Some(tuple) = pg_sys::systable_getnext(scan).as_mut() {
            let class = &*pg_sys::GETSTRUCT(tuple).cast::<pg_sys::FormData_pg_class>();
            let tag = LockTag::relation(process::database(), class.oid.to_u32());
            if !class.relisshared && counter_of(&tag) == counter {
                relids.push(tag.field2);
            }
        }
        pg_sys::systable_endscan(scan);
        pg_sys::table_close(table, share);
    }
    Some(relids)
}
