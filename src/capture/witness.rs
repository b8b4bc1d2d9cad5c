//! Tells a relation which statement had trouble on it, and how many slots its transaction needed.
//!
//! A lock callback only notes the relation, since the statement may have no id yet.

use pglockext_core::Oid;
use pglockext_core::counters::Path;
use pglockext_core::fastpath::SLOTS_PER_GROUP;
use pglockext_core::fit;
use pglockext_core::saved::StatementKey;
use pglockext_core::tag::LockMode;

use super::{locals, statement, tally, transaction};
use crate::pg::clock::{self, Timestamp};
use crate::pg::{own_locks, process};
use crate::store::relations::{self, Streak, TABLE, Trouble};
use crate::store::table::TableEntry;

const ROOM: usize = 4096;
/// A transaction is measured this often, and then only when its locks have doubled, and at its commit.
const EAGER_MEASUREMENTS: u32 = 4;

locals! {
    /// What this transaction has to tell about.
    static NOTED: [Option<(TableEntry, Trouble)>; ROOM] = None;
    static COUNT: usize = 0;
    /// How many of them have their statement.
    static NAMED: usize = 0;
    /// How often the transaction has been measured, and how many relation locks it last had.
    static MEASURED: (u32, u32) = (0, 0);
}

#[inline(always)]
pub fn granted(entry: TableEntry, path: Path) {
    if matches!(path, Path::GroupFull | Path::Collision) {
        see(entry, Trouble::Missed, clock::message_start());
    }
}

pub fn waited_for_row(entry: TableEntry) {
    see(entry, Trouble::RowWait, clock::now());
}

pub fn ddl_timed_out(entry: TableEntry, mode: LockMode) {
    see(entry, Trouble::DdlTimeout, clock::now());
    if let Some((witness, streak)) = streak(entry) {
        witness.set_figure(streak.plus_one(mode as u8).0);
    }
}

/// Ends the streak of timeouts, unless this is autovacuum or a weaker lock.
pub fn ddl_got_through(dbid: Oid, relid: Oid, mode: LockMode) {
    let found = TABLE.find(relations::key(dbid, relid)).and_then(streak);
    if let Some((witness, streak)) = found.filter(|_| process::serves_statements())
        && streak.count() > 0
        && mode as u8 >= streak.mode()
    {
        witness.set_figure(0);
    }
}

fn streak(entry: TableEntry) -> Option<(&'static pglockext_lockfree::witness::Witness, Streak)> {
    let witness = relations::witness(entry, Trouble::DdlTimeout)?;
    Some((witness, Streak(witness.testimony(entry)?.figure)))
}

#[inline(always)]
fn see(entry: TableEntry, trouble: Trouble, now: Timestamp) {
    if relations::witness(entry, trouble).is_some_and(|witness| witness.see(entry, now)) {
        note(entry, trouble);
    }
}

#[cold]
#[inline(never)]
fn note(entry: TableEntry, trouble: Trouble) {
    if let Some(place) = NOTED.get(COUNT.get()) {
        place.set(Some((entry, trouble)));
        COUNT.set(COUNT.get() + 1);
        statement::defer_work();
        transaction::end_in_full();
    }
}

fn noted(from: usize) -> impl Iterator<Item = (TableEntry, Trouble)> {
    let noted = NOTED.get(from..COUNT.get()).unwrap_or_default().iter().filter_map(|it| it.get());
    noted.filter(|(entry, _)| entry.is_current())
}

/// Runs after `statement::defer_work`.
pub fn name(statement: StatementKey) {
    let from = NAMED.replace(COUNT.get());
    for witness in noted(from).filter_map(|(entry, trouble)| relations::witness(entry, trouble)) {
        witness.name(statement.userid, statement.queryid);
    }
    let (times, locks) = MEASURED.get();
    if from < COUNT.get() && (times < EAGER_MEASUREMENTS || tally::relation_locks() >= 2 * locks) {
        measure();
    }
}

/// Runs before the commit, when the transaction has all its locks. bench/overhead.py finds it by name.
#[inline(never)]
pub fn measure() {
    let mut missed = noted(0).filter(|&(_, trouble)| trouble == Trouble::Missed).peekable();
    // Older versions have 16 slots whatever the setting. After the commit, nothing may allocate.
    if crate::pg::MAJOR < 18 || !process::in_live_transaction() || missed.peek().is_none() {
        return;
    }
    MEASURED.set((MEASURED.get().0 + 1, tally::relation_locks()));
    let mut locks = Vec::new();
    own_locks::for_each(|lock| {
        if lock.tag.is_fastpath_eligible(lock.mode, process::database()) {
            locks.push((lock.tag.field2, lock.mode));
        }
    });
    let slots = process::fastpath_groups() * SLOTS_PER_GROUP as u32;
    let size = fit::size_for(&locks, slots).unwrap_or(u32::MAX);
    for witness in missed.filter_map(|(entry, trouble)| relations::witness(entry, trouble)) {
        witness.offer_figure(size);
    }
}

pub fn leave_transaction() {
    COUNT.set(0);
    NAMED.set(0);
    MEASURED.set((0, 0));
}
