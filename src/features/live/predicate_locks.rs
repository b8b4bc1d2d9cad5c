//! `predicate_locks`: what each serializable transaction has read, by relation.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;

use pglockext_core::Oid;
use pglockext_core::tag::LockType;

use crate::lookup::gids::Gids;
use crate::lookup::names::Names;
use crate::pg::coarse_scans::CoarseScan;
use crate::pg::lock_status::{self, Predicate};
use crate::sql::error::Result;
use crate::sql::{Args, Rows, sql_rows};
use crate::store::{relations, slot};

sql_rows!(pglockext_predicate_locks, read);

/// One transaction's predicate locks on one relation.
#[derive(Clone, Copy)]
struct Reads {
    /// One of them, which names the transaction.
    first: Predicate,
    dbid: Oid,
    relid: Oid,
    tuples: usize,
    pages: usize,
    whole_relation: bool,
}

/// Coarsest first.
fn by_relation() -> Vec<Reads> {
    let mut found = HashMap::new();
    for lock in lock_status::predicates() {
        let (dbid, relid) = (lock.target.field1, lock.target.field2);
        let none = Reads { first: lock, dbid, relid, tuples: 0, pages: 0, whole_relation: false };
        let reads = found.entry((lock.vxid, dbid, relid)).or_insert(none);
        reads.tuples += usize::from(lock.target.is(LockType::Tuple));
        reads.pages += usize::from(lock.target.is(LockType::Page));
        reads.whole_relation |= lock.target.is(LockType::Relation);
    }
    let mut all: Vec<Reads> = found.into_values().collect();
    all.sort_unstable_by_key(|it| {
        (Reverse((it.whole_relation, it.pages, it.tuples)), it.first.vxid, it.dbid, it.relid)
    });
    all
}

impl Reads {
    fn is_promoted(&self) -> Option<bool> {
        let scan = match (self.whole_relation, self.pages) {
            (true, _) => CoarseScan::Relation,
            (false, 0) => return Some(false),
            (false, _) => CoarseScan::Pages,
        };
        if !matches!(relations::identity(self.dbid, self.relid)?.kind, b'r' | b'm') {
            return Some(false);
        }
        let slot = slot::used().find(|slot| Some(slot.pid.load(Relaxed)) == self.first.pid)?;
        Some(!slot.scans.has(self.first.vxid.local(), self.relid, scan)?)
    }
}

fn read(_: &Args, rows: &mut Rows) -> Result<()> {
    let (all, gids, names) = (by_relation(), Gids::read(), Names::for_current_user());
    names.prefetch(all.iter().map(|reads| (reads.dbid, reads.relid)));
    for reads @ Reads { first, dbid, relid, tuples, pages, whole_relation } in all {
        let is_promoted = reads.is_promoted();
        rows.push(|row| {
            row.set("pid", first.pid);
            row.set("gid", gids.of_predicate(&first));
            row.set("virtualtransaction", first.vxid.to_string());
            row.set("committed", first.committed);
            row.set("dbid", dbid);
            row.set("datname", names.database(dbid));
            row.set("relid", relid);
            row.set("relation_name", names.relation(dbid, relid));
            row.set("relkind", names.relkind(dbid, relid).map(String::from));
            row.set("tuple_locks", tuples);
            row.set("page_locks", pages);
            row.set("whole_relation", whole_relation);
            row.set("promoted", is_promoted);
        })?;
    }
    Ok(())
}
