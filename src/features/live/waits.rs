//! `wait_chains`, `wait_edges` and `wait_tree`.

use std::cmp::Reverse;
use std::collections::HashMap;

use pglockext_core::counters::millis;
use pglockext_graph::{Node, PartyId};

use crate::graph::{Actors, Snapshot, Wait, tree};
use crate::lookup::describe::{Described, set_lock};
use crate::lookup::names::Names;
use crate::sql::error::Result;
use crate::sql::{Args, Row, Rows, sql_rows};

sql_rows!(pglockext_wait_chains, read_chains);
sql_rows!(pglockext_wait_edges, read_edges);
sql_rows!(pglockext_wait_tree, read_tree);

/// Takes a snapshot for a view, and tells at level DEBUG1 what it cost the others.
pub fn take_snapshot() -> Snapshot {
    let snapshot = Snapshot::take();
    if !snapshot.held_for.is_zero() {
        pgrx::debug1!("held the lock partitions for {} ns", snapshot.held_for.as_nanos());
    }
    snapshot
}

fn read_chains(_: &Args, rows: &mut Rows) -> Result<()> {
    let snapshot = take_snapshot();
    let (actors, names) = (Actors::default(), Names::for_current_user());
    // A crowd waits for few things.
    let mut locks: HashMap<_, Described> = HashMap::new();
    for (party, node) in worst_first(&snapshot) {
        let wait = snapshot.wait_of(party);
        let lock = wait.map(|wait| {
            &*locks
                .entry((wait.tag, wait.mode, wait.about))
                .or_insert_with(|| wait.describe(&names))
        });
        let actor = actors.read(snapshot.process(party));
        let more_blockers = wait.map_or(Some(false), |wait| wait.more_blockers());
        rows.push(|row| {
            set_place(row, &snapshot, node, &actors);
            row.set("wait_time", wait.map(|wait| millis(snapshot.age(wait.since))));
            row.set("wait_reason", wait.map(|wait| wait.reason.name()));
            row.set("row_mode", wait.as_ref().and_then(Wait::row_mode));
            row.set("more_blockers", more_blockers);
            row.set("yielding", wait.is_some_and(|wait| wait.is_yielding()));
            row.set("row_key", wait.and_then(|wait| wait.key_in_words(&names)));
            set_lock(row, lock);
            actor.set(row, &names);
        })?;
    }
    Ok(())
}

fn set_place(row: &mut Row<'_>, snapshot: &Snapshot, node: &Node, actors: &Actors) {
    let roots = || node.roots.iter().map(|&root| snapshot.process(root));
    let mut root_pids: Vec<_> = roots().map(|root| root.pid).collect();
    root_pids.sort_unstable();
    let mut root_gids: Vec<_> = roots().filter_map(|root| actors.gid(root)).collect();
    root_gids.sort_unstable();
    let parent = node.parent.map(|parent| snapshot.process(parent));
    row.set("depth", node.depth);
    row.set("parent_pid", parent.map(|parent| parent.pid).filter(|&pid| pid != 0));
    row.set("parent_gid", parent.and_then(|parent| actors.gid(parent)));
    row.set("root_pids", root_pids);
    row.set("root_gids", root_gids);
    row.set("in_cycle", node.in_cycle);
    row.set("waiters", node.waiters);
}

/// The largest pile-up first; within one, from the root down, and then by the time waited.
fn worst_first(snapshot: &Snapshot) -> Vec<(PartyId, &Node)> {
    let graph = &snapshot.graph;
    let ranks: HashMap<_, _> = graph.roots().iter().zip(0..).map(|(it, n)| (it.party, n)).collect();
    let chief_roots = graph.chief_roots();
    let mut members: Vec<_> = graph.members().collect();
    members.sort_by_cached_key(|&(party, node)| {
        let rank = chief_roots[party].and_then(|root| ranks.get(&root)).unwrap_or(&usize::MAX);
        (*rank, node.depth, Reverse(node.waiters), graph.waits_since(party))
    });
    members
}

fn read_edges(_: &Args, rows: &mut Rows) -> Result<()> {
    let snapshot = take_snapshot();
    let actors = Actors::default();
    for (party, _) in worst_first(&snapshot) {
        let mut edges = snapshot.graph.blockers(party);
        edges.sort_by_key(|edge| (edge.kind, snapshot.process(edge.blocker).pid));
        for edge in edges {
            let blocker = snapshot.process(edge.blocker);
            rows.push(|row| {
                row.set("pid", snapshot.process(party).pid);
                row.set("blocker_pid", (blocker.pid != 0).then_some(blocker.pid));
                row.set("blocker_gid", actors.gid(blocker));
                row.set("kind", snapshot.edge_kind(&edge));
            })?;
        }
    }
    Ok(())
}

fn read_tree(_: &Args, rows: &mut Rows) -> Result<()> {
    let lines = tree::lines(&take_snapshot(), &Names::for_current_user());
    lines.iter().zip(1..).try_for_each(|(line, line_no): (_, i32)| {
        rows.push(|row| {
            row.set("line_no", line_no);
            row.set("line", line);
        })
    })
}
