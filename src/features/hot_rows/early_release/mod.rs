//! Early lock release. docs/internals/early-release.md says why no acknowledged commit is lost.
//!
//! A *releaser* lets the server commit it asynchronously, and waits once its locks are gone. A
//! *dependant* may have relied on a releaser, and has no write that would put it behind that one in
//! the log. It waits at the same place, for as much as the releaser does.

mod pg;

use pglockext_core::tag::{FIRST_USER_OID, LockMode, LockTag, LockType};

use super::settings;
use crate::capture::reliance;
use crate::pg::catalog::Catalogs;
use crate::pg::lifecycle::{self, CommitObserver};
use crate::pg::local::locals;
use crate::pg::own_locks;
use crate::pg::protocol::MayRaise;
use crate::pg::transaction_events::{self, TransactionObserver};
use crate::store::undurable::{self, Durability};
use pg::SynchronousCommit;

locals! {
    static IS_WATCHING: bool = false;
    /// The setting, while this commit runs under another value.
    static SUSPENDED: Option<SynchronousCommit> = None;
    /// The level at which this commit is counted as undurable.
    static COUNTED: Option<Durability> = None;
    /// What this commit must wait for before it returns.
    static OWED: Option<Durability> = None;
}

pub fn init() {
    reliance::beside_undurable_commit(|frame, is_prepare| {
        // The server does not call a callback for the event during which it was registered.
        if !IS_WATCHING.get() {
            watch_commits();
            if is_prepare { Commits::preparing(frame) } else { Commits::committing(frame) }
        }
    });
}

pub fn watch_commits() {
    if !IS_WATCHING.get() {
        lifecycle::watch_commits::<Commits>();
        transaction_events::register::<Commits>();
        IS_WATCHING.set(true);
    }
}

struct Commits;

impl TransactionObserver for Commits {
    fn committing(frame: MayRaise) {
        let (theirs, own) = (undurable::highest(), SynchronousCommit::current());
        if (theirs.is_none() && !settings::releases_early()) || !pg::answers_for_commit() {
            return;
        }
        let covered = own.durability().filter(|_| pg::has_logged_changes());
        if theirs > covered && frame.guarded(is_dependant) {
            frame.guarded(pg::take_place_in_log);
            OWED.set(theirs);
        }
        if let Some(level) = covered
            && settings::releases_early()
            && !own.waits_for_replay()
            && changed_catalog() == Some(false)
        {
            undurable::add(level);
            COUNTED.set(covered);
            OWED.set(OWED.get().max(covered));
            SUSPENDED.set(Some(own));
            SynchronousCommit::OFF.apply();
        }
    }

    fn committed(_: MayRaise) {
        SUSPENDED.take().inspect(|own| own.apply());
    }

    /// The server waits for the record of a PREPARE, so a dependant only has to ask for enough.
    fn preparing(frame: MayRaise) {
        let (theirs, own) = (undurable::highest(), SynchronousCommit::current());
        if let Some(level) = theirs
            && theirs > own.durability()
            && pg::answers_for_commit()
            && frame.guarded(is_dependant)
        {
            SUSPENDED.set(Some(own));
            SynchronousCommit::of(level).apply();
        }
    }

    fn prepared(frame: MayRaise) {
        Self::committed(frame);
    }

    fn aborted(frame: MayRaise) {
        Self::committed(frame);
        OWED.set(None);
        COUNTED.take().inspect(|&level| undurable::remove(level));
    }
}

impl CommitObserver for Commits {
    fn unlocked(frame: MayRaise) {
        if let Some(level) = OWED.take() {
            pg::await_commit(frame, level);
            COUNTED.take().inspect(|&level| undurable::remove(level));
        }
    }
}

/// For a transaction whose own commit waits for less than a releaser's. If it has logged a write, it
/// is behind the releaser, and is as durable as it asked to be.
fn is_dependant() -> bool {
    let may_have_relied = pg::ran_writing_statement() || asked_for_advisory_lock();
    may_have_relied && !(pg::has_logged_changes() && has_written())
}

fn asked_for_advisory_lock() -> bool {
    reliance::asked_for_advisory_lock().unwrap_or_else(|| {
        own_locks::all().is_some_and(|all| all.iter().any(|it| it.tag.is(LockType::Advisory)))
    })
}

/// A row lock is logged too, and is no write.
fn has_written() -> bool {
    let locks = own_locks::all().into_iter().flatten();
    let tables =
        locks.filter(|it| it.tag.is(LockType::Relation) && it.mode == LockMode::RowExclusive);
    let mut catalogs = reliance::catalogs_opened_to_write().into_iter().flatten();
    tables.map(|lock| lock.tag.field2).any(pg::has_written_rows)
        || catalogs.any(|relid| {
            let tag = LockTag::relation(pg::database_of(relid), relid);
            Catalogs::try_hold(tag, LockMode::AccessShare)
                .is_some_and(|_held| pg::has_written_rows(relid))
        })
}

/// Such a commit stays as in stock. It invalidates caches and removes files, the server may insist on
/// its flush, and a `CREATE ... IF NOT EXISTS` relies on it without a trace.
fn changed_catalog() -> Option<bool> {
    let mut has_changed = reliance::catalogs_opened_to_write()?.next().is_some();
    own_locks::for_each(|lock| {
        has_changed |= lock.tag.is(LockType::Relation)
            && lock.tag.field2 < FIRST_USER_OID
            && lock.mode >= LockMode::RowExclusive;
    })?;
    Some(has_changed)
}
