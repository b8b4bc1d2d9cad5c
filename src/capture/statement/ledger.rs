//! Counts that no statement has claimed yet, and their way into the shared table.

use std::cell::Cell;
use std::hint::cold_path;

use pglockext_core::Oid;
use pglockext_core::counters::{Counters, Path};
use pglockext_core::saved::StatementKey;

use super::{cache_is_full, defer_work, is_tracked};
use crate::capture::attach::Backend;
use crate::capture::{locals, tally};
use crate::pg::protocol::MayRaise;
use crate::pg::statement::{self as server, TextPart};
use crate::pg::text;
use crate::store::statements::{self, TABLE};
use crate::store::table::{EXECUTIONS, EntryKey, Increments, TableEntry};
use crate::store::{published, settings};

/// Counts are kept apart by how deep in the error context they were made; see `nested`.
pub const DEPTHS: usize = 4;
/// How much of a statement is read for its example, which leaves out constants and long select lists.
const MAX_READ: usize = 16 * 1024;

/// A statement's entry in the shared table.
#[derive(Clone, Copy)]
pub struct Account {
    pub key: StatementKey,
    /// `None` if the statement is not tracked, or its entry is still to be found.
    entry: Option<TableEntry>,
    is_tracked: bool,
}

impl Account {
    pub const NONE: Self = Self {
        key: StatementKey { userid: 0, dbid: 0, queryid: 0, toplevel: true },
        entry: None,
        is_tracked: false,
    };

    /// Whether [`open`] would change nothing for this top-level statement.
    #[inline(always)]
    pub fn is_open_for(&self, userid: Oid, queryid: i64) -> bool {
        self.key.queryid == queryid
            && self.key.userid == userid
            && self.entry.is_some_and(|entry| entry.is_current() && entry.is_described())
            && is_tracked(true)
    }
}

locals! {
    static COUNTS: [Increments; DEPTHS] = Increments::ZERO;
    static CONFLICTS: [Counters; DEPTHS] = Counters::ZERO;
    /// Whether anything but `COUNTS[0]` may be in use.
    static HAS_MORE: bool = false;
    /// An entry whose longest wait so far was in this execution.
    static WAITED_LONGEST: Option<EntryKey> = None;
}

#[inline(always)]
fn raise(depth: u8, column: usize) {
    let counts = &COUNTS[usize::from(depth) % DEPTHS];
    counts.set(counts.get().plus(Increments::one(column)));
    if depth != 0 {
        HAS_MORE.set(true);
    }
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
    HAS_MORE.set(true);
}

/// Makes `account` that of a statement, which is entered in the table with its text if it is new.
#[inline(always)]
pub fn open(frame: MayRaise, account: &Cell<Account>, key: StatementKey, text: TextPart<'_>) {
    let is_tracked = is_tracked(key.toplevel);
    let is_complete = |entry: &TableEntry| entry.is_described() || !settings::keeps_examples();
    let entry = if is_tracked { statements::find(key).filter(is_complete) } else { None };
    account.set(Account { key, entry, is_tracked });
    if is_tracked && entry.is_none() {
        enter(frame, account, text);
    }
}

#[cold]
#[inline(never)]
fn enter(frame: MayRaise, cell: &Cell<Account>, text: TextPart<'_>) {
    let (account, text) = (cell.get(), settings::keeps_examples().then(|| text.start(MAX_READ)));
    cell.set(Account { entry: frame.guarded(|| statements::enter(account.key, text)), ..account });
}

/// The account of a top-level statement whose text is no longer at hand.
pub fn reopen(key: StatementKey) -> Account {
    Account { key, entry: None, is_tracked: is_tracked(true) }
}

#[inline(always)]
pub fn is_empty() -> bool {
    COUNTS[0].get().is_zero() && !HAS_MORE.get()
}

/// Moves what was counted at `depth` and deeper to a statement.
#[inline(always)]
pub fn claim(frame: MayRaise, backend: Backend, account: &Cell<Account>, depth: usize) {
    if depth != 0 || HAS_MORE.get() || !(COUNTS[0].get().is_zero() || try_claim(backend, account)) {
        cold_path();
        claim_slowly(frame, backend, account, depth);
    }
}

