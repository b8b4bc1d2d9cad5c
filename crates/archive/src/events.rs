//! Waits, incidents, causes and deadlocks on their way to the disk. All their query text passes here.

use std::cmp::Reverse;
use std::collections::HashSet;

use pglockext_core::sql_text::{self, Comments, tags};
use pglockext_core::words::{self, About};
use pglockext_history::causes::Cause;
use pglockext_history::failures::SerializationFailure;
use pglockext_history::records::{
    Culprit, Deadlock, Incident, LockRecord, Party, PastStatement, RootStory, StatementRecord,
    WaitRecord,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::frame::{RecordStamp, Stored};
use crate::labels::LabelKey;
use crate::series::Series;

/// The values of `save_query_text`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TextRule {
    Off,
    Normalized,
    Full,
}

impl TextRule {
    /// As much of `sql` as may reach the disk.
    pub fn apply(self, sql: &str) -> Option<String> {
        match (self, sql_text::credential_tag(sql.as_bytes())) {
            (Self::Off, _) => None,
            (_, Some(tag)) => Some(tag.into()),
            (Self::Full, None) => Some(sql.into()),
            (Self::Normalized, None) => {
                String::from_utf8(sql_text::normalize(sql.as_bytes(), Comments::Drop)).ok()
            }
        }
    }
}

/// Takes out of records what must not be stored, and notes the names that they need.
pub struct Sieve {
    pub rule: TextRule,
    pub labels: HashSet<LabelKey>,
}

// Each pattern below names every field, so that a new one cannot reach the disk unconsidered.
impl Sieve {
    pub fn new(rule: TextRule) -> Self {
        Self { rule, labels: HashSet::new() }
    }

    /// `id` is for the records that do not hold their own.
    pub fn store(&mut self, id: u64, mut event: impl PastEvent) -> Stored {
        event.pass(self);
        Stored::new(event.stamp(id), &event)
    }

    fn statement(&self, StatementRecord { queryid: _, text }: &mut StatementRecord) {
        *text = text.take().and_then(|text| {
            let tags = tags::of(&text).filter(|_| self.rule == TextRule::Normalized);
            Some(tags.iter().fold(self.rule.apply(&text)?, |kept, it| tags::append(&kept, it)))
        });
    }

    fn party(&self, party: &mut Party) {
        #[rustfmt::skip]
        let Party {
            query, lock_query,
            pid: _, gid: _, role: _, application_name: _, client_addr: _, state: _, xact_start: _,
        } = party;
        self.statement(query);
        self.statement(lock_query);
    }

    fn lock(&mut self, LockRecord { tag, about, key, mode: _, reason: _ }: &mut LockRecord) {
        key.take_if(|_| self.rule != TextRule::Full);
        let relation = tag.relation_key().or(about.map(About::relation_key));
        let dbid = relation.map(|(dbid, _)| dbid).or(words::database_of(tag));
        self.labels.extend(relation.map(LabelKey::Relation));
        self.labels.extend(dbid.map(LabelKey::Database));
    }

    fn culprit(&mut self, Culprit { lock, party, queued }: &mut Culprit) {
        lock.iter_mut().for_each(|lock| self.lock(lock));
        self.party(party);
        queued.iter_mut().for_each(|queued| self.statement(&mut queued.query));
    }
}

/// To add a field to one of these, put it last, give it `#[serde(default)]`, and raise the format's version.
pub trait PastEvent: Serialize + DeserializeOwned {
    const SERIES: Series;

    fn stamp(&self, id: u64) -> RecordStamp;
    fn pass(&mut self, sieve: &mut Sieve);
}

impl PastEvent for WaitRecord {
    const SERIES: Series = Series::WAITS;

    fn stamp(&self, id: u64) -> RecordStamp {
        let (start, weight) = (self.started_at, self.duration);
        RecordStamp { id, start, end: start.saturating_add_unsigned(weight), weight }
    }

    fn pass(&mut self, sieve: &mut Sieve) {
        #[rustfmt::skip]
        let Self {
            lock, waiter, blocker, root, incident_id: _, started_at: _, duration: _, outcome: _,
        } = self;
        sieve.lock(lock);
        [waiter].into_iter().chain(blocker).chain(root).for_each(|party| sieve.party(party));
    }
}

