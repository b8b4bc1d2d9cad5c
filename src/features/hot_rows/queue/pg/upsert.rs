//! A row that `INSERT ... ON CONFLICT DO UPDATE` proposes.
//!
//! The server finds the conflicting row and waits for it in one call, so we know only its key.

use std::hash::Hasher;

use pglockext_core::Oid;
use pgrx::pg_sys::{self, ModifyTableState, TupleTableSlot};

use super::key::IndexKey;
use super::{columns, target};

pub struct Upsert {
    node: *mut ModifyTableState,
    slot: *mut TupleTableSlot,
    arbiter: IndexKey,
}

/// The columns of the conflict target.
///
/// # Safety
/// `node` is a running INSERT, and an error may jump over the caller.
pub(super) unsafe fn arbiter_of(node: *mut ModifyTableState) -> Option<IndexKey> {
    // SAFETY: the list holds the OIDs of the target's indexes, and is null if it is empty.
    unsafe {
        let plan = (*node).ps.plan.cast::<pg_sys::ModifyTable>();
        IndexKey::of((*(*plan).arbiterIndexes.as_ref()?.elements).oid_value.to_u32())
    }
}

impl Upsert {
    /// # Safety
    /// `node` is an INSERT, `slot` holds its source's latest result, and `node` does not run before the
    /// last call of `hash_key`: a trigger can leave the slot pointing at freed memory.
    pub(super) unsafe fn new(
        node: *mut ModifyTableState,
        slot: *mut TupleTableSlot,
        arbiter: IndexKey,
    ) -> Self {
        Self { node, slot, arbiter }
    }

    /// The table that the statement names, partitioned or not.
    pub fn relid(&self) -> Oid {
        // SAFETY: an INSERT has one target, which the executor keeps open.
        unsafe { (*(*(*self.node).resultRelInfo).ri_RelationDesc).rd_id.to_u32() }
    }

    /// Feeds `hasher` the columns of the conflict target. `None` if one is an expression or is NULL,
    /// as a generated column still is: unrelated rows would share a queue.
    pub fn hash_key(&self, hasher: &mut impl Hasher) -> Option<()> {
        // SAFETY: the source's result begins with the target's columns. A number is checked against
        // the slot before it is read.
        unsafe {
            let desc = (*self.slot).tts_tupleDescriptor;
            for &number in self.arbiter.columns() {
                let number = Some(number).filter(|&it| i32::from(it) <= (*desc).natts)?;
                let value = target::column(self.slot, number)?;
                hasher.write(columns::bytes(&value, columns::storage(desc, number as usize - 1)));
            }
        }
        Some(())
    }
}
