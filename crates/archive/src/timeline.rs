//! Reads the timeline into buckets. Memory holds one file and the few buckets that are open.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use pglockext_core::{Oid, RelationKey, Timestamp};

use crate::folder::Folder;
use crate::frame::{RecordStamp, Stored};
use crate::late_ids::LateId;
use crate::rollup::{self, added_until};
use crate::series::{LATENESS, TIERS};
use crate::slice::{self, EventName, EventTable, Spell, TimeKey, TimeSums};
use crate::{ceil, floor};

/// A tier is fine enough for a bucket that holds this many of its slices.
const SLICES_PER_BUCKET: i64 = 6;
/// A result has about this many rows at most. A bucket's smallest then keep only their event.
const MAX_ROWS: usize = 300_000;
const KEYS_PER_BUCKET: Range<usize> = 20..20_000;

/// Zero stands for none, in each id. The smallest sums of a crowded bucket have only their event.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TimelineRow {
    /// Longer than was asked for where the history is coarser, and shorter at the end of the span.
    pub bucket: Range<Timestamp>,
    pub userid: Oid,
    pub dbid: Oid,
    pub queryid: i64,
    pub relation: Option<RelationKey>,
    pub event: EventName,
    pub micros: u64,
}

impl TimelineRow {
    /// Their mean number.
    pub fn sessions(&self) -> f64 {
        self.micros as f64 / self.bucket.end.abs_diff(self.bucket.start) as f64
    }
}

/// Gives `take` the buckets in order, each with its largest row first. They begin at the start of
/// `span`; `bucket` is positive, and the caller bounds their number.
///
/// `recent` are the finest slices that memory has, oldest first. The files can have them too.
pub fn read<E>(
    folder: &Folder,
    recent: &[Stored],
    late_ids: impl Iterator<Item = LateId>,
    span: Range<Timestamp>,
    bucket: i64,
    mut take: impl FnMut(TimelineRow) -> Result<(), E>,
) -> Result<(), E> {
    let mut plan = Plan::new(folder, recent, bucket);
    plan.cover(TIERS.len() - 1, span.clone());
    let mut buckets = Buckets::new(&plan, &span);
    late_ids.for_each(|it| buckets.expect(&it));
    let first_recent = recent.first().map_or(u64::MAX, |slice| slice.stamp.id);
    for (tier, part) in &plan.parts {
        let stored = rollup::slices(folder, TIERS[*tier].0, part);
        for slice in stored.filter(|slice| *tier > 0 || slice.stamp.id < first_recent) {
            buckets.add(&slice, &mut take)?;
        }
        for slice in recent.iter().filter(|it| *tier == 0 && rollup::reaches_into(&it.stamp, part))
        {
            buckets.add(slice, &mut take)?;
        }
    }
    buckets.close_until(Timestamp::MAX, &mut take)
}

/// Which tier answers for which part of a span.
struct Plan<'a> {
    folder: &'a Folder,
    bucket: i64,
    /// When each tier's oldest slice starts.
    reach: [Timestamp; TIERS.len()],
    /// In the order of time. No slice lies in two of them.
    parts: Vec<(usize, Range<Timestamp>)>,
}

impl<'a> Plan<'a> {
    fn new(folder: &'a Folder, recent: &[Stored], bucket: i64) -> Self {
        let first = |series| folder.files_of(series).iter().map(|file| file.first_at).min();
        let mut reach = TIERS.map(|(series, _)| first(series).unwrap_or(Timestamp::MAX));
        reach[0] = recent.iter().fold(reach[0], |at, slice| at.min(slice.stamp.start));
        Self { folder, bucket, reach, parts: Vec::new() }
    }

    /// Takes from `tier` what the finer ones have lost, and its whole periods if it is fine enough.
    fn cover(&mut self, tier: usize, span: Range<Timestamp>) {
        if span.is_empty() {
            return;
        }
        let Some(&finer) = self.reach[..tier].iter().min() else {
            return self.parts.push((0, span));
        };
        let (width, reach) = (TIERS[tier].1, self.reach[tier]);
        let lost_until = if reach < finer { ceil(finer, width) } else { Timestamp::MIN };
        let is_fine = width * SLICES_PER_BUCKET <= self.bucket;
        let start = if span.start < lost_until { span.start } else { ceil(span.start, width) };
        let start = start.max(floor(reach, width));
        let mut end = if is_fine { floor(span.end, width) } else { Timestamp::MIN };
        end = end.max(lost_until.min(span.end));
        if start < end {
            end = end.min(added_until(self.folder, TIERS[tier]));
        }
        if start >= end {
            return self.cover(tier - 1, span);
        }
        self.cover(tier - 1, span.start..start);
        self.parts.push((tier, start..end));
        self.cover(tier - 1, end..span.end);
    }
}

