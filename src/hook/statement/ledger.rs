//! Counts that no statement has claimed yet, and their way into the shared table.

use std::cell::Cell;

use pglockext_core::counters::{Counters, Path};
use pglockext_core::saved::StatementKey;

use super::{cache_is_full, is_tracked};
use crate::hook::attach::Backend;
use crate::hook::{held, locals, tally};
use crate::pg::lifecycle;
use crate::pg::statement::Source;
use crate::settings;
use crate::shmem::statements::{self, MAX_TEXT, TABLE};
use crate::shmem::table::{EXECUTIONS, Handle};

/// Counts are kept apart by how deep in the error context they were made; see `nested`.
pub const DEPTHS: usize = 4;
/// For each depth, a column for each path, one for executions, and one that marks a conflict.
const COLUMNS: usize = 8;
const CONFLICT: usize = 6;

/// A statement's entry in the shared table.
#[derive(Clone, Copy)]
pub struct Account {
    pub key: StatementKey,
    /// `None` if the statement is not tracked, or its entry is still to be found.
    entry: Option<Handle>,
    is_tracked: bool,
}

impl Account {
    pub const NONE: Self = Self {
        key: StatementKey { userid: 0, dbid: 0, queryid: 0, toplevel: true },
        entry: None,
        is_tracked: false,
    };
}

locals! {
    static COUNTS: [u32; DEPTHS * COLUMNS] = 0;
    static CONFLICTS: [Counters; DEPTHS] = Counters::ZERO;
    /// One bit for each item of `COUNTS` that is in use.
    static IN_USE: u32 = 0;
}

const _: () = assert!(DEPTHS * COLUMNS == u32::BITS as usize);

#[inline(always)]
fn raise(depth: u8, column: usize) {
    let place = (usize::from(depth) * COLUMNS + column) % COUNTS.len();
    COUNTS[place].set(COUNTS[place].get().saturating_add(1));
    IN_USE.set(IN_USE.get() | 1 << place);
}

#[inline(always)]
pub fn count_grant(depth: u8, path: Path) {
    raise(depth, path as usize);
}

#[inline(always)]
pub fn count_execution() {
    raise(0, EXECUTIONS);
}

pub fn count_conflict(depth: u8, counters: &Counters) {
    let cell = &CONFLICTS[usize::from(depth) % DEPTHS];
    let mut sum = cell.get();
    sum.add(counters);
    cell.set(sum);
    raise(depth, CONFLICT);
}

/// The account of a statement, which is entered in the table with its text if it is new.
#[inline(always)]
pub fn open(key: StatementKey, source: &Source<'_>) -> Account {
    if !is_tracked(key.toplevel) {
        return Account { key, ..Account::NONE };
    }
    let is_complete = |entry: &Handle| entry.is_described() || !settings::tracks_query_text();
    let entry = statements::find(key).filter(is_complete).or_else(|| enter(key, source));
    Account { key, entry, is_tracked: true }
}

#[cold]
#[inline(never)]
fn enter(key: StatementKey, source: &Source<'_>) -> Option<Handle> {
    let text = settings::tracks_query_text().then(|| source.text(MAX_TEXT).trim_ascii());
    lifecycle::guarded(|| statements::enter(key, text, source.is_utility))
}

/// The account of a top-level statement whose text is no longer at hand.
pub fn reopen(key: StatementKey) -> Account {
    Account { key, entry: None, is_tracked: is_tracked(true) }
}

/// Moves what was counted at `depth` and deeper to a statement.
#[inline(always)]
pub fn claim(backend: Backend, account: &Cell<Account>, depth: usize) {
    let places = IN_USE.get() & u32::MAX << (depth % DEPTHS * COLUMNS);
    if places != 0 {
        claim_places(backend, account, places);
    }
}

#[inline(never)]
fn claim_places(backend: Backend, account: &Cell<Account>, places: u32) {
    let entry =
        account.get().entry.filter(Handle::is_current).or_else(|| find_again(backend, account));
    transfer(backend, entry, places);
}

/// As [`claim`], for a lock callback: if the entry is gone, the counts stay.
pub fn claim_if_entered(backend: Backend, account: &Cell<Account>) {
    if let Some(entry) = account.get().entry.filter(Handle::is_current) {
        transfer(backend, Some(entry), IN_USE.get());
    }
}

#[inline]
pub fn discard() {
    for place in bits(IN_USE.take()) {
        COUNTS[place % COUNTS.len()].set(0);
        CONFLICTS[place / COLUMNS % DEPTHS].take();
    }
}

/// The entry was evicted or reset while the statement ran.
#[inline(never)]
fn find_again(backend: Backend, cell: &Cell<Account>) -> Option<Handle> {
    let account = cell.get();
    if !account.is_tracked {
        return None;
    }
    let key = account.key;
    let entry = statements::find(key).or_else(|| {
        lifecycle::guarded(|| {
            held::with_current_text(backend.holdings, |text, may_hold_credential| {
                let text = Some(text.trim_ascii()).filter(|text| key.toplevel && !text.is_empty());
                statements::enter(key, text, may_hold_credential)
            })
        })
    });
    backend.slot.dropped.add_own(entry.is_none().into());
    cell.set(Account { entry, ..account });
    entry
}

#[inline(always)]
fn transfer(backend: Backend, entry: Option<Handle>, places: u32) {
    IN_USE.set(IN_USE.get() & !places);
    for place in bits(places) {
        let (count, column) = (COUNTS[place % COUNTS.len()].take(), place % COLUMNS);
        if column == CONFLICT {
            transfer_conflicts(entry, place / COLUMNS);
        } else if entry.is_some_and(|entry| !TABLE.add(backend.slot, entry, column, count)) {
            cache_is_full();
        }
    }
    if places != 1 << EXECUTIONS {
        entry.inspect(|entry| entry.raise_peak(tally::relation_locks()));
    }
}

#[cold]
#[inline(never)]
fn transfer_conflicts(entry: Option<Handle>, depth: usize) {
    let conflicts = CONFLICTS[depth % DEPTHS].take();
    entry.inspect(|&entry| TABLE.add_shared(entry, &conflicts));
}

/// The positions of the bits that are set.
#[inline(always)]
fn bits(mut mask: u32) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let position = std::num::NonZeroU32::new(mask)?.trailing_zeros() as usize;
        mask &= mask - 1;
        Some(position)
    })
}
