//! What is done to a table under its lock: adding, evicting, resetting and reading.

use std::sync::atomic::Ordering::*;

use pglockext_core::eviction::{self, Worth};
use pglockext_core::saved::Totals;

use super::{
    Body, CounterTable, Counts, EXECUTIONS, EntryDescription, EntryKey, Header, TableEntry,
};
use crate::pg::{clock, memory};
use crate::sql::error::{Error, Result};
use crate::store::segment::WriteGuard;
use crate::store::{slot, status};

/// In microseconds.
const CROWDED_TIME: u64 = 1_000_000;

pub struct EntryCopy<T> {
    pub key: EntryKey,
    pub totals: Totals,
    /// Since the last call but one of [`CounterTable::age_counts`].
    pub recent: Counts,
    pub description: T,
}

/// A table, locked exclusively.
pub struct Editor<'a, D: 'static> {
    table: &'a CounterTable<D>,
    header: &'static Header,
    bodies: WriteGuard<Body<D>>,
}

impl<D: EntryDescription> CounterTable<D> {
    pub fn edit(&self) -> Result<Editor<'_, D>> {
        let header = self.header.get().ok_or_else(Error::not_preloaded)?;
        Ok(Editor { table: self, header, bodies: self.bodies.write()? })
    }

    /// `None` rather than a wait.
    pub fn try_edit(&self) -> Option<Editor<'_, D>> {
        Some(Editor { table: self, header: self.header.get()?, bodies: self.bodies.try_write()? })
    }

    /// Whether the table is full again, soon after it gave up entries that may be wanted.
    /// Another sweep would then only trade one for another. Takes no lock.
    pub fn is_crowded(&self) -> bool {
        self.header.get().is_some_and(|header| {
            header.used.load(Relaxed) as usize >= self.heads.items().len()
                && clock::elapsed(header.crowded_at.load(Relaxed), clock::now()) < CROWDED_TIME
        })
    }

    /// Makes the entries whose keys `is_dropped` the first to go.
    pub fn mark_obsolete(&self, is_dropped: impl Fn(EntryKey) -> bool) {
        let Ok(_lock) = self.bodies.read() else { return };
        let heads = self.heads.items().iter().take(self.extent());
        heads
            .filter(|head| is_dropped(head.key()))
            .for_each(|head| head.is_obsolete.store(true, Relaxed));
    }

    /// Reads one entry's description.
    pub fn describe<T>(&self, key: EntryKey, read: impl FnOnce(&D) -> Option<T>) -> Option<T> {
        let bodies = self.bodies.read().ok()?;
        read(&bodies.get(self.find(key)?.position as usize)?.description)
    }

    /// As [`Self::describe`], but `None` rather than a wait.
    pub fn try_describe<T>(&self, key: EntryKey, read: impl FnOnce(&D) -> Option<T>) -> Option<T> {
        let bodies = self.bodies.try_read()?;
        read(&bodies.get(self.find(key)?.position as usize)?.description)
    }

    /// Every entry, with what `read` takes from its description.
    pub fn rows<T>(&self, read: impl Fn(&D) -> T) -> Result<Vec<EntryCopy<T>>> {
        let bodies = self.bodies.read()?;
        let totals = self.totals();
        if totals.len() < self.extent() {
            return Err(Error::out_of_memory());
        }
        let entries = totals.into_iter().zip(self.heads.items()).zip(bodies.iter());
        let rows = entries.filter_map(|((totals, head), body)| {
            let key = head.key();
            let recent = Counts::of(&totals).combine(body.marks[0], u64::saturating_sub);
            (key.kind != 0).then(|| EntryCopy {
                key,
                totals,
                recent,
                description: read(&body.description),
            })
        });
        Ok(rows.collect())
    }

    /// Lets what was counted before the previous call expire from [`EntryCopy::recent`].
    pub fn age_counts(&self) {
        let Ok(mut bodies) = self.bodies.write() else { return };
        for (totals, body) in self.totals().iter().zip(bodies.iter_mut()) {
            body.marks = [body.marks[1], Counts::of(totals)];
        }
    }

    pub fn reset(&self) -> Result<()> {
        let mut editor = self.edit()?;
        let now = clock::now();
        for position in 0..self.extent() {
            editor.clear(position, now);
        }
        Ok(())
    }

    /// No entry from this position on has ever been used.
    fn extent(&self) -> usize {
        match self.header.get() {
            Some(header) if header.swept_at.load(Relaxed) == 0 => {
                header.used.load(Relaxed) as usize
            }
            _ => self.heads.items().len(),
        }
    }

    /// The totals at each position, caches included; empty if memory is short. The caller holds the lock.
    fn totals(&self) -> Vec<Totals> {
        let mut all = Vec::new();
        if !memory::try_reserve(&mut all, self.extent()) {
            return all;
        }
        let entries = self.heads.items().iter().zip(self.sums.items()).take(self.extent());
        all.extend(entries.map(|(head, sums)| Totals {
            counters: sums.counters.get(),
            executions: sums.executions.get(),
            peak_relations: head.peak_relations.load(Relaxed),
            blocking_time: sums.blocking_time.get(),
            root_blocking_time: sums.root_blocking_time.get(),
            row_waits: sums.row_waits.get(),
            row_wait_time: sums.row_wait_time.get(),
            since: sums.since.load(Relaxed),
            is_obsolete: head.is_obsolete.load(Relaxed),
        }));
        for (position, counts) in slot::used().flat_map(|slot| self.cached(slot)) {
            let Some(totals) = all.get_mut(position) else { continue };
            totals.executions += u64::from(counts.get(EXECUTIONS));
            totals
                .counters
                .grants
                .iter_mut()
                .zip(counts.columns())
                .for_each(|(sum, more)| *sum += u64::from(more));
        }
        all
    }
}

