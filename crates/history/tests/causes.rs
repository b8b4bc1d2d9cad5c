use std::collections::BTreeMap;

use pglockext_core::tag::LockTag;
use pglockext_history::causes::{Cause, CauseDescription, Causes, Chain, Link, RootKind};
use pglockext_history::pile_ups::{Participant, Sample};

const TICK: i64 = 50_000;
const BRANCHES: u32 = 100;
const TELLERS: u32 = 200;

/// Feeds samples, and keeps the latest version of each cause.
#[derive(Default)]
struct Run {
    causes: Causes,
    now: i64,
    seen: BTreeMap<u64, Cause>,
}

impl Run {
    /// A root of `pid` that began at `began` holds a branch. One waits for that, and one for its teller.
    fn sample(&mut self, root: Option<(i32, i64, RootKind)>) {
        self.now += TICK;
        let chain = root.map(|(pid, began, _)| {
            let link = |relid| Link {
                since: began,
                is_direct: relid == BRANCHES,
                subject: LockTag::tuple(1, BRANCHES, 0, 0),
                row_of: Some((1, relid)),
            };
            let root = Participant { proc: pid as usize, pid, began };
            Chain { root, incident_id: None, links: vec![link(BRANCHES), link(TELLERS)] }
        });
        let sample = Sample { at: self.now, weight: TICK as u64, min_wait: 0, horizon: 0 };
        let describe =
            |_, _| Some(CauseDescription { root_kind: root?.2, ..CauseDescription::default() });
        for cause in self.causes.observe(&sample, chain.as_slice(), describe) {
            self.seen.insert(cause.id, cause);
        }
    }

    fn turns(&mut self, count: i32) {
        (0..count).for_each(|turn| self.sample(Some((turn % 4, self.now, RootKind::Working))));
    }
}

#[test]
fn a_stall_among_turns_takes_its_own_time_and_no_other() {
    let mut run = Run::default();
    run.turns(40);
    let began = run.now;
    (0..59).for_each(|_| run.sample(Some((9, began, RootKind::IdleInTransaction))));
    run.sample(Some((9, began, RootKind::Working)));
    run.turns(40);
    run.sample(None);

    let [turns, stall] = &Vec::from_iter(run.seen.into_values())[..] else { panic!() };
    assert_eq!((turns.is_stall, turns.waiting.total), (false, 80 * 2 * TICK as u64));
    assert_eq!(turns.waiting.for_rows[&(1, TELLERS)], 80 * TICK as u64);
    assert_eq!((stall.has_ended, stall.waiting.total), (true, 60 * 2 * TICK as u64));
    assert_eq!(stall.description.root_kind, RootKind::IdleInTransaction);
}

#[test]
fn one_session_that_takes_turn_after_turn_is_no_stall() {
    let mut run = Run::default();
    (0..40).for_each(|_| run.sample(Some((1, run.now + 1, RootKind::Working))));
    assert_eq!(Vec::from_iter(run.seen.values().map(|cause| cause.is_stall)), [false]);
}

#[test]
fn turns_end_after_a_pause_and_at_their_greatest_age() {
    let mut run = Run::default();
    run.turns(7000);
    (0..201).for_each(|_| run.sample(None));
    assert_eq!(Vec::from_iter(run.seen.values().map(|cause| cause.has_ended)), [true, true]);
}
