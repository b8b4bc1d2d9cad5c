//! Compares the queues with the obvious implementation, a map of deques.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use pglockext_turns::{
    Bucket, Joined, QUEUES_PER_BUCKET, QueueKey, QueueMember, QueueStatus, Queues, SHORT_QUEUE,
    Seat, Then,
};
use proptest::prelude::*;
use zerocopy::FromZeros;

const MEMBERS: QueueMember = 4 * SHORT_QUEUE;
const KEYS: u64 = QUEUES_PER_BUCKET as u64 + 2;

#[derive(Default)]
struct Model {
    /// For each key: when the turn last moved, and the members with the owner first.
    lines: BTreeMap<QueueKey, (u64, VecDeque<QueueMember>)>,
    watchers: BTreeSet<QueueMember>,
    turns: BTreeMap<QueueKey, u32>,
}

impl Model {
    fn waits_in(&self, member: QueueMember) -> Option<QueueKey> {
        let waits = |line: &VecDeque<QueueMember>| line.iter().skip(1).any(|&m| m == member);
        let (key, _) = self.lines.iter().find(|(_, (_, line))| waits(line))?;
        Some(*key)
    }

    fn status(&self, key: QueueKey) -> Option<QueueStatus> {
        self.lines.get(&key).map(|(since, line)| QueueStatus {
            owner: line[0],
            since: *since,
            waiting: line.len() as u32 - 1,
            turns: self.turns[&key],
        })
    }

    fn join(&mut self, key: QueueKey, member: QueueMember, now: u64) -> Joined {
        let full = self.lines.len() == QUEUES_PER_BUCKET;
        match self.lines.get_mut(&key) {
            Some((_, line)) if line[0] == member => Joined::Owner,
            Some((_, line)) => {
                if line.len() <= SHORT_QUEUE as usize {
                    self.watchers.insert(member);
                }
                line.push_back(member);
                Joined::Waiting
            }
            None if full => Joined::Refused,
            None => {
                self.lines.insert(key, (now, [member].into()));
                self.turns.insert(key, 0);
                Joined::Opened
            }
        }
    }

    fn leave(&mut self, key: QueueKey, member: QueueMember, now: u64) -> Then {
        let Some((_, line)) = self.lines.get_mut(&key) else {
            return Then::default();
        };
        match line.iter().position(|&m| m == member) {
            None => Then::default(),
            Some(0) => self.advance(key, now),
            Some(position) => {
                line.remove(position);
                self.watchers.remove(&member);
                Then { new_watcher: self.post_watcher(key), ..Then::default() }
            }
        }
    }

    fn advance(&mut self, key: QueueKey, now: u64) -> Then {
        let Some((since, line)) = self.lines.get_mut(&key) else {
            return Then::default();
        };
        line.pop_front();
        *since = now;
        *self.turns.entry(key).or_default() += 1;
        let Some(&next) = line.front() else {
            self.lines.remove(&key);
            return Then { is_closed: true, ..Then::default() };
        };
        self.watchers.remove(&next);
        Then { new_owner: Some(next), new_watcher: self.post_watcher(key), is_closed: false }
    }

    fn post_watcher(&mut self, key: QueueKey) -> Option<QueueMember> {
        let mut waiting = self.lines[&key].1.iter().skip(1);
        let is_watched = waiting.clone().any(|member| self.watchers.contains(member));
        let heir = waiting.next_back().copied().filter(|_| !is_watched)?;
        self.watchers.insert(heir);
        Some(heir)
    }
}

fn seats() -> Vec<Seat> {
    (0..MEMBERS).map(|_| Seat::new_zeroed()).collect()
}

proptest! {
    #[test]
    fn the_queues_behave_like_a_map_of_deques(
        // With few keys the queues grow long, and with many the bucket fills.
        keys in 1..=KEYS,
        steps in prop::collection::vec((0..8, 0..KEYS, 0..MEMBERS), 0..400)
    ) {
        let (buckets, seats, mut model) = ([Bucket::new_zeroed()], seats(), Model::default());
        let queues = Queues { buckets: &buckets, seats: &seats };
        for (now, (action, key, member)) in (0..).zip(steps) {
            let key = QueueKey::new(1 + key % keys).unwrap();
            match action {
                0 => prop_assert_eq!(queues.advance(key, now), model.advance(key, now)),
                3.. if model.waits_in(member).is_none() => prop_assert_eq!(
                    queues.join(key, member, now),
                    model.join(key, member, now)
                ),
                _ => prop_assert_eq!(
                    queues.leave(key, member, now),
                    model.leave(key, member, now)
                ),
            }
            for key in (1..=KEYS).filter_map(QueueKey::new) {
                prop_assert_eq!(queues.status(key), model.status(key));
            }
            for (member, seat) in (0..).zip(&seats) {
                prop_assert_eq!(seat.waits_in(), model.waits_in(member));
                let keeps_watch = seat.waits_in().is_some() && queues.keeps_watch(member);
                prop_assert_eq!(keeps_watch, model.watchers.contains(&member));
            }
        }
    }
}

#[test]
fn a_member_without_a_seat_is_refused() {
    let (buckets, seats) = ([Bucket::new_zeroed()], seats());
    let queues = Queues { buckets: &buckets, seats: &seats };
    assert_eq!(queues.join(QueueKey::MIN, MEMBERS, 0), Joined::Refused);
    assert_eq!(queues.status(QueueKey::MIN), None);
}