impl<D: EntryDescription> Editor<'_, D> {
    /// Finds or adds an entry, and makes room if it must. `None` if no room could be made.
    pub fn enter(&mut self, key: EntryKey) -> Option<TableEntry> {
        if let Some(found) = self.table.find(key) {
            return Some(found);
        }
        let heads = self.table.heads.items();
        if self.header.used.load(Relaxed) as usize >= heads.len() {
            self.sweep();
        }
        let from = self.header.next_free.load(Relaxed) as usize;
        let position = (from..heads.len()).find(|&position| heads[position].is_free())?;
        self.header.next_free.store(position as u32 + 1, Relaxed);
        self.header.used.fetch_add(1, Relaxed);
        self.clear(position, clock::now());
        self.bodies[position].description.zero();
        self.table.directory().insert(position, key);
        self.table.find(key)
    }

    /// The entry's description, for the caller to fill in.
    pub fn description(&mut self, entry: TableEntry) -> &mut D {
        entry.head.is_described.store(true, Relaxed);
        &mut self.bodies[entry.position as usize].description
    }

    /// The keys and descriptions of all entries.
    pub fn descriptions(&mut self) -> impl Iterator<Item = (EntryKey, &mut D)> {
        let entries = self.table.heads.items().iter().zip(self.bodies.iter_mut());
        let entries = entries.take(self.table.extent());
        entries
            .map(|(head, body)| (head.key(), &mut body.description))
            .filter(|(key, _)| key.kind != 0)
    }

    /// Adds an entry with saved totals.
    pub fn restore(&mut self, key: EntryKey, totals: &Totals) -> Option<TableEntry> {
        let entry = self.enter(key)?;
        self.add_old(entry, totals)?;
        self.table.sums_of(entry)?.since.store(totals.since, Relaxed);
        entry.raise_peak(totals.peak_relations);
        entry.head.is_obsolete.store(totals.is_obsolete, Relaxed);
        Some(entry)
    }

    /// Adds to an entry's totals, but not to what it has counted lately.
    fn add_old(&mut self, entry: TableEntry, totals: &Totals) -> Option<()> {
        let sums = self.table.sums_of(entry)?;
        sums.counters.add(&totals.counters);
        sums.executions.add(totals.executions);
        sums.blocking_time.add(totals.blocking_time);
        sums.root_blocking_time.add(totals.root_blocking_time);
        sums.row_waits.add(totals.row_waits);
        sums.row_wait_time.add(totals.row_wait_time);
        let marks = &mut self.bodies[entry.position as usize].marks;
        *marks = marks.map(|mark| mark.combine(Counts::of(totals), u64::wrapping_add));
        Some(())
    }

    fn clear(&mut self, position: usize, now: clock::Timestamp) {
        let (head, sums) =
            (&self.table.heads.items()[position], &self.table.sums.items()[position]);
        sums.counters.clear();
        for count in [
            &sums.executions,
            &sums.blocking_time,
            &sums.root_blocking_time,
            &sums.row_waits,
            &sums.row_wait_time,
        ] {
            count.set(0);
        }
        sums.since.store(now, Relaxed);
        head.peak_relations.store(0, Relaxed);
        head.next_generation();
        let body = &mut self.bodies[position];
        (body.usage, body.uses_at_sweep, body.marks) = (0, 0, Default::default());
    }

    fn sweep(&mut self) {
        let heads = self.table.heads.items();
        let totals = self.table.totals();
        let mut worths = self.age(&totals);
        let victims = eviction::victims(&mut worths);
        for position in victims.iter().map(|&(_, position)| position as usize) {
            let heir = self.bodies[position].description.depends_on(heads[position].key());
            heads[position].evict();
            // So the sum over a table and its parts never falls.
            if let Some(heir) = heir.and_then(|key| self.table.find(key)) {
                self.add_old(heir, &totals[position]);
            }
        }
        self.header.used.fetch_sub(victims.len() as u32, Relaxed);
        self.header.next_free.store(0, Relaxed);
        let now = clock::now();
        self.header.swept_at.store(now, Relaxed);
        if victims.iter().any(|(worth, _)| !matches!(worth, Worth::Obsolete(_))) {
            self.header.crowded_at.store(now, Relaxed);
        }
        status::peek().inspect(|status| status.evicted.add(victims.len() as u64));
        self.table.directory().rebuild();
    }

    /// Ages each entry of a full table, and returns its worth and position.
    fn age(&mut self, totals: &[Totals]) -> Vec<(Worth, u32)> {
        let mut worths = Vec::new();
        if !memory::try_reserve(&mut worths, totals.len()) {
            return worths;
        }
        for ((totals, body), position) in totals.iter().zip(self.bodies.iter_mut()).zip(0..) {
            let uses = totals.counters.acquired() + totals.executions;
            body.usage = eviction::aged_usage(body.usage, uses.saturating_sub(body.uses_at_sweep));
            body.uses_at_sweep = uses;
            worths.push((Worth::new(totals, body.usage), position));
        }
        for (position, head) in self.table.heads.items().iter().enumerate().take(worths.len()) {
            let needed = self.bodies[position].description.depends_on(head.key());
            let worth = worths[position].0;
            let needed = needed.and_then(|key| self.table.find(key));
            if let Some(other) = needed.and_then(|entry| worths.get_mut(entry.position as usize)) {
                other.0 = other.0.max(worth);
            }
        }
        worths
    }
}
