//! Compares the queues with the obvious implementation, a map of deques.

use std::collections::{BTreeMap, VecDeque};

use pglockext_turns::{Bucket, Joined, Key, Member, QUEUES_PER_BUCKET, Queues, Seat, Status, Then};
use proptest::prelude::*;
use zerocopy::FromZeros;

const MEMBERS: Member = 12;
const KEYS: u64 = QUEUES_PER_BUCKET as u64 + 2;

/// For each key: when the turn last moved, and the members with the owner first.
#[derive(Default)]
struct Model(BTreeMap<Key, (u64, VecDeque<Member>)>);

impl Model {
    fn waits_in(&self, member: Member) -> Option<Key> {
        let waits = |line: &VecDeque<Member>| line.iter().skip(1).any(|&m| m == member);
        let (key, _) = self.0.iter().find(|(_, (_, line))| waits(line))?;
        Some(*key)
    }

    fn status(&self, key: Key) -> Option<Status> {
        self.0.get(&key).map(|(since, line)| Status {
            owner: line[0],
            since: *since,
            waiting: line.len() as u32 - 1,
            last: line.iter().skip(1).next_back().copied(),
        })
    }

    fn join(&mut self, key: Key, member: Member, now: u64) -> Joined {
        let full = self.0.len() == QUEUES_PER_BUCKET;
        match self.0.get_mut(&key) {
            Some((_, line)) if line[0] == member => Joined::Owner,
            Some((_, line)) => {
                line.push_back(member);
                Joined::Waiting
            }
            None if full => Joined::Refused,
            None => {
                self.0.insert(key, (now, [member].into()));
                Joined::Opened
            }
        }
    }

    fn leave(&mut self, key: Key, member: Member, now: u64) -> Then {
        let Some((_, line)) = self.0.get_mut(&key) else {
            return Then::Nothing;
        };
        match line.iter().position(|&m| m == member) {
            None => Then::Nothing,
            Some(0) => self.advance(key, now),
            Some(position) => {
                line.remove(position);
                if position == line.len() && position > 1 {
                    Then::Wake(line[position - 1])
                } else {
                    Then::Nothing
                }
            }
        }
    }

    fn advance(&mut self, key: Key, now: u64) -> Then {
        let Some((since, line)) = self.0.get_mut(&key) else {
            return Then::Nothing;
        };
        line.pop_front();
        *since = now;
        if let Some(&next) = line.front() {
            return Then::Wake(next);
        }
        self.0.remove(&key);
        Then::Closed
    }
}

fn seats() -> Vec<Seat> {
    (0..MEMBERS).map(|_| Seat::new_zeroed()).collect()
}

proptest! {
    #[test]
    fn the_queues_behave_like_a_map_of_deques(
        steps in prop::collection::vec((0..6, 1..=KEYS, 0..MEMBERS), 0..300)
    ) {
        let (buckets, seats, mut model) = ([Bucket::new_zeroed()], seats(), Model::default());
        let queues = Queues { buckets: &buckets, seats: &seats };
        for (now, (action, key, member)) in (0..).zip(steps) {
            let key = Key::new(key).unwrap();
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
            for key in (1..=KEYS).filter_map(Key::new) {
                prop_assert_eq!(queues.status(key), model.status(key));
            }
            for (member, seat) in (0..).zip(&seats) {
                prop_assert_eq!(seat.waits_in(), model.waits_in(member));
            }
        }
    }
}

#[test]
fn a_member_without_a_seat_is_refused() {
    let (buckets, seats) = ([Bucket::new_zeroed()], seats());
    let queues = Queues { buckets: &buckets, seats: &seats };
    assert_eq!(queues.join(Key::MIN, MEMBERS, 0), Joined::Refused);
    assert_eq!(queues.status(Key::MIN), None);
}
