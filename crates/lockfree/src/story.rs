//! The statements of a backend's open transaction: the first few, and the latest.

use zerocopy::FromZeros;

use crate::Timestamp;
use crate::atomic::{AtomicI64, AtomicU32, AtomicU64, Ordering::Relaxed};
use crate::change_count::ChangeCount;
use crate::text_area::TextArea;

const FIRST: u32 = 8;
const LATEST: u32 = 16;
pub const STEP_TEXT: usize = 768;

/// The backend alone writes it.
#[derive(FromZeros)]
pub struct Story {
    /// The transaction's local ID, and the id of its first statement. A transaction of one statement
    /// writes no more than these.
    transaction: AtomicU32,
    first_queryid: AtomicI64,
    changes: ChangeCount,
    /// The transaction that the steps belong to, and the number of its latest statement.
    steps_of: AtomicU32,
    last_seq: AtomicU32,
    steps: [SharedStep; (FIRST + LATEST) as usize],
}

#[derive(FromZeros)]
struct SharedStep {
    /// 0 if the statement was not written down.
    seq: AtomicU32,
    length: AtomicU32,
    queryid: AtomicI64,
    serial: AtomicU64,
    started_at: AtomicI64,
    ended_at: AtomicI64,
    text: TextArea<{ STEP_TEXT / size_of::<u64>() }>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoryStep<T> {
    pub seq: u32,
    pub queryid: i64,
    /// That of its record among the backend's holdings.
    pub serial: u64,
    pub started_at: Timestamp,
    /// 0 while it runs.
    pub ended_at: Timestamp,
    pub text: T,
}

impl Story {
    #[inline(always)]
    pub fn is_of(&self, transaction: u32) -> bool {
        self.transaction.load(Relaxed) == transaction
    }

    /// A transaction's first statement starts.
    #[inline(always)]
    pub fn begin(&self, transaction: u32, queryid: i64) {
        self.first_queryid.store(queryid, Relaxed);
        self.transaction.store(transaction, Relaxed);
    }

    /// For a new owner, whose transactions may have the IDs of the last one's.
    pub fn clear(&self) {
        self.begin(0, 0);
        self.changes.write(|| self.steps_of.store(0, Relaxed));
    }

    /// The number of the transaction's next statement after its first.
    #[inline]
    pub fn next_seq(&self) -> u32 {
        let has_steps = self.steps_of.load(Relaxed) == self.transaction.load(Relaxed);
        if has_steps { self.last_seq.load(Relaxed).saturating_add(1) } else { 2 }
    }

    #[inline]
    fn place(&self, seq: u32) -> &SharedStep {
        let index = seq.saturating_sub(1);
        &self.steps[if index < FIRST { index } else { FIRST + index % LATEST } as usize]
    }

    #[inline(always)]
    pub fn add(&self, step: &StoryStep<&[u8]>) {
        let (transaction, place) = (self.transaction.load(Relaxed), self.place(step.seq));
        self.changes.write(|| {
            if self.steps_of.load(Relaxed) != transaction {
                self.steps[0].seq.store(0, Relaxed);
                self.steps_of.store(transaction, Relaxed);
            }
            self.last_seq.store(step.seq, Relaxed);
            place.seq.store(step.seq, Relaxed);
            place.length.store(step.text.len() as u32, Relaxed);
            place.queryid.store(step.queryid, Relaxed);
            place.serial.store(step.serial, Relaxed);
            place.started_at.store(step.started_at, Relaxed);
            place.ended_at.store(step.ended_at, Relaxed);
            place.text.write(0, step.text);
        });
    }

    pub fn is_running(&self) -> bool {
        self.place(self.last_seq.load(Relaxed)).ended_at.load(Relaxed) == 0
    }

    /// The latest statement has ended.
    #[inline]
    pub fn end(&self, at: Timestamp) {
        self.place(self.last_seq.load(Relaxed)).ended_at.store(at, Relaxed);
    }

    /// The id of the transaction's first statement, if that has started, and those that were written
    /// down, in order.
    pub fn read(&self, transaction: u32) -> Option<(i64, Vec<StoryStep<Vec<u8>>>)> {
        let steps = self.changes.read(|| {
            let is_current = self.steps_of.load(Relaxed) == transaction;
            let last = if is_current { self.last_seq.load(Relaxed) } else { 0 };
            let kept = (1..=last.min(FIRST))
                .chain((last.saturating_sub(LATEST).max(FIRST)..last).map(|it| it + 1));
            kept.filter_map(|seq| self.place(seq).copy().filter(|it| it.seq == seq)).collect()
        })?;
        let first_queryid = self.first_queryid.load(Relaxed);
        (transaction != 0 && self.is_of(transaction)).then_some((first_queryid, steps))
    }
}

impl SharedStep {
    fn copy(&self) -> Option<StoryStep<Vec<u8>>> {
        Some(StoryStep {
            seq: Some(self.seq.load(Relaxed)).filter(|&seq| seq != 0)?,
            queryid: self.queryid.load(Relaxed),
            serial: self.serial.load(Relaxed),
            started_at: self.started_at.load(Relaxed),
            ended_at: self.ended_at.load(Relaxed),
            text: self.text.read(0..self.length.load(Relaxed) as usize, &mut [0; STEP_TEXT]).into(),
        })
    }
}
