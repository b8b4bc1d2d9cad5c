//! The lines of `wait_tree`.

use std::collections::HashMap;

use pglockext_core::RelationKey;
use pglockext_core::sql_text;
use pglockext_core::tag::{LockMode, LockTag};
use pglockext_graph::PartyId;
use pglockext_graph::fold::{self, Content};

use super::kind::BlockerKind;
use super::wait::Reason;
use super::{Actor, Actors, Blocker, Snapshot, words};
use crate::lookup::activity::query_text;
use crate::lookup::describe::About;
use crate::lookup::names::Names;
use crate::pg::{process, replication};

/// Characters of a query that a line shows.
const QUERY_WIDTH: usize = 50;
/// Pids that a folded line shows.
const SAMPLE: usize = 2;

/// Parties that agree in this can share a line.
#[derive(PartialEq, Eq, Hash)]
enum Likeness {
    Root(BlockerKind, Option<(LockTag, LockMode)>),
    /// Waits about one relation are alike, whichever rows and transactions they are for.
    Waiter(Reason, LockMode, u8, Result<RelationKey, LockTag>),
    Unique(PartyId),
}

struct Writer<'a> {
    snapshot: &'a Snapshot,
    actors: &'a Actors,
    names: &'a Names,
    roots: HashMap<PartyId, Blocker<'a>>,
}

pub fn lines(snapshot: &Snapshot, names: &Names) -> Vec<String> {
    let actors = &Actors::default();
    let roots = Blocker::all(snapshot, actors).into_iter().map(|it| (it.root.party, it)).collect();
    let writer = Writer { snapshot, actors, names, roots };
    let lines = fold::lines(&snapshot.graph, |party| writer.likeness(party));
    let line = |line: fold::Line| {
        let text = match &line.content {
            Content::Parties(parties) => writer.parties(parties),
            Content::More(count) => format!("{count} more; see wait_chains"),
        };
        // Names can hold line breaks and terminal codes.
        branches(&line.continues) + &text.replace(char::is_control, " ")
    };
    lines.into_iter().map(line).collect()
}

impl Writer<'_> {
    fn likeness(&self, party: PartyId) -> Likeness {
        match (self.roots.get(&party), self.snapshot.wait_of(party)) {
            (Some(root), None) if root.actor.pid().is_some() => {
                Likeness::Root(root.kind, root.held.map(|held| (held.wait.tag, held.mode)))
            }
            // A worker among the clients keeps its own line, and so its name.
            (None, Some(_)) if self.is_worker(party) => Likeness::Unique(party),
            (None, Some(wait))
                if !self.snapshot.graph.node(party).in_cycle || self.in_crowd(party) =>
            {
                let subject = wait.relation_key().ok_or(wait.tag);
                Likeness::Waiter(wait.reason, wait.mode, wait.tag.kind, subject)
            }
            _ => Likeness::Unique(party),
        }
    }

    fn is_worker(&self, party: PartyId) -> bool {
        let proc = self.snapshot.process(party).proc;
        proc >= process::max_backends() || replication::subscription_worker(proc).is_some()
    }

    /// Whether it is in a cycle only by standing in a queue between two of its members.
    fn in_crowd(&self, party: PartyId) -> bool {
        self.snapshot.graph.node(party).waiters == 0
    }

    fn parties(&self, parties: &[PartyId]) -> String {
        let Some(&first) = parties.first() else { return String::new() };
        let actor = self.actors.read(self.snapshot.process(first));
        let who = if let [_] = parties {
            words::who(&actor, self.names)
        } else {
            let pid = |&party| self.snapshot.process(party).pid.to_string();
            let sample: Vec<_> = parties.iter().take(SAMPLE).map(pid).collect();
            format!("{} sessions ({}, ...), the first", parties.len(), sample.join(", "))
        };
        let root = self.roots.get(&first).filter(|root| root.kind != BlockerKind::Cycle);
        let doing = root.map_or_else(|| self.waiting(first), |root| self.blocking(root));
        match self.query(&actor, root) {
            Some(query) => format!("{who} {doing}: {query}"),
            None => format!("{who} {doing}"),
        }
    }

    fn blocking(&self, root: &Blocker<'_>) -> String {
        let (state, holding) = (root.state(self.snapshot), root.holding(self.names));
        let stall = root.stall().map(|it| format!(", waiting for {}", it.object()));
        let stall = stall.unwrap_or_default();
        format!("({state}{stall}) {holding}, blocks {}", root.root.waiters)
    }

    fn waiting(&self, party: PartyId) -> String {
        let Some(wait) = self.snapshot.wait_of(party) else { return String::new() };
        let lock = wait.describe(self.names);
        let what = match (wait.reason, &lock.relation_name) {
            (Reason::OldSnapshot, Some(table)) => {
                format!("an old snapshot, to finish with {table}")
            }
            (Reason::OldLocker, Some(table)) => format!("an earlier user of {table}"),
            (Reason::ReplicationSlot, _) => {
                format!("{}, to create a replication slot", lock.object)
            }
            (Reason::Row, Some(table)) if matches!(wait.about, Some(About::Relation { .. })) => {
                format!("a row of {table}")
            }
            (Reason::RowQueue, _) => format!("its turn at {}", lock.object),
            _ => words::lock(&lock),
        };
        let node = self.snapshot.graph.node(party);
        let cycle = match node.parent.map(|parent| self.snapshot.process(parent).pid) {
            Some(pid) if node.depth == 0 => format!("(deadlock, behind pid {pid}) "),
            _ if node.in_cycle => "(deadlock) ".into(),
            _ => String::new(),
        };
        format!("{cycle}waits {} for {what}", words::duration(self.snapshot.age(wait.since)))
    }

    /// For a root, the statement that took its lock. Any other is marked as such.
    fn query(&self, actor: &Actor, root: Option<&Blocker<'_>>) -> Option<String> {
        let took_lock = root.and_then(Blocker::lock_query).and_then(|query| query.text);
        let is_other = took_lock.is_none()
            && root.is_some_and(|root| {
                !matches!(root.kind, BlockerKind::Autovacuum | BlockerKind::WraparoundAutovacuum)
            });
        let query = took_lock.map(Into::into).or_else(|| actor.activity.as_ref().map(query_text));
        let query = query.filter(|query| !query.is_empty())?;
        let query = self.names.viewer().query(actor.role(), Some(&query))?;
        let query = sql_text::abridge(query.as_bytes(), QUERY_WIDTH);
        let query = String::from_utf8_lossy(&query);
        let mut line = query.split_whitespace().take(QUERY_WIDTH).collect::<Vec<_>>().join(" ");
        if let Some((end, _)) = line.char_indices().nth(QUERY_WIDTH) {
            line.replace_range(end.., "...");
        }
        Some(if is_other {
            format!("locked by an unknown statement; its latest is {line}")
        } else {
            line
        })
    }
}

/// Plain ASCII, which every client encoding has.
fn branches(continues: &[bool]) -> String {
    let Some((&more_follow, above)) = continues.split_last() else { return String::new() };
    let above = above.iter().map(|&continues| if continues { "|  " } else { "   " });
    above.chain([if more_follow { "|- " } else { "`- " }]).collect()
}
