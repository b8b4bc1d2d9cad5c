//! Counts a settled request: by lock type and mode, on its relation, and for its statement.

use pglockext_core::counters::{Failure, LockTotals, Outcome, Path, Tally};
use pglockext_core::tag::{AwaitedRow, FIRST_USER_OID, LockMode, LockTag, LockType};
use pglockext_lockfree::lock_counts::LockCell;

use super::attach::Backend;
use super::detours::{self, Detour};
use super::history::{self, FinishedWait};
use super::trace::{self, LockEvent};
use super::{held, locals, naming, relations, skipped_rows, statement, witness, written};
use crate::pg::clock::{self, Timestamp};
use crate::pg::locallock::LocalLock;
use crate::pg::protocol::InLockCallback;
use crate::store::frozen_xids;

locals! {
    static RELATION_LOCKS: u32 = 0;
    /// What resets have taken out of this backend's slot.
    static BEFORE_RESET: Option<LockTotals> = None;
    static RECENT_MAX_WAIT: u64 = 0;
}

/// How many relation locks the backend holds.
#[inline]
pub fn relation_locks() -> u32 {
    RELATION_LOCKS.get()
}

pub fn own_totals(backend: Backend) -> LockTotals {
    let mut totals = lifetime_totals(backend);
    totals.counters.max_wait = RECENT_MAX_WAIT.take();
    totals
}

fn lifetime_totals(backend: Backend) -> LockTotals {
    let mut totals = BEFORE_RESET.get().unwrap_or_default();
    totals.add(&backend.slot.locks.sum());
    totals
}

/// Clears this backend's counts if they have been reset.
#[inline(always)]
fn catch_up(backend: Backend) {
    #[cold]
    #[inline(never)]
    fn restart(backend: Backend) {
        BEFORE_RESET.set(Some(lifetime_totals(backend)));
        backend.slot.locks.restart();
    }
    if !backend.slot.locks.is_current() {
        restart(backend);
    }
}

#[inline(always)]
fn cell(backend: Backend, lock_type: u8, mode: u8) -> Option<&'static LockCell> {
    catch_up(backend);
    backend.slot.locks.cell(lock_type, mode)
}

/// [`count_grant`] for an eligible lock.
#[inline(always)]
pub fn granted_eligible(backend: Backend, entry: LocalLock, path: Path) {
    #[inline(never)]
    fn without_shortcut(backend: Backend, entry: LocalLock, path: Path) {
        held::insert(backend, entry, None);
        relations::count_and_remember(backend, entry.relid(), path);
    }
    RELATION_LOCKS.set(RELATION_LOCKS.get().wrapping_add(1));
    if let Some(cell) = backend.slot.locks.cell(LockType::Relation as u8, entry.raw_mode()) {
        cell.counters.grants[path as usize].add_own(1);
    }
    statement::count_grant(0, path);
    if relations::try_count(entry.relid(), path) {
        held::insert(backend, entry, None);
    } else {
        without_shortcut(backend, entry, path);
    }
}

/// `since` is the time of the grant, for an ineligible lock.
pub fn granted(
    backend: Backend,
    entry: LocalLock,
    context_depth: u8,
    path: Path,
    since: Timestamp,
) {
    if detours::are_off() || is_counted(entry, Some(path)) {
        catch_up(backend);
        count_grant(backend, entry, context_depth, path, since);
    } else if entry.is(LockType::Relation) {
        RELATION_LOCKS.set(RELATION_LOCKS.get().wrapping_add(1));
    }
}

/// [`granted`], when there is no detour and the slot has not been reset.
#[inline(always)]
pub fn count_grant(
    backend: Backend,
    entry: LocalLock,
    context_depth: u8,
    path: Path,
    since: Timestamp,
) {
    if let Some(cell) = backend.slot.locks.cell(entry.tag().kind, entry.raw_mode()) {
        cell.counters.grants[path as usize].add_own(1);
    }
    statement::count_grant(context_depth, path);
    held::insert(backend, entry, (path == Path::Ineligible).then_some(since));
    if entry.is(LockType::Relation) {
        granted_relation(backend, entry, path);
    } else if entry.is(LockType::Tuple) {
        skipped_rows::holds_tuple_lock(Some(entry.tag()));
    } else if entry.is(LockType::Transaction) && entry.raw_mode() == LockMode::Exclusive as u8 {
        super::footprints::got_xid(backend, entry.tag().field1);
    }
}

#[inline(never)]
fn granted_relation(backend: Backend, entry: LocalLock, path: Path) {
    RELATION_LOCKS.set(RELATION_LOCKS.get().wrapping_add(1));
    let (tag, mode) = (entry.tag(), entry.mode());
    relations::count_grant(backend, tag.field1, tag.field2, path);
    if mode >= LockMode::ShareUpdateExclusive {
        witness::ddl_got_through(tag.field1, tag.field2, mode);
    }
}

