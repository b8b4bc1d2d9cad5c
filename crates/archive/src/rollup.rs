//! Adds each tier of the timeline up into the next. It works from the files, so a crash loses no sum.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;

use pglockext_core::Timestamp;

use crate::folder::Folder;
use crate::frame::{RecordStamp, Stored};
use crate::series::{LATENESS, Series, TIERS};
use crate::slice::{self, EventTable, TimeSums};
use crate::{SECOND, ceil, floor};

/// If the clock is set back by more than this, its times are added up a second time rather than never.
const MAX_SETBACK: i64 = 3600 * SECOND;

/// A tier's slices that overlap `span`, in the order of time, give or take [`LATENESS`].
pub(crate) fn slices<'a>(
    folder: &'a Folder,
    series: Series,
    span: &'a Range<Timestamp>,
) -> impl Iterator<Item = Stored> + 'a {
    let files = folder.files_since(series, span.start).iter();
    let files = files.filter(|file| file.first_at < span.end.saturating_add(LATENESS));
    files.flat_map(|file| folder.read(file, |stamp| reaches_into(stamp, span)))
}

pub(crate) fn reaches_into(slice: &RecordStamp, span: &Range<Timestamp>) -> bool {
    slice.start < span.end && slice.end > span.start
}

/// The end of the last period that a coarser tier has a slice for.
pub(crate) fn added_until(folder: &Folder, (series, width): (Series, i64)) -> Timestamp {
    let mut files = folder.files_of(series).iter().rev();
    let last = files.find_map(|file| folder.read(file, |_| true).pop());
    last.map_or(Timestamp::MIN, |slice| ceil(slice.stamp.end, width))
}

pub struct Rollup {
    /// For each tier but the first, where its next slice can begin.
    next: [Timestamp; TIERS.len()],
    /// No slice ends after this.
    latest: Timestamp,
}

impl Rollup {
    pub fn resume(folder: &Folder, now: Timestamp) -> Self {
        let next =
            std::array::from_fn(|it| if it == 0 { 0 } else { added_until(folder, TIERS[it]) });
        Self { next, latest: now }
    }

    /// Learns that the first tier has more.
    pub fn note(&mut self, slices: &[Stored]) {
        self.latest = slices.iter().fold(self.latest, |at, slice| at.max(slice.stamp.end));
    }

    pub fn is_due(&self, now: Timestamp) -> bool {
        (1..TIERS.len()).any(|tier| self.due(tier, now).is_some())
    }

    fn due(&self, tier: usize, now: Timestamp) -> Option<Range<Timestamp>> {
        let (next, end) = (self.next[tier], floor(now - LATENESS, TIERS[tier].1));
        let start = if next > now + MAX_SETBACK { end - TIERS[tier].1 } else { next };
        (start < end.min(self.latest)).then_some(start..end)
    }

    /// Stores a slice for each period that is over. The first tier must have all that there is.
    pub fn advance(
        &mut self,
        folder: &mut Folder,
        now: Timestamp,
        mut append: impl FnMut(&mut Folder, Series, &[Stored]) -> io::Result<()>,
    ) -> io::Result<()> {
        for tier in 1..TIERS.len() {
            let Some(span) = self.due(tier, now) else { continue };
            let (series, width) = TIERS[tier];
            for slice in add_up(slices(folder, TIERS[tier - 1].0, &span), width) {
                let end = ceil(slice.stamp.end, width);
                append(folder, series, &[slice])?;
                self.next[tier] = end;
            }
            self.next[tier] = span.end;
        }
        Ok(())
    }
}

fn add_up(finer: impl Iterator<Item = Stored>, width: i64) -> Vec<Stored> {
    let (mut events, mut done) = (EventTable::default(), Vec::new());
    let mut open = BTreeMap::<Timestamp, TimeSums>::new();
    for slice in finer {
        let start = slice.stamp.start;
        let over = open.extract_if(..start - width - LATENESS, |_, _| true);
        done.extend(over.map(|(_, sum)| sum.encode(&events)));
        let sum = open.entry(floor(start, width)).or_default();
        for (key, spell) in slice::decode(&slice, &mut events) {
            sum.add(key, spell);
        }
    }
    done.extend(open.values().map(|sum| sum.encode(&events)));
    done
}
