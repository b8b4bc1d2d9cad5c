//! The story of a pile-up.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use pglockext_graph::PartyId;

use super::screen::Screen;
use super::unblock;
use crate::graph::{Actors, Blocker, BlockerKind, Snapshot, words};
use crate::lookup::names::Names;

/// In microseconds. On a busy server somebody always waits for this long.
const MOMENT: u64 = 100_000;
const GROUPS_SHOWN: usize = 3;
const OTHERS_SHOWN: usize = 3;

pub struct Situation<'a> {
    pub snapshot: &'a Snapshot,
    pub actors: &'a Actors,
    pub blockers: &'a [Blocker<'a>],
}

impl Situation<'_> {
    /// Whether it is a young transaction at work, which will have ended before anybody has read this.
    pub fn is_passing(&self, blocker: &Blocker) -> bool {
        let is_young = |start| self.snapshot.age(start) < MOMENT;
        let class = blocker.actor.activity.as_ref().and_then(|it| it.wait_event_type());
        matches!(blocker.kind, BlockerKind::Active | BlockerKind::Committing)
            && class != Some("Timeout")
            && blocker.actor.xact_start().is_none_or(is_young)
            && (blocker.actor.xact_start().is_some() || is_young(blocker.root.first_wait))
    }

    pub fn headline(&self, blocker: &Blocker, names: &Names) -> String {
        format!(
            "{} holds up {}, for {} so far.",
            words::capitalized(&words::who(&blocker.actor, names)),
            words::count(blocker.root.waiters, "session"),
            words::duration(self.snapshot.age(blocker.root.first_wait))
        )
    }

    /// False if the process neither waits nor is waited for.
    pub fn tell_of(&self, screen: &mut Screen, pid: i32) -> bool {
        let graph = &self.snapshot.graph;
        let member =
            graph.members().find(|&(party, _)| pid != 0 && self.snapshot.process(party).pid == pid);
        let Some((party, node)) = member else { return false };
        if let (Some(wait), Some(parent)) = (self.snapshot.wait_of(party), node.parent) {
            let (lock, parent) = (wait.describe(screen.names), self.snapshot.process(parent));
            let text = format!(
                "Pid {pid} has waited {} for {}, behind {}.",
                words::duration(self.snapshot.age(wait.since)),
                words::lock(&lock),
                words::who(&self.actors.read(parent), screen.names),
            );
            screen.say(&text, 2);
        }
        let root = graph.chief_roots()[party];
        self.blockers
            .iter()
            .find(|it| Some(it.root.party) == root)
            .inspect(|it| self.tell(screen, it));
        !screen.lines.is_empty()
    }

    pub fn tell(&self, screen: &mut Screen, blocker: &Blocker) {
        let names = screen.names;
        if blocker.kind == BlockerKind::Cycle {
            screen.say(&format!("A deadlock: {}", blocker.deadlock(self.snapshot, names)), 5);
        } else {
            screen.say(&self.headline(blocker, names), 2);
            let stall = blocker.stalled_on().map(|it| format!(", waits for {it},"));
            let (state, holding) = (blocker.state(self.snapshot), blocker.holding(names));
            screen.say(
                &format!("It is {state}{} and {holding}.", stall.as_deref().unwrap_or(",")),
                2,
            );
            if let Some(key) = blocker.held.and_then(|it| it.wait.key_in_words(names)) {
                screen.item(&format!("Row:       {key}"), 1);
            }
            screen.holder(&blocker.actor, blocker.lock_query().as_ref());
        }
        screen.gap();
        self.waiters(screen, blocker.root.party);
        self.others(screen, blocker);
        screen.gap();
        if !blocker.remedy.as_ref().is_some_and(|remedy| unblock::offer(screen, remedy)) {
            screen.say(&blocker.advice(), 5);
        }
    }

    /// Those that want the same at the same distance from the root share a line.
    fn waiters(&self, screen: &mut Screen, root: PartyId) {
        let graph = &self.snapshot.graph;
        let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (party, node) in graph.members().filter(|(_, node)| node.roots.contains(&root)) {
            if let Some(wait) = node.wait {
                let (is_direct, (tag, mode)) = (node.depth <= 1, self.snapshot.request(wait));
                groups
                    .entry((!is_direct, tag.kind, mode))
                    .or_default()
                    .push((graph.waiter(wait).since, party));
            }
        }
        let mut groups = Vec::from_iter(groups);
        groups.sort_by_key(|((is_behind, ..), members)| (*is_behind, Reverse(members.len())));
        screen.say("Waiting:", 1);
        for ((is_behind, ..), members) in groups.iter().take(GROUPS_SHOWN) {
            let Some(&(since, first)) = members.iter().min() else { continue };
            let (actor, age) =
                (self.actors.read(self.snapshot.process(first)), self.snapshot.age(since));
            let who = match members.len() {
                1 => format!("pid {}", actor.process.pid),
                count => words::count(count, "session"),
            };
            let place = if *is_behind { " behind that" } else { "" };
            screen.latest_query(&format!("{who}{place}, {}:", words::duration(age)), &actor);
        }
        let rest: usize = groups.iter().skip(GROUPS_SHOWN).map(|(_, members)| members.len()).sum();
        if rest > 0 {
            screen.item(&format!("and {rest} more: see pglockext.wait_tree"), 1);
        }
    }

    fn others(&self, screen: &mut Screen, told: &Blocker) {
        let others = self
            .blockers
            .iter()
            .filter(|it| it.root.party != told.root.party && !self.is_passing(it));
        let pids = others.clone().filter_map(|it| it.actor.pid()).take(OTHERS_SHOWN);
        let calls: String = pids.map(|pid| format!(", why({pid})")).collect();
        if let count @ 1.. = others.count() {
            screen.say(
                &format!(
                    "{}: see pglockext.blockers{calls}.",
                    words::count(count, "other blocker")
                ),
                1,
            );
        }
    }
}
