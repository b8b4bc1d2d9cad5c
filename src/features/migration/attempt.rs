//! Runs one statement under the guards, and finds its locks and its work.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::ffi::CStr;

use pglockext_core::Oid;
use pglockext_core::tag::{FIRST_USER_OID, LockMode, LockType};
use pglockext_migration::verdict::TableWork;

use super::pg::tree::{self, Declared, TransactionControl};
use super::pg::{guards, relations, watchdog};
use super::sightings::{self, StatementSightings, is_new, is_new_and_empty};
use crate::pg::dry_run::{self, Caught};
use crate::pg::{own_locks, process, stages, text};

/// Set anew for each statement, since the script may have changed them.
const SETTINGS: [(&CStr, &str); 9] = [
    (c"pglockext.lock_priority", "low"),
    // The watchdog bounds a wait, and ends any that could be a deadlock. The check for one would
    // cancel autovacuum.
    (c"lock_timeout", "0"),
    (c"deadlock_timeout", "24d"),
    (c"exit_on_error", "off"),
    // The count of sequential scans must show those that a table of any size would get.
    (c"track_counts", "on"),
    (c"enable_seqscan", "off"),
    (c"jit", "off"),
    // A parallel worker would have no guards.
    (c"max_parallel_workers_per_gather", "0"),
    (c"max_parallel_maintenance_workers", "0"),
];

pub type RelationModes = BTreeMap<Oid, LockMode>;

/// What one statement did, up to its end or its error.
#[derive(Default)]
pub struct Attempt {
    pub control: Option<TransactionControl>,
    pub declared: Option<Declared>,
    pub runs_code: bool,
    pub altered: Option<Oid>,
    /// The text was not one statement to the server.
    pub is_misread: bool,
    pub locks: RelationModes,
    pub work: BTreeMap<Oid, TableWork>,
    pub seen: StatementSightings,
    pub error: Option<Caught>,
}

/// The counts as the previous statement left them.
pub struct Baseline {
    /// Each table's sequential scans.
    scans: HashMap<Oid, u64>,
    locks: HashMap<(Oid, LockMode), i64>,
}

impl Baseline {
    pub fn read() -> Self {
        let tables = relations::tables(None).into_iter();
        let in_time = tables.take_while(|_| watchdog::interruption().is_none());
        let scans = in_time.map(|relid| (relid, relations::scans(relid))).collect();
        Self { scans, locks: lock_counts() }
    }

    fn is_scanned_since(&mut self, relid: Oid) -> bool {
        let now = relations::scans(relid);
        if is_new(relid) && b"rm".contains(&relations::kind(relid)) {
            self.scans.entry(relid).or_default();
        }
        // An index is not in the map, and its count is that of lookups.
        match self.scans.get_mut(&relid) {
            Some(count) => std::mem::replace(count, now) < now,
            None => false,
        }
    }
}

/// How many times each relation lock is held. That rises also when one is asked for again.
fn lock_counts() -> HashMap<(Oid, LockMode), i64> {
    let mut counts = HashMap::new();
    own_locks::for_each(|lock| {
        if lock.tag.is(LockType::Relation) && [0, process::database()].contains(&lock.tag.field1) {
            counts.insert((lock.tag.field2, lock.mode), lock.count);
        }
    });
    counts
}

pub fn add_mode(modes: &mut RelationModes, relid: Oid, mode: LockMode) {
    modes.entry(relid).and_modify(|held| *held = mode.max(*held)).or_insert(mode);
}

/// Its changes stay, unless it fails or is refused.
pub fn of(sql: &str, in_block: bool, baseline: &mut Baseline) -> Attempt {
    let source = text::to_c_string(sql);
    let attempt = RefCell::new(Attempt::default());
    let work = || {
        SETTINGS.iter().for_each(|(name, value)| dry_run::set_local(name, value));
        watchdog::allow_cancel();
        guards::begin_statement();
        run(&source, in_block, &attempt);
    };
    let keep = || {
        watchdog::forbid_cancel();
        let mut attempt = attempt.borrow_mut();
        attempt.seen = guards::end_statement();
        let before = std::mem::replace(&mut baseline.locks, lock_counts());
        for (key @ &(relid, mode), &count) in &baseline.locks {
            if count > before.get(key).copied().unwrap_or(0) {
                add_mode(&mut attempt.locks, relid, mode);
            }
        }
        attempt.seen.refusal.is_none()
    };
    let error = dry_run::subtransaction(work, keep).err();
    let mut attempt = Attempt { error, ..attempt.into_inner() };
    if !attempt.is_kept() {
        baseline.locks = lock_counts();
    }
    attempt.find_work(baseline);
    attempt
}

fn run(source: &CStr, in_block: bool, attempt: &RefCell<Attempt>) {
    let [statement] = stages::parse(source)[..] else {
        attempt.borrow_mut().is_misread = true;
        return;
    };
    let (control, mut declared) = (tree::control(&statement), tree::declared(&statement));
    if let Some(declared) = declared.as_mut().filter(|it| in_block && it.needs_own_transaction) {
        declared.error = Some("it cannot run inside a transaction block");
    }
    let is_tried =
        control.is_none() && declared.as_ref().is_none_or(|it| it.has_twin && it.error.is_none());
    let (runs_code, altered) = (tree::runs_code(&statement), tree::altered(&statement));
    attempt.replace(Attempt { control, declared, runs_code, altered, ..Attempt::default() });
    if is_tried {
        let analyzed = statement.analyze();
        // The plan of a query that can change nothing says all, and in the same time at any size.
        if analyzed.is_utility || analyzed.calls_volatile_function() {
            analyzed.plan().run();
        } else {
            analyzed.plan().start_only();
        }
    }
}

impl Attempt {
    pub fn is_kept(&self) -> bool {
        self.error.is_none() && self.seen.refusal.is_none()
    }

    fn find_work(&mut self, baseline: &mut Baseline) {
        let seen = &self.seen;
        for (&relid, &mode) in self.locks.iter().filter(|(relid, _)| **relid >= FIRST_USER_OID) {
            let (is_indexed, is_scanned) =
                (seen.names.indexes.contains_key(&relid), baseline.is_scanned_since(relid));
            // A concurrent refresh makes a new heap too, but only to compare it with the old.
            let is_copied = seen.moves_storage || seen.rewritten.contains(&relid);
            let work = if is_copied && mode == LockMode::AccessExclusive {
                TableWork::Rewrite
            } else if is_scanned && !seen.truncated.contains(&relid) {
                if is_indexed || seen.reindexes { TableWork::IndexBuild } else { TableWork::Scan }
            } else if seen.searched.contains(&relid) {
                TableWork::Scan
            } else {
                continue;
            };
            self.work.insert(relid, work);
        }
        if let Some(declared) = &self.declared {
            // The twin's locks are not the statement's.
            self.locks.clear();
            self.work.clear();
            for &(relid, mode, work) in &declared.locks {
                add_mode(&mut self.locks, relid, mode);
                self.work.insert(relid, work);
            }
        }
        self.work.retain(|&relid, work| *work != TableWork::None && !is_new_and_empty(relid));
        if !self.work.is_empty() && self.seen.skipped_query {
            sightings::with(|seen| seen.filled.extend(self.locks.keys()));
        }
        // Each query locks catalogs, and only a strong lock on one is news.
        self.locks.retain(|&relid, mode| {
            !is_new(relid) && (relid >= FIRST_USER_OID || *mode >= LockMode::Share)
        });
    }
}
