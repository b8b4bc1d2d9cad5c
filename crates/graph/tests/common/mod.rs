//! Builds graphs from lock modes, numbered as in PostgreSQL.

#![allow(dead_code, reason = "each test file uses a part")]

use pglockext_graph::{Graph, GraphParty, Holder, PartyId, Queue, Waiter};

pub const READ: usize = 1;
pub const WRITE: usize = 3;
pub const SHARE: usize = 5;
pub const EXCLUSIVE: usize = 7;
pub const DDL: usize = 8;

const CONFLICTS: [u32; 9] = [0, 0x100, 0x180, 0x1e0, 0x1f0, 0x1d8, 0x1f8, 0x1fc, 0x1fe];

/// A party began its transaction, and its wait, at the time that is its number.
pub fn queue(holders: &[(PartyId, usize)], waiters: &[(PartyId, usize)]) -> Queue {
    let holder = |&(party, mode): &(PartyId, usize)| Holder { party, modes: 1 << mode };
    let waiter = |&(party, mode): &(PartyId, usize)| Waiter {
        party,
        mode: 1 << mode,
        conflicts: CONFLICTS[mode],
        since: party as i64,
    };
    Queue {
        holders: holders.iter().map(holder).collect(),
        waiters: waiters.iter().map(waiter).collect(),
    }
}

pub fn parties(count: usize) -> Vec<GraphParty> {
    (0..count).map(|party| GraphParty { since: party as i64, cancellable: true }).collect()
}

pub fn graph(count: usize, queues: &[Queue]) -> Graph {
    Graph::new(parties(count), queues.to_vec())
}

/// Party 0 has updated a row; party 1 waits for it with the tuple lock, and the rest for that.
pub fn hot_row(waiters: usize) -> Graph {
    let crowd: Vec<_> = (2..=waiters).map(|party| (party, EXCLUSIVE)).collect();
    graph(waiters + 1, &[queue(&[(0, EXCLUSIVE)], &[(1, SHARE)]), queue(&[(1, EXCLUSIVE)], &crowd)])
}

/// Each party holds a lock that the next waits for.
pub fn chain(length: usize) -> Graph {
    let link = |party| queue(&[(party - 1, EXCLUSIVE)], &[(party, EXCLUSIVE)]);
    graph(length, &(1..length).map(link).collect::<Vec<_>>())
}