impl PastEvent for Deadlock {
    const SERIES: Series = Series::DEADLOCKS;

    fn stamp(&self, id: u64) -> RecordStamp {
        RecordStamp { id, start: self.detected_at, end: self.detected_at, weight: 0 }
    }

    fn pass(&mut self, sieve: &mut Sieve) {
        let Self { members, detected_at: _ } = self;
        for (party, lock) in members {
            sieve.party(party);
            lock.iter_mut().for_each(|lock| sieve.lock(lock));
        }
    }
}

impl PastEvent for SerializationFailure {
    const SERIES: Series = Series::FAILURES;

    fn stamp(&self, id: u64) -> RecordStamp {
        RecordStamp { id, start: self.failed_at, end: self.failed_at, weight: 0 }
    }

    fn pass(&mut self, sieve: &mut Sieve) {
        let Self { dbid, overlap, party, other, failed_at: _, reason: _, other_xid: _ } = self;
        [party].into_iter().chain(other).for_each(|party| sieve.party(party));
        sieve.labels.insert(LabelKey::Database(*dbid));
        sieve.labels.extend(overlap.map(|it| LabelKey::Relation((*dbid, it.relid))));
    }
}

impl PastEvent for Incident {
    const SERIES: Series = Series::INCIDENTS;

    fn stamp(&self, _: u64) -> RecordStamp {
        let end = self.ended_at.unwrap_or(self.last_seen);
        RecordStamp { id: self.id, start: self.started_at, end, weight: self.total_wait }
    }

    fn pass(&mut self, sieve: &mut Sieve) {
        #[rustfmt::skip]
        let Self {
            culprit,
            id: _, started_at: _, last_seen: _, ended_at: _, peak_waiters: _, total_wait: _,
            root_changes: _, is_ended_by_timeout: _,
        } = self;
        sieve.culprit(culprit);
    }
}

impl PastEvent for RootStory {
    const SERIES: Series = Series::STORIES;

    fn stamp(&self, id: u64) -> RecordStamp {
        RecordStamp { id, start: self.seen_at, end: self.seen_at, weight: 0 }
    }

    fn pass(&mut self, sieve: &mut Sieve) {
        let Self { statements, incident_id: _, seen_at: _, pid: _, role: _, xact_start: _ } = self;
        for statement in statements {
            #[rustfmt::skip]
            let PastStatement { query, seq: _, started_at: _, ended_at: _, is_running: _, took_lock: _ } = statement;
            sieve.statement(query);
        }
    }
}

impl PastEvent for Cause {
    const SERIES: Series = Series::CAUSES;

    fn stamp(&self, _: u64) -> RecordStamp {
        RecordStamp {
            id: self.id,
            start: self.started_at,
            end: self.last_seen,
            weight: self.waiting.total,
        }
    }

    fn pass(&mut self, sieve: &mut Sieve) {
        #[rustfmt::skip]
        let Self {
            description, waiting,
            id: _, incident_id: _, is_stall: _, has_ended: _, started_at: _, last_seen: _,
            longest_wait: _,
        } = self;
        sieve.culprit(&mut description.culprit);
        sieve.statement(&mut description.waiter.1);
        sieve.labels.extend(waiting.for_rows.keys().copied().map(LabelKey::Relation));
    }
}

/// Of records that come newest first: the first `count`, and the `count` weightiest of the rest.
/// A crash can leave an id twice, and then the later state counts.
pub fn latest_and_worst(mut records: impl Iterator<Item = Stored>, count: usize) -> Vec<Stored> {
    let (mut kept, mut worst): (Vec<_>, Vec<_>) =
        (records.by_ref().take(count).collect(), Vec::new());
    let cut = |worst: &mut Vec<Stored>| {
        worst.sort_by_key(|it| Reverse(it.stamp.weight));
        worst.truncate(count);
    };
    for record in records {
        worst.push(record);
        if worst.len() > 2 * count {
            cut(&mut worst);
        }
    }
    cut(&mut worst);
    kept.append(&mut worst);
    kept.sort_by_key(|it| Reverse((it.stamp.id, it.stamp.end)));
    kept.dedup_by_key(|it| it.stamp.id);
    kept
}
