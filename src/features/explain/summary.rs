//! What `EXPLAIN (LOCKS)` prints.
//!
//! The server analyzes the query before it reads the options, so a trace misses the first locks.
//! The summary is therefore of what is held: the plan's relations, and whatever was taken since.

use std::collections::{HashMap, HashSet};
use std::ffi::CStr;

use pglockext_core::blocks::Blocks;
use pglockext_core::counters::Path;
use pglockext_core::fastpath::SLOTS_PER_GROUP;
use pglockext_core::tag::{LockMode, LockTag};

use super::TRACE_CAPACITY;
use super::held::{self, Slots};
use super::pg::explain_option::{ExplainOutput, Summarize};
use crate::capture::trace::{self, LockEvent};
use crate::lookup::describe::Described;
use crate::lookup::names::Names;
use crate::pg::own_locks::{self, OwnLock};

/// In the order of [`Path::ALL`].
const LABELS: [&CStr; 5] =
    [c"Fast Path", c"Group Full", c"Strong Lock", c"Collision", c"Ineligible"];

struct Summary {
    locks: Vec<(OwnLock, Path)>,
    slots: Slots,
}

type Paths = HashMap<(LockTag, LockMode), Path>;

pub fn begin() -> Summarize {
    let before = own_locks::all().unwrap_or_default();
    let slots = Slots::new(&before);
    let mut paths: Paths = before.iter().map(|it| ((it.tag, it.mode), slots.path(it))).collect();
    let mut trace = trace::start(TRACE_CAPACITY).ok();
    Box::new(move |output, in_plan| {
        // Nothing tells which plan is the last, so the trace ends with the first.
        for event in trace.take().map(|mut trace| trace.take()).unwrap_or_default() {
            if let LockEvent::Granted { tag, mode, path } = event {
                paths.insert((tag, mode), path);
            }
        }
        write(output, &before, &paths, in_plan);
    })
}

fn write(
    output: &mut ExplainOutput,
    before: &[OwnLock],
    paths: &Paths,
    in_plan: &[(LockTag, LockMode)],
) {
    let Some(now) = own_locks::all() else { return output.text("Locks", "unknown") };
    let in_plan: HashSet<_> = in_plan.iter().copied().collect();
    let slots = Slots::new(&now);
    let is_ours = |lock: &OwnLock| {
        in_plan.contains(&(lock.tag, lock.mode)) || held::times_taken_since(before, lock) > 0
    };
    let path = |lock: &OwnLock| {
        paths.get(&(lock.tag, lock.mode)).copied().unwrap_or_else(|| slots.path(lock))
    };
    let locks = now.into_iter().filter(is_ours).map(|lock| (lock, path(&lock))).collect();
    let summary = Summary { locks, slots };
    if output.is_text() {
        summary.write_text(output);
    } else {
        output.object(c"Locks", |output| summary.write_properties(output));
    }
}

impl Summary {
    fn count(&self, path: Path) -> usize {
        self.locks.iter().filter(|(_, its)| *its == path).count()
    }

    fn blocks(&self) -> &'static str {
        let each = self.locks.iter().filter_map(|(lock, _)| Blocks::of(&lock.tag, lock.mode));
        each.max().unwrap_or(Blocks::Nothing).name()
    }

    /// Slots in all, slots in use, groups, and full groups.
    fn slot_figures(&self) -> [usize; 4] {
        let groups = self.slots.by_group();
        let full = groups.iter().filter(|&&used| used >= SLOTS_PER_GROUP).count();
        [groups.len() * SLOTS_PER_GROUP, groups.iter().sum(), groups.len(), full]
    }

    fn each_lock(&self, mut write: impl FnMut(&Described, Path, Option<u32>)) {
        let names = Names::for_current_user();
        names.prefetch(self.locks.iter().filter_map(|(lock, _)| lock.tag.relation_key()));
        for (lock, path) in &self.locks {
            let described = Described::new(&lock.tag, lock.mode, None, &names);
            write(&described, *path, held::group(&lock.tag, lock.mode));
        }
    }

    fn write_text(&self, output: &mut ExplainOutput) {
        let counts = Path::ALL.map(|path| (path.name(), self.count(path)));
        let counts = counts.iter().filter(|(_, count)| *count != 0);
        let counts: String = counts.map(|(name, count)| format!(" {name}={count}")).collect();
        output.text("Locks", &format!("total={}{counts}", self.locks.len()));
        output.indented(|output| {
            let [slots, used, groups, full] = self.slot_figures();
            output
                .text("Slots", &format!("{used} of {slots} used, {full} of {groups} groups full"));
            output.text("Blocks", self.blocks());
            if output.is_verbose() {
                self.each_lock(|lock, path, group| {
                    let group = group.map(|group| format!(", group {group}")).unwrap_or_default();
                    output.text(lock.mode, &format!("{} ({}{group})", lock.object, path.name()));
                });
            }
        });
    }

    fn write_properties(&self, output: &mut ExplainOutput) {
        output.number(c"Total", self.locks.len());
        for (label, path) in LABELS.into_iter().zip(Path::ALL) {
            output.number(label, self.count(path));
        }
        let labels = [c"Slots", c"Slots Used", c"Groups", c"Full Groups"];
        for (label, figure) in labels.into_iter().zip(self.slot_figures()) {
            output.number(label, figure);
        }
        output.text("Blocks", self.blocks());
        if output.is_verbose() {
            output.list(c"Held", |output| self.write_items(output));
        }
    }

    fn write_items(&self, output: &mut ExplainOutput) {
        self.each_lock(|lock, path, group| {
            output.item(c"Lock", |output| {
                output.text("Mode", lock.mode);
                output.text("Object", &lock.object);
                output.text("Path", path.name());
                if let Some(group) = group {
                    output.number(c"Group", group as usize);
                }
            });
        });
    }
}