struct Buckets {
    /// Each bucket's start, and then the end of the last.
    edges: Vec<Timestamp>,
    most_keys: usize,
    open: BTreeMap<usize, TimeSums>,
    /// By bucket: how much of the time under one key belongs under another.
    moves: BTreeMap<usize, BTreeMap<[TimeKey; 2], u64>>,
    events: EventTable,
}

impl Buckets {
    /// As many are joined as it takes to hold a slice, so that no detail is made up.
    fn new(plan: &Plan<'_>, span: &Range<Timestamp>) -> Self {
        let (mut edges, mut at) = (vec![span.start], span.start);
        for (tier, part) in &plan.parts {
            let step = ceil(TIERS[*tier].1, plan.bucket).max(plan.bucket);
            while at < part.end {
                at = at.saturating_add(step).min(span.end);
                edges.push(at);
            }
        }
        let known = edges.iter().filter(|&edge| plan.reach.iter().any(|it| it < edge)).count();
        let most_keys = (MAX_ROWS / known.max(1)).clamp(KEYS_PER_BUCKET.start, KEYS_PER_BUCKET.end);
        let (open, moves, events) = Default::default();
        Self { edges, most_keys, open, moves, events }
    }

    fn between(&self, start: Timestamp, end: Timestamp) -> Range<usize> {
        let first = self.edges.partition_point(|&edge| edge <= start).saturating_sub(1);
        first..self.edges.partition_point(|&edge| edge < end).min(self.edges.len() - 1)
    }

    fn expect(&mut self, &LateId { ref of, micros, start, end }: &LateId) {
        let event = self.events.number((&of.event.0, &of.event.1));
        let from =
            TimeKey { userid: of.login, dbid: of.dbid, queryid: 0, relation: of.relation, event };
        let keys = [from, TimeKey { userid: of.userid, queryid: of.queryid, ..from }];
        for index in self.between(start, end) {
            let part =
                Spell { micros, start, end }.within(&(self.edges[index]..self.edges[index + 1]));
            *self.moves.entry(index).or_default().entry(keys).or_default() += part.micros;
        }
    }

    /// A spell that lies across an edge is shared out in proportion.
    fn add<E>(
        &mut self,
        slice: &Stored,
        take: &mut impl FnMut(TimelineRow) -> Result<(), E>,
    ) -> Result<(), E> {
        let RecordStamp { start, end, .. } = slice.stamp;
        self.close_until(start - LATENESS, take)?;
        let sums = slice::decode(slice, &mut self.events);
        for index in self.between(start, end) {
            let (span, bucket) =
                (self.edges[index]..self.edges[index + 1], self.open.entry(index).or_default());
            sums.iter().for_each(|&(key, spell)| bucket.add(key, spell.within(&span)));
            if bucket.0.len() > 2 * KEYS_PER_BUCKET.end {
                *bucket = TimeSums(bucket.largest(KEYS_PER_BUCKET.end).into_iter().collect());
            }
        }
        Ok(())
    }

    fn close_until<E>(
        &mut self,
        at: Timestamp,
        take: &mut impl FnMut(TimelineRow) -> Result<(), E>,
    ) -> Result<(), E> {
        while let Some(over) = self.open.first_entry().filter(|it| self.edges[it.key() + 1] <= at) {
            let (index, mut sums) = over.remove_entry();
            for ([from, to], micros) in self.moves.remove(&index).unwrap_or_default() {
                sums.transfer(from, to, micros);
            }
            let mut sums = sums.largest(self.most_keys);
            sums.sort_unstable_by_key(|&(key, sum)| (Reverse(sum.micros), key));
            for (key, Spell { micros, .. }) in sums {
                take(TimelineRow {
                    bucket: self.edges[index]..self.edges[index + 1],
                    userid: key.userid,
                    dbid: key.dbid,
                    queryid: key.queryid,
                    relation: key.relation,
                    event: self.events.name(key.event).clone(),
                    micros,
                })?;
            }
        }
        Ok(())
    }
}
