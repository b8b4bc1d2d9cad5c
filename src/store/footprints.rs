//! What each backend's latest transactions did. The other party to a serialization failure has
//! usually committed, and may have gone. Only the backend writes; nobody locks.

use pglockext_core::{Oid, TransactionId};
use pglockext_lockfree::trail::Trail;
use zerocopy::FromZeros;

use super::slot;
use crate::pg::text;

/// An application's name, padded with zeros.
pub type ApplicationName = [u8; 64];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Its object is an XID. The other steps are those of serializable transactions, on a table.
    GotXid,
    /// It has no object.
    Began,
    ScannedPages,
    ScannedTable,
    Inserted,
    Wrote,
}

#[derive(Clone, Copy)]
pub struct Footprint {
    pub step: Step,
    pub object: u32,
    /// These two name the top-level statement.
    pub userid: Oid,
    pub queryid: i64,
}

#[derive(FromZeros)]
pub struct Footprints {
    steps: Trail<3, 128>,
    /// The number of a step, and who made the steps from that one on.
    owners: Trail<10, 8>,
}

/// As much of a transaction as is remembered.
pub struct PastTransaction {
    pub pid: i32,
    pub login_role: Oid,
    pub application_name: String,
    pub footprints: Vec<Footprint>,
}

fn pair(high: u32, low: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

impl Footprints {
    #[inline(always)]
    pub fn add(&self, local_xid: u32, Footprint { step, object, userid, queryid }: Footprint) {
        self.steps.push([pair(local_xid, object), pair(userid, step as u32), queryid as u64]);
    }

    pub fn set_owner(&self, pid: i32, login_role: Oid, name: ApplicationName) {
        let [a, b, c, d, e, f, g, h]: [u64; 8] = zerocopy::transmute!(name);
        self.owners.push([self.steps.end(), pair(pid as u32, login_role), a, b, c, d, e, f, g, h]);
    }

    /// The one that made step `number`.
    fn transaction(&self, number: u64, local_xid: u32) -> Option<PastTransaction> {
        let owners = self.owners.find(|_| true);
        let owner_of = |number| owners.iter().map(|it| it.1).rfind(|it| it[0] <= number);
        let [_, owner, name @ ..] = owner_of(number)?;
        let name: ApplicationName = zerocopy::transmute!(name);
        let steps = self.steps.find(|word| (word >> 32) as u32 == local_xid).into_iter();
        let own = steps.filter(|&(number, _)| owner_of(number).is_some_and(|it| it[1] == owner));
        Some(PastTransaction {
            pid: (owner >> 32) as i32,
            login_role: owner as u32,
            application_name: text::decode_local(name.split(|&byte| byte == 0).next()?).into(),
            footprints: own.filter_map(|(_, words)| footprint(words)).collect(),
        })
    }

    pub fn by_local_xid(&self, pid: i32, local_xid: u32) -> Option<PastTransaction> {
        let steps = self.steps.find(|word| (word >> 32) as u32 == local_xid).into_iter();
        steps.filter_map(|(number, _)| self.transaction(number, local_xid)).find(|it| it.pid == pid)
    }
}

fn footprint([ids, kind, queryid]: [u64; 3]) -> Option<Footprint> {
    use Step::*;
    let all = [GotXid, Began, ScannedPages, ScannedTable, Inserted, Wrote];
    let step = all.into_iter().find(|&step| step as u32 == kind as u32)?;
    Some(Footprint {
        step,
        object: ids as u32,
        userid: (kind >> 32) as u32,
        queryid: queryid as i64,
    })
}

/// `xid` may be that of a subtransaction.
pub fn by_xid(xid: TransactionId) -> Option<PastTransaction> {
    slot::used().find_map(|slot| {
        let steps = slot.footprints.steps.find(|word| word as u32 == xid);
        let (number, [ids, ..]) =
            steps.into_iter().rfind(|it| it.1[1] as u32 == Step::GotXid as u32)?;
        slot.footprints.transaction(number, (ids >> 32) as u32)
    })
}

pub fn by_local_xid(pid: i32, local_xid: u32) -> Option<PastTransaction> {
    slot::used().find_map(|slot| slot.footprints.by_local_xid(pid, local_xid))
}