/// False for our own locks. Any other is traced, as a grant by `path` or else as a release.
#[cold]
#[inline(never)]
fn is_counted(entry: LocalLock, path: Option<Path>) -> bool {
    if Detour::Probe.is_on() {
        return false;
    }
    let (tag, mode) = (entry.tag(), entry.mode());
    trace::record(match path {
        Some(path) => LockEvent::Granted { tag, mode, path },
        None => LockEvent::Released { tag, mode },
    });
    true
}

/// [`released`] for an eligible lock, when there is no detour and it is no catalog's early release.
#[inline(always)]
pub fn released_eligible(_: InLockCallback, backend: Backend, entry: LocalLock) {
    RELATION_LOCKS.set(RELATION_LOCKS.get().wrapping_sub(1));
    held::remove(backend, entry);
}

#[inline(always)]
pub fn released(_: InLockCallback, backend: Backend, entry: LocalLock, is_eligible: bool) {
    if entry.is(LockType::Relation) {
        RELATION_LOCKS.set(RELATION_LOCKS.get().wrapping_sub(1));
    }
    if !detours::are_off() && !is_counted(entry, None) {
        return;
    }
    if entry.is(LockType::Tuple) {
        skipped_rows::holds_tuple_lock(None);
    } else if entry.is(LockType::Relation) && entry.relid() < FIRST_USER_OID && entry.holds() == 0 {
        // A release before the transaction's end zeroes the count first.
        released_catalog(backend, entry);
    }
    if let Some(since) = held::remove(backend, entry).filter(|_| !is_eligible) {
        let cell = cell(backend, entry.tag().kind, entry.raw_mode());
        cell.inspect(|cell| cell.held_for(clock::elapsed(since, clock::now())));
    }
}

#[inline(never)]
fn released_catalog(backend: Backend, entry: LocalLock) {
    match entry.mode() {
        LockMode::RowExclusive => written::note(backend, entry.tag()),
        _ => naming::catalog_was_read(entry.relid()),
    }
}

pub fn waited(backend: Backend, wait: &FinishedWait, context_depth: u8) {
    if wait.tag.is_idle_wait(wait.mode) && wait.outcome != Outcome::Deadlock {
        return;
    }
    let micros = clock::elapsed(wait.started_at, wait.ended_at);
    RECENT_MAX_WAIT.set(RECENT_MAX_WAIT.get().max(micros));
    cell(backend, wait.tag.kind, wait.mode as u8).inspect(|cell| cell.waited_for(micros));
    let tally = Tally { wait: Some(micros), failure: wait.outcome.failure(), path: None };
    conflicted(backend, wait.tag, wait.mode, wait.row, tally, context_depth);
    if wait.outcome != Outcome::Granted {
        trace::record(LockEvent::Failed { tag: wait.tag, mode: wait.mode });
    }
    history::wait_ended(wait);
}

/// The request failed without sleeping.
pub fn refused(
    backend: Backend,
    tag: LockTag,
    mode: LockMode,
    row: Option<AwaitedRow>,
    failure: Failure,
    context_depth: u8,
) {
    conflicted(
        backend,
        tag,
        mode,
        row,
        Tally { failure: Some(failure), ..Tally::NOTHING },
        context_depth,
    );
    trace::record(LockEvent::Failed { tag, mode });
}

fn conflicted(
    backend: Backend,
    tag: LockTag,
    mode: LockMode,
    row: Option<AwaitedRow>,
    tally: Tally,
    context_depth: u8,
) {
    let counters = tally.counters();
    cell(backend, tag.kind, mode as u8).inspect(|cell| cell.counters.add(&counters));
    statement::count_conflict(context_depth, &counters);
    if tag.is(LockType::FrozenId) {
        frozen_xids::note_wait();
    }
    let is_skipped_row = tag.is(LockType::Transaction) && tally.failure == Some(Failure::Nowait);
    let relation = row.map(|row| (row.dbid, row.relid)).or(tag.relation_key());
    let relation = relation.or_else(|| is_skipped_row.then(|| skipped_rows::table(backend))?);
    if tally.failure == Some(Failure::Nowait) {
        super::refusals::note(backend, tag, mode, relation);
    }
    if let Some((dbid, relid)) = relation {
        let is_for_row = row.is_some() || tag.is(LockType::Tuple);
        let is_ddl = tag.is(LockType::Relation) && mode >= LockMode::ShareUpdateExclusive;
        let ddl_mode = is_ddl.then_some(mode);
        relations::count(
            backend,
            relations::RelationEvent { dbid, relid, tally, is_for_row, ddl_mode },
        );
    }
}
