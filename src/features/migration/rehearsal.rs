//! Takes a script through its statements, inside one subtransaction that is rolled back.
//!
//! The script's own `COMMIT` only ends the list of locks that it counts as holding. For its
//! `ROLLBACK`, everything is rolled back and what it keeps is run again.

use std::collections::BTreeMap;

use pglockext_core::tag::LockMode;
use pglockext_core::{Oid, Timestamp};
use pglockext_migration::safer::ChosenNames;
use pglockext_migration::split::ScriptPiece;
use pglockext_migration::verdict::TableWork;

use super::attempt::{self, Attempt, Baseline, RelationModes, add_mode};
use super::pg::guards::Guards;
use super::pg::tree::TransactionControl;
use super::pg::watchdog::{self, Interruption, Watchdog};
use crate::pg::dry_run::{self, Caught};
use crate::pg::{clock, text};
use crate::sql::error::Result;
use crate::store::blocking::Exempt;

const LOCK_TABLE_FILLING: &str = "the check had used half of the room in the lock table, so check \
    the script in parts or with a higher max_locks_per_transaction";

/// Each reason is a clause.
#[derive(Clone, Default)]
pub enum StepEnd {
    #[default]
    Completed,
    /// It was stopped, but after its locks and its work were known.
    Begun,
    /// It was stopped, and might have done more than was seen.
    Unchecked(String),
    Failed(String),
}

/// What is known of one statement.
#[derive(Default)]
pub struct RehearsedStep {
    pub end: StepEnd,
    pub locks: RelationModes,
    /// What its transaction held before: all on the relations in `locks`, and where it does work
    /// or waits, whatever else stops traffic.
    pub held: RelationModes,
    pub work: BTreeMap<Oid, TableWork>,
    /// The relation that it was stopped from locking.
    pub awaited: Option<Oid>,
    /// The table that an `ALTER TABLE` names.
    pub altered: Option<Oid>,
    pub names: ChosenNames,
    /// It was refused or interrupted, and did not fail.
    pub was_cut_short: bool,
    pub skipped_query: bool,
    pub locks_rows: bool,
    pub needs_own_transaction: bool,
}

struct Savepoint {
    /// `None` for the start of the transaction.
    name: Option<String>,
    /// How many statements had been kept.
    kept: usize,
    held: RelationModes,
}

struct Rehearsal<'a> {
    pieces: &'a [ScriptPiece<'a>],
    deadline: Timestamp,
    steps: Vec<RehearsedStep>,
    /// The statements whose changes are in force.
    kept: Vec<&'a str>,
    held: RelationModes,
    savepoints: Vec<Savepoint>,
    autocommit: bool,
    in_block: bool,
    has_committed: bool,
    has_skipped_query: bool,
    has_skipped_statement: bool,
}

/// One step for each piece.
pub fn of(
    pieces: &[ScriptPiece],
    autocommit: bool,
    deadline: Timestamp,
) -> Result<Vec<RehearsedStep>> {
    let mut rehearsal = Rehearsal {
        pieces,
        deadline,
        steps: Vec::new(),
        kept: Vec::new(),
        held: RelationModes::new(),
        savepoints: Vec::new(),
        // A `COMMIT` before any `BEGIN` ends a transaction that the script expects to be run in.
        autocommit: autocommit
            || pieces.iter().find_map(ScriptPiece::begins_or_commits) == Some(true),
        in_block: false,
        has_committed: false,
        has_skipped_query: false,
        has_skipped_statement: false,
    };
    rehearsal.end_transaction();
    let (_guards, _exempt, _watchdog) =
        (Guards::install()?, Exempt::begin(), Watchdog::start(deadline));
    while rehearsal.steps.len() < pieces.len() && watchdog::interruption().is_none() {
        dry_run::rolled_back(|| rehearsal.go_on()).unwrap_or_else(|error| error.rethrow());
    }
    let end = StepEnd::Unchecked(String::from(match watchdog::interruption() {
        Some(Interruption::Waiter) => "the check had let go for a waiting session before it",
        Some(Interruption::LockTableFilling) => LOCK_TABLE_FILLING,
        _ => "time_limit ran out before it was reached",
    }));
    let unreached = || RehearsedStep { end: end.clone(), ..RehearsedStep::default() };
    rehearsal.steps.resize_with(pieces.len(), unreached);
    Ok(rehearsal.steps)
}

