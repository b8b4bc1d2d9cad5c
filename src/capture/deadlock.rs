//! Describes a deadlock from inside its victim, which still holds its locks while the others wait.

use pglockext_core::tag::{LockMode, LockTag};
use pglockext_graph::PartyId;
use pglockext_history::records::{Deadlock, Party};

use crate::graph::{Actors, LockQuery, Snapshot, Wait, party};
use crate::pg::sleepers;
use crate::pg::wait_queues::Process;

#[derive(Clone, Copy)]
struct Member {
    process: Process,
    party: Option<PartyId>,
    wait: Option<Wait>,
}

/// `pids` are the victim, which asked for `tag` in `mode`, and then each one's blocker.
pub fn describe(pids: &[i32], tag: LockTag, mode: LockMode) -> Deadlock {
    let (snapshot, actors) = (Snapshot::take(), Actors::default());
    let mut members: Vec<_> = pids.iter().map(|&pid| find(&snapshot, pid)).collect();
    if let [victim, blocker, ..] = &mut members[..] {
        victim.wait = Some(Wait::refused(victim.process, tag, mode, Some(blocker.process)));
    }
    let describe = |(position, member): (usize, &Member)| {
        let waiter = &members[(position + members.len() - 1) % members.len()];
        let lock_query = party::locking_statement(lock_query(&snapshot, member, waiter));
        let party = Party { lock_query, ..party::waiter(&actors.read(member.process)) };
        (party, member.wait.as_ref().map(party::awaited))
    };
    let members = members.iter().enumerate().map(describe).collect();
    Deadlock { detected_at: snapshot.taken_at, members }
}

fn find(snapshot: &Snapshot, pid: i32) -> Member {
    let process = party::process_of(pid);
    let leader = sleepers::sleeper(process.proc).and_then(|it| it.leader).unwrap_or(process.proc);
    let mut parties = snapshot.graph.members().map(|(party, _)| party);
    let party = parties.find(|&party| snapshot.process(party).proc == leader);
    Member { process, party, wait: party.and_then(|party| snapshot.wait_of(party)) }
}

/// The statement by which `member` is in the way of `waiter`.
fn lock_query(snapshot: &Snapshot, member: &Member, waiter: &Member) -> Option<LockQuery> {
    let in_graph = || snapshot.lock_query(member.party?, waiter.party?);
    in_graph().or_else(|| {
        let wait = waiter.wait?;
        wait.refused_by(member.process, member.wait.is_some_and(|own| own.tag == wait.tag))
    })
}
