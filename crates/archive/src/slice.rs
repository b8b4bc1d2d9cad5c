//! A slice of the timeline: the time that sessions spent, by statement, relation and wait event.

use std::cmp::Reverse;
use std::ops::Range;
use std::rc::Rc;

use pglockext_core::{Oid, RelationKey, Timestamp};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::frame::{RecordStamp, Stored};

/// The most keys that a stored slice tells apart. The rest keep only their event.
pub const MAX_KEYS: usize = 400;

/// A spell is placed within its slice to this part of it, so that a span has only its own statements.
const STEPS: i64 = u8::MAX as i64;

/// `wait_event_type` and `wait_event`.
pub type EventName = Rc<(String, String)>;

/// Numbers the events that one reader or writer meets.
#[derive(Default)]
pub struct EventTable {
    names: Vec<EventName>,
    /// By `wait_event`, which two types can share.
    numbers: FxHashMap<String, Vec<u32>>,
}

impl EventTable {
    pub fn number(&mut self, (class, event): (&str, &str)) -> u32 {
        let mut known = self.numbers.get(event).into_iter().flatten();
        known.find(|&&it| self.names[it as usize].0 == class).copied().unwrap_or_else(|| {
            let number = self.names.len() as u32;
            self.names.push(Rc::new((class.into(), event.into())));
            self.numbers.entry(event.into()).or_default().push(number);
            number
        })
    }

    pub fn name(&self, number: u32) -> &EventName {
        &self.names[number as usize]
    }
}

/// Zero stands for none, in each id.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TimeKey {
    pub userid: Oid,
    pub dbid: Oid,
    pub queryid: i64,
    pub relation: Option<RelationKey>,
    /// Its number in an [`EventTable`].
    pub event: u32,
}

/// Time that was spent between two moments, and is taken to be spread evenly over them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Spell {
    pub micros: u64,
    pub start: Timestamp,
    pub end: Timestamp,
}

impl Spell {
    /// The parts of neighboring spans add up exactly.
    pub fn within(self, span: &Range<Timestamp>) -> Self {
        let before = |at: Timestamp| match at {
            _ if at >= self.end => self.micros,
            _ if at <= self.start => 0,
            _ => {
                (self.micros as f64 * (at - self.start) as f64 / (self.end - self.start) as f64)
                    as u64
            }
        };
        Self { micros: before(span.end).saturating_sub(before(span.start)), ..self }
    }
}

#[derive(Default)]
pub struct TimeSums(pub FxHashMap<TimeKey, Spell>);

/// In postcard's encoding, which is smaller and quicker than that of the other records.
#[derive(Default, Serialize, Deserialize)]
struct Body<'a> {
    #[serde(borrow)]
    events: Vec<(&'a str, &'a str)>,
    /// Each `userid, dbid, queryid`, with how many of the following spells are its own.
    statements: Vec<(Oid, Oid, i64, usize)>,
    /// Each with the position of its event, and with its start and end in [`STEPS`].
    spells: Vec<(usize, Option<RelationKey>, u64, [u8; 2])>,
}

impl TimeSums {
    pub fn add(&mut self, key: TimeKey, more: Spell) {
        if more.micros > 0 {
            let sum = self.0.entry(key).or_insert(Spell { micros: 0, ..more });
            sum.micros += more.micros;
            (sum.start, sum.end) = (sum.start.min(more.start), sum.end.max(more.end));
        }
    }

    /// No more than `from` has, so that the total stays.
    pub fn transfer(&mut self, from: TimeKey, to: TimeKey, micros: u64) {
        if let Some(sum) = self.0.remove(&from) {
            self.add(to, Spell { micros: micros.min(sum.micros), ..sum });
            self.add(from, Spell { micros: sum.micros.saturating_sub(micros), ..sum });
        }
    }

    /// Adds up all but the `most` largest by event alone, so that each event's total stays.
    pub fn largest(&self, most: usize) -> Vec<(TimeKey, Spell)> {
        let sums = self.0.iter().map(|(&key, &sum)| (key, sum));
        let other = |key: TimeKey| TimeKey { event: key.event, ..TimeKey::default() };
        let (mut rest, mut kept): (Vec<_>, Vec<_>) = sums.partition(|&(key, _)| key == other(key));
        if kept.len() > most {
            kept.select_nth_unstable_by_key(most, |&(key, sum)| (Reverse(sum.micros), key));
            rest.extend(kept.drain(most..));
        }
        let mut others = Self::default();
        rest.into_iter().for_each(|(key, sum)| others.add(other(key), sum));
        kept.extend(others.0);
        kept
    }

    /// As a slice, which lasts from the first spell's start to the last one's end.
    pub fn encode(&self, events: &EventTable) -> Stored {
        let mut sums = self.largest(MAX_KEYS);
        sums.sort_unstable_by_key(|&(key, _)| key);
        let start = sums.iter().map(|(_, sum)| sum.start).min().unwrap_or(0);
        let end = sums.iter().map(|(_, sum)| sum.end).max().unwrap_or(0).max(start + 1);
        let weight = sums.iter().map(|(_, sum)| sum.micros).sum();
        let steps = |sum: &Spell| {
            let [first, last] = [sum.start, sum.end].map(|at| (at - start) * STEPS);
            [first / (end - start), (last + end - start - 1) / (end - start)].map(|it| it as u8)
        };
        let mut used: Vec<u32> = sums.iter().map(|(key, _)| key.event).collect();
        used.sort_unstable();
        used.dedup();
        let mut body = Body::default();
        body.events.extend(used.iter().map(|&it| events.name(it)).map(|it| (&*it.0, &*it.1)));
        let statement = |key: &TimeKey| (key.userid, key.dbid, key.queryid);
        for group in sums.chunk_by(|(a, _), (b, _)| statement(a) == statement(b)) {
            let (userid, dbid, queryid) = statement(&group[0].0);
            body.statements.push((userid, dbid, queryid, group.len()));
            body.spells.extend(group.iter().map(|(key, sum)| {
                (used.partition_point(|&it| it < key.event), key.relation, sum.micros, steps(sum))
            }));
        }
        let body = postcard::to_stdvec(&body).unwrap_or_default();
        Stored { stamp: RecordStamp { id: 0, start, end, weight }, body }
    }
}

/// The sums in a stored slice.
pub fn decode(slice: &Stored, events: &mut EventTable) -> Vec<(TimeKey, Spell)> {
    let body: Body<'_> = postcard::from_bytes(&slice.body).unwrap_or_default();
    let numbers: Vec<u32> = body.events.iter().map(|&name| events.number(name)).collect();
    let (origin, length) = (slice.stamp.start, slice.stamp.end - slice.stamp.start);
    let (mut sums, mut spells) = (Vec::with_capacity(body.spells.len()), body.spells.into_iter());
    for (userid, dbid, queryid, count) in body.statements {
        sums.extend(spells.by_ref().take(count).filter_map(|(event, relation, micros, steps)| {
            let key = TimeKey { userid, dbid, queryid, relation, event: *numbers.get(event)? };
            let [start, end] = steps.map(|step| origin + length * i64::from(step) / STEPS);
            Some((key, Spell { micros, start, end: end.max(start + 1) }))
        }));
    }
    sums
}