/// A cancel that is not ours is the caller's, and ends the call.
fn own_error(attempt: &mut Attempt) -> Option<Caught> {
    let mut error = attempt.error.take()?;
    if error.is_cancel() && watchdog::interruption().is_none() {
        error.rethrow()
    } else {
        Some(error)
    }
}

impl Rehearsal<'_> {
    /// Returns at the script's end, at an interruption, and where the script rolls back.
    fn go_on(&mut self) {
        let mut baseline = Baseline::read();
        for sql in self.kept.iter().take_while(|_| watchdog::interruption().is_none()) {
            self.has_skipped_statement |=
                own_error(&mut attempt::of(sql, false, &mut baseline)).is_some();
        }
        let pieces = &self.pieces[self.steps.len()..];
        for piece in pieces.iter().take_while(|_| watchdog::interruption().is_none()) {
            if let Some(reason) = self.untried(piece) {
                self.has_skipped_statement |= piece.may_change_schema();
                let end = StepEnd::Unchecked(reason.into());
                self.steps.push(RehearsedStep { end, ..RehearsedStep::default() });
                continue;
            }
            let (kept, mut attempt) =
                (self.kept.len(), attempt::of(piece.text, self.in_block, &mut baseline));
            if let Some(control) = attempt.control.take() {
                let end = self.follow(control);
                self.steps.push(RehearsedStep { end, ..RehearsedStep::default() });
                if self.kept.len() < kept {
                    return;
                }
            } else {
                if attempt.is_kept() {
                    self.kept.push(piece.text);
                }
                self.note(piece, attempt);
            }
        }
    }

    fn untried(&self, piece: &ScriptPiece) -> Option<&'static str> {
        if piece.is_for_psql {
            return Some("only psql can run a backslash command");
        }
        // Nothing interrupts the server's parser, so it gets a small part of the time that is left.
        let affordable = clock::elapsed(clock::now(), self.deadline) / 5 + 10_000;
        (piece.tokens as u64 > affordable)
            .then_some("it is too long to be parsed within time_limit")
    }

    fn note(&mut self, piece: &ScriptPiece, mut attempt: Attempt) {
        let is_canceled = attempt.error.as_mut().is_some_and(Caught::is_cancel);
        let end = self.end_of(piece, &mut attempt, is_canceled);
        let needs_own_transaction = !matches!(end, StepEnd::Failed(_))
            && attempt.declared.is_some_and(|it| it.needs_own_transaction);
        if needs_own_transaction {
            self.end_transaction();
        }
        let Attempt { locks, work, seen, altered, .. } = attempt;
        let matters = |relid: &Oid, mode: &LockMode| {
            locks.contains_key(relid)
                || (!locks.is_empty() || !work.is_empty()) && *mode >= LockMode::Share
        };
        let held = self.held.iter().filter(|(relid, mode)| matters(relid, mode));
        let held = held.map(|(&relid, &mode)| (relid, mode)).collect();
        locks.iter().for_each(|(&relid, &mode)| add_mode(&mut self.held, relid, mode));
        if needs_own_transaction || (self.autocommit && !self.in_block) {
            self.end_transaction();
        }
        self.has_skipped_query |= seen.skipped_query;
        self.has_skipped_statement |=
            seen.refusal.is_some() || matches!(end, StepEnd::Unchecked(_));
        self.steps.push(RehearsedStep {
            awaited: altered.filter(|_| seen.refusal.is_some()).or(watchdog::awaited()),
            altered,
            names: seen.names,
            was_cut_short: is_canceled || seen.refusal.is_some(),
            skipped_query: seen.skipped_query,
            locks_rows: seen.locks_rows,
            end,
            locks,
            held,
            work,
            needs_own_transaction,
        });
    }

    fn end_of(&self, piece: &ScriptPiece, attempt: &mut Attempt, is_canceled: bool) -> StepEnd {
        let error = own_error(attempt);
        let interruption = watchdog::interruption().filter(|_| is_canceled).map(|it| match it {
            Interruption::TimeLimit => "time_limit ran out while it ran",
            Interruption::TimeLimitInLockWait => "time_limit ran out while it waited for a lock",
            Interruption::Waiter => "another session was waiting behind it, so the check let go",
            Interruption::LockTableFilling => LOCK_TABLE_FILLING,
        });
        if let Some(message) = attempt.declared.as_ref().and_then(|it| it.error) {
            return StepEnd::Failed(message.into());
        }
        if attempt.is_misread {
            return StepEnd::Unchecked(
                "the server does not read this text as one statement".into(),
            );
        }
        if let Some(reason) = attempt.seen.refusal.as_deref().or(interruption) {
            let is_working =
                !attempt.work.is_empty() && !attempt.runs_code && watchdog::awaited().is_none();
            let is_known =
                attempt.declared.is_some() || (is_working && attempt.seen.refusal.is_none());
            return if is_known { StepEnd::Begun } else { StepEnd::Unchecked(reason.into()) };
        }
        let Some(mut error) = error else { return StepEnd::Completed };
        let (code, message) = (error.sqlstate(), error.message());
        let is_about_rows = ["21", "22", "23", "P0"].contains(&&code[..2]);
        let excuse = match code.as_str() {
            "42601" => None,
            "25001" | "2D000" => Some("it needs transactions of its own"),
            "25006" => Some("the check was called where nothing can be written"),
            "55P03" | "40P01" | "40001" => Some("another session was in its way"),
            "55P04" if self.has_committed => {
                Some("it needs an earlier statement to have committed")
            }
            _ if is_about_rows && (self.has_skipped_query || attempt.seen.skipped_query) => {
                Some("it fails here, perhaps only because a query before it was not run")
            }
            _ if self.has_skipped_statement => {
                Some("it fails here, perhaps only because a statement before it was not run")
            }
            _ => None,
        };
        match excuse {
            Some(excuse) => StepEnd::Unchecked(format!("{excuse} ({message})")),
            None => {
                let source = text::to_c_string(piece.text);
                let before = &source.as_bytes()[..error.position_in(&source).unwrap_or(0)];
                let place = match before.iter().filter(|&&byte| byte == b'\n').count() {
                    0 => String::new(),
                    lines => format!(", line {}", piece.line_no + lines),
                };
                StepEnd::Failed(format!("{message} (SQLSTATE {code}{place})"))
            }
        }
    }

    fn end_transaction(&mut self) {
        self.has_committed |= !self.kept.is_empty();
        self.held.clear();
        self.savepoints.clear();
        self.save(None);
    }

    fn save(&mut self, name: Option<String>) {
        self.savepoints.push(Savepoint { name, kept: self.kept.len(), held: self.held.clone() });
    }

    fn roll_back_to(&mut self, position: usize) {
        self.savepoints.truncate(position + 1);
        self.kept.truncate(self.savepoints[position].kept);
        self.held = self.savepoints[position].held.clone();
    }

    fn follow(&mut self, control: TransactionControl) -> StepEnd {
        match &control {
            TransactionControl::Begin => self.in_block = true,
            TransactionControl::Commit { chain } | TransactionControl::Rollback { chain } => {
                if matches!(control, TransactionControl::Rollback { .. }) {
                    self.roll_back_to(0);
                }
                self.end_transaction();
                (self.in_block, self.autocommit) = (*chain, true);
            }
            TransactionControl::Savepoint(name) => self.save(Some(name.clone())),
            TransactionControl::Release(name) | TransactionControl::RollbackTo(name) => {
                match self.savepoints.iter().rposition(|it| it.name.as_ref() == Some(name)) {
                    None => return StepEnd::Failed(format!("savepoint \"{name}\" does not exist")),
                    Some(at) if matches!(control, TransactionControl::Release(_)) => {
                        self.savepoints.truncate(at)
                    }
                    Some(at) => self.roll_back_to(at),
                }
            }
            TransactionControl::TwoPhase => {
                return StepEnd::Unchecked("no rollback undoes a two-phase commit".into());
            }
        }
        StepEnd::Completed
    }
}
