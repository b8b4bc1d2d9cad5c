//! The transactions that share a lock on a row.

use pglockext_core::tag::LockMode;
use pgrx::pg_sys::{self, MultiXactStatus};

use super::process;

/// Each member's XID, and the mode of the tuple lock that matches its row lock. Empty if the
/// multixact does not exist, or outside a transaction.
pub fn members(multixact: u32) -> Vec<(u32, LockMode)> {
    if !process::in_live_transaction() {
        return Vec::new();
    }
    let multixact = pg_sys::TransactionId::from(multixact);
    let (mut oldest, mut next) = (multixact, multixact);
    let mut list = std::ptr::null_mut();
    // SAFETY: the ID is checked first, since the server raises an error for one out of range. It
    // returns `count` members in memory that is ours to free.
    unsafe {
        pg_sys::ReadMultiXactIdRange(&mut oldest, &mut next);
        if pg_sys::MultiXactIdPrecedes(multixact, oldest)
            || !pg_sys::MultiXactIdPrecedes(multixact, next)
        {
            return Vec::new();
        }
        let count = pg_sys::GetMultiXactIdMembers(multixact, &mut list, false, false);
        if count <= 0 {
            return Vec::new();
        }
        let members = std::slice::from_raw_parts(list, count as usize).iter();
        let members = members.map(|it| (it.xid.into_inner(), tuple_mode(it.status))).collect();
        pg_sys::pfree(list.cast());
        members
    }
}

fn tuple_mode(status: MultiXactStatus::Type) -> LockMode {
    match status {
        MultiXactStatus::MultiXactStatusForKeyShare => LockMode::AccessShare,
        MultiXactStatus::MultiXactStatusForShare => LockMode::RowShare,
        MultiXactStatus::MultiXactStatusForNoKeyUpdate
        | MultiXactStatus::MultiXactStatusNoKeyUpdate => LockMode::Exclusive,
        _ => LockMode::AccessExclusive,
    }
}