/// [`transfer`] of `COUNTS[0]`, if the entry has its place in the cache. False if it did nothing.
#[inline(always)]
fn try_claim(backend: Backend, account: &Cell<Account>) -> bool {
    let Some(entry) = account.get().entry.filter(TableEntry::is_current) else { return false };
    let Some(cell) = backend.slot.statements.cells().cell_for(entry) else { return false };
    if tally::relation_locks() > entry.peak() {
        cold_path();
        raise_peak(entry, COUNTS[0].get());
    }
    let fits = cell.try_add(COUNTS[0].get());
    if fits {
        COUNTS[0].set(Increments::ZERO);
    }
    fits
}

#[inline(always)]
fn raise_peak(entry: TableEntry, counts: Increments) {
    if counts.has_grants() {
        entry.raise_peak(tally::relation_locks());
    }
}

#[inline(never)]
fn claim_slowly(frame: MayRaise, backend: Backend, account: &Cell<Account>, depth: usize) {
    let is_empty = |depth: usize| COUNTS[depth].get().is_zero() && CONFLICTS[depth].get().is_zero();
    if !(depth..depths_in_use()).all(is_empty) {
        let entry = account.get().entry.filter(TableEntry::is_current);
        transfer_all(backend, entry.or_else(|| find_again(frame, backend, account)), depth);
    }
}

fn depths_in_use() -> usize {
    if HAS_MORE.get() { DEPTHS } else { 1 }
}

/// As [`claim`], for a lock callback: if the entry is gone, the counts stay.
#[inline(never)]
pub fn claim_if_entered(backend: Backend, account: &Cell<Account>) {
    if let Some(entry) = account.get().entry.filter(TableEntry::is_current) {
        transfer_all(backend, Some(entry), 0);
    }
}

pub fn discard(backend: Backend) {
    transfer_all(backend, None, 0);
}

/// The entry was evicted or reset while the statement ran, or was never found.
fn find_again(frame: MayRaise, backend: Backend, cell: &Cell<Account>) -> Option<TableEntry> {
    let account = cell.get();
    if !account.is_tracked {
        return None;
    }
    let key = account.key;
    let entry = statements::find(key).or_else(|| {
        frame.guarded(|| {
            let own = own_statement(backend, key);
            let text = own.and_then(|own| own.text);
            statements::enter(key, text.as_deref().map(text::encode).as_deref())
        })
    });
    backend.slot.dropped.add_own(entry.is_none().into());
    cell.set(Account { entry, ..account });
    entry
}

#[inline(always)]
fn transfer(backend: Backend, entry: TableEntry, counts: Increments) {
    raise_peak(entry, counts);
    if !TABLE.add(backend.slot, entry, counts) {
        cache_is_full();
    }
}

fn transfer_all(backend: Backend, entry: Option<TableEntry>, depth: usize) {
    for (counts, conflicts) in COUNTS.iter().zip(CONFLICTS.iter()).take(depths_in_use()).skip(depth)
    {
        if let (counts, Some(entry)) = (counts.take(), entry)
            && !counts.is_zero()
        {
            transfer(backend, entry, counts);
        }
        if !conflicts.get().is_zero() {
            let conflicts = conflicts.take();
            let Some(entry) = entry else { continue };
            if conflicts.max_wait > TABLE.max_wait(entry) {
                WAITED_LONGEST.set(Some(entry.head.key()));
                defer_work();
            }
            TABLE.add_shared(entry, &conflicts);
        }
    }
    HAS_MORE.set(HAS_MORE.get() && depth != 0);
}

/// Statements that differ in their schema can share an entry. Its example should be one that waited.
pub fn keep_example(backend: Backend) {
    let Some(key) = WAITED_LONGEST.take().map(statements::statement_key) else { return };
    let own = own_statement(backend, key).filter(|own| !own.is_message || key.queryid == 0);
    // A text that fills its record may have lost its table, which the first example still has.
    let is_whole = |text: &String| text.len() < statements::MAX_TEXT - 4;
    if let Some(text) = own.and_then(|own| own.text).filter(is_whole) {
        statements::replace_example(key, &text::encode(&text));
    }
}

pub fn forgo_example() {
    WAITED_LONGEST.set(None);
}

/// `None` if its text may include other statements, which the entry's role may not be allowed to see.
fn own_statement(backend: Backend, key: StatementKey) -> Option<published::PublishedStatement> {
    let own = published::current_statement(backend.number()).filter(|own| own.key == key)?;
    let is_whole_message = own.is_message && own.login_role != key.userid;
    (!is_whole_message && !server::is_parallel_worker()).then_some(own)
}
