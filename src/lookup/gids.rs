//! The names of the prepared transactions that own locks.

use std::borrow::Cow;
use std::collections::HashMap;

use pglockext_core::TransactionId;

use super::activity::gid_text;
use crate::pg::lock_status::{Owner, Predicate};
use crate::pg::prepared::{self, PreparedXact};

pub struct Gids {
    prepared: Vec<PreparedXact>,
    by_xid: HashMap<u32, usize>,
}

impl Gids {
    pub fn read() -> Self {
        let prepared = prepared::all();
        let by_xid = prepared.iter().enumerate().map(|(at, each)| (each.xid, at)).collect();
        Self { prepared, by_xid }
    }

    pub fn transaction(&self, owner: &Owner) -> Option<&PreparedXact> {
        prepared::find(&self.prepared, owner.proc?)
    }

    pub fn of_owner(&self, owner: &Owner) -> Option<Cow<'_, str>> {
        self.transaction(owner).map(gid_text)
    }

    pub fn of_predicate(&self, lock: &Predicate) -> Option<Cow<'_, str>> {
        self.of_xid(lock.xid)
    }

    pub fn of_xid(&self, xid: TransactionId) -> Option<Cow<'_, str>> {
        self.prepared.get(*self.by_xid.get(&xid)?).map(gid_text)
    }
}
