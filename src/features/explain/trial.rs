//! Takes a statement's real locks, notes them, and rolls back.

use std::collections::HashSet;
use std::ffi::CStr;

use pglockext_core::script_text;
use pglockext_core::tag::{LockMode, LockTag, LockType};

use super::held::{self, Slots};
use super::holders;
use super::ledger::{Ledger, LockPlace, Phase};
use crate::capture::trace::{LockEvent, Trace};
use crate::lookup::describe::Described;
use crate::lookup::names::Names;
use crate::pg::own_locks::{self, OwnLock};
use crate::pg::stages::{self, Parsed, StatementKind};
use crate::pg::{dry_run, lock_status, text};
use crate::sql::error::{Code, Error, Result};

pub struct TrialOptions {
    pub run: bool,
    pub lock_timeout_ms: i32,
    /// What to do about a statement that cannot be planned.
    pub unplannable_hint: &'static str,
    pub timeout_hint: &'static str,
}

/// Without a trace, only locks that outlast their phase are found, and not in order.
pub fn of(statement: &str, options: &TrialOptions, trace: Option<Trace>) -> Result<Ledger> {
    let statement = script_text::read(statement, script_text::MAX_BYTES).map_err(|long| {
        Error::new(Code::ERRCODE_PROGRAM_LIMIT_EXCEEDED, long.to_string(), long.hint())
    })?;
    let source = text::to_c_string(&statement);
    let mut trial = Trial {
        options,
        trace,
        ledger: Ledger::default(),
        held_before: own_locks::all().ok_or_else(unknown_layout)?,
        read_before: own_predicates().collect(),
        place: LockPlace { statement_no: 1, phase: Phase::Parse },
        refused: None,
        current: None,
    };
    let outcome = dry_run::rolled_back(|| trial.take_locks(&source));
    let mut error = match outcome {
        Ok(result) => {
            trial.release_session_locks();
            return match result {
                Ok(()) => Ok(trial.ledger),
                Err(error) => Err(match trial.place_in(&source, None) {
                    Some(place) => {
                        Error { message: format!("{place}: {}", error.message), ..error }
                    }
                    None => error,
                }),
            };
        }
        Err(error) => error,
    };
    trial.note_events();
    trial.release_session_locks();
    if let Some(place) = trial.place_in(&source, error.position_in(&source)) {
        error.add_context(&format!("{place} of the script"));
    }
    error.point_into(&source);
    if error.is(Code::ERRCODE_LOCK_NOT_AVAILABLE) {
        let detail = trial.refused.map(|(tag, mode)| holders::detail(&tag, mode));
        error.annotate(detail.as_deref(), options.timeout_hint);
    } else if error.is(Code::ERRCODE_ACTIVE_SQL_TRANSACTION) {
        error.annotate(
            None,
            "It could not be rolled back from here. Leave it out, or use check_migration().",
        );
    }
    error.rethrow()
}

struct Trial<'a> {
    options: &'a TrialOptions,
    trace: Option<Trace>,
    ledger: Ledger,
    held_before: Vec<OwnLock>,
    read_before: HashSet<LockTag>,
    place: LockPlace,
    /// The latest request that ended without its lock.
    refused: Option<(LockTag, LockMode)>,
    /// The number of the statement in hand, and the byte at which it starts.
    current: Option<(usize, usize)>,
}

impl Trial<'_> {
    /// Where an error is, which may point at a byte.
    fn place_in(
        &self,
        source: &CStr,
        position: Option<usize>,
    ) -> Option<script_text::ScriptPosition> {
        let source = source.to_bytes();
        let line = script_text::line_at(source, position.or(self.current.map(|(_, start)| start))?);
        let statement_no = match self.current {
            Some((number, _)) => number,
            None => script_text::statement_at(source, position?),
        };
        Some(script_text::ScriptPosition { statement_no, line })
    }

    fn take_locks(&mut self, source: &CStr) -> Result<()> {
        dry_run::set_lock_timeout(self.options.lock_timeout_ms);
        for (statement_no, statement) in self.checked(stages::parse(source))? {
            self.current = Some((statement_no, statement.start()));
            self.place.statement_no = statement_no;
            self.take_locks_of(statement)?;
        }
        // A deferred trigger may be any statement's.
        if self.current.take().is_some() && self.options.run {
            stages::fire_deferred_triggers();
            self.end_statement();
        }
        if let Some(xid) = dry_run::own_xid() {
            self.ledger.strike_parents_of(xid);
        }
        if self.trace.as_ref().is_some_and(|trace| trace.dropped() != 0) {
            too_many_events().warn();
        }
        Ok(())
    }

    /// Numbers the statements, drops a `BEGIN` and `COMMIT` around them, and refuses what cannot run
    /// inside a subtransaction before anything has run.
    fn checked<'s>(&mut self, statements: Vec<Parsed<'s>>) -> Result<Vec<(usize, Parsed<'s>)>> {
        let (last, mut kept) = (statements.len(), Vec::new());
        for (number, statement) in (1..).zip(statements) {
            let hint = match statement.kind() {
                StatementKind::Ordinary => {
                    kept.push((number, statement));
                    continue;
                }
                StatementKind::Begin if number == 1 => continue,
                StatementKind::Commit if number == last => continue,
                StatementKind::ClientCopy => {
                    "The client is not there to copy with. Use INSERT or SELECT."
                }
                _ => {
                    "Give one transaction at a time, with at most a plain BEGIN and COMMIT around it. \
                     For an isolation level, make the call in a transaction of that level."
                }
            };
            self.current = Some((number, statement.start()));
            let message = format!("{} cannot be tried", statement.command());
            return Err(Error::new(Code::ERRCODE_FEATURE_NOT_SUPPORTED, message, hint));
        }
        Ok(kept)
    }

    fn take_locks_of(&mut self, statement: Parsed<'_>) -> Result<()> {
        if statement.lock_for_concurrent_index() {
            self.end_statement();
            return Ok(());
        }
        let analyzed = statement.analyze();
        let command = &analyzed.command;
        self.end_phase(Phase::Parse);
        if analyzed.is_utility && !self.options.run {
            let message = format!("the locks of {command} cannot be found without running it");
            let code = Code::ERRCODE_FEATURE_NOT_SUPPORTED;
            return Err(Error::new(code, message, self.options.unplannable_hint));
        }
        if analyzed.has_parameters() && self.options.run {
            return Err(Error::new(
                Code::ERRCODE_UNDEFINED_PARAMETER,
                format!("cannot run {command} with parameters"),
                "Put values in their place, or leave out run => true to plan it generically.",
            ));
        }
        let planned = analyzed.plan();
        self.end_phase(Phase::Plan);
        if self.options.run {
            planned.run();
        } else {
            planned.start_only();
        }
        self.end_statement();
        Ok(())
    }

    fn end_statement(&mut self) {
        self.end_phase(Phase::Execute);
        if !self.options.run {
            return;
        }
        // The statement may have changed the setting.
        dry_run::set_lock_timeout(self.options.lock_timeout_ms);
        for target in own_predicates().filter(|target| !self.read_before.contains(target)) {
            self.ledger.grant_predicate(self.place, target);
        }
        let names = Names::for_current_user();
        let fresh: Vec<_> = self.ledger.fresh().collect();
        names.prefetch(fresh.iter().filter_map(|taken| taken.tag.relation_key()));
        for taken in fresh {
            taken.described = Some(describe(&taken.tag, taken.mode, &names));
        }
    }

    fn end_phase(&mut self, phase: Phase) {
        self.place.phase = phase;
        self.note_events();
        let saw_all = self.trace.as_ref().is_some_and(|trace| trace.dropped() == 0);
        if saw_all && self.held_before.is_empty() {
            return;
        }
        let now = own_locks::all().unwrap_or_default();
        if !saw_all {
            self.ledger.release_unless(|tag, mode| held::find(&now, tag, mode).is_some());
        }
        let slots = Slots::new(&now);
        for lock in now.iter().filter(|lock| held::times_taken_since(&self.held_before, lock) > 0) {
            let made_event =
                saw_all && held::find(&self.held_before, lock.tag, lock.mode).is_none();
            if !made_event && !self.ledger.keeps(lock.tag, lock.mode) {
                self.ledger.grant(self.place, lock.tag, lock.mode, slots.path(lock));
            }
        }
    }

    fn note_events(&mut self) {
        for event in self.trace.as_mut().map(Trace::take).unwrap_or_default() {
            match event {
                LockEvent::Granted { tag, mode, path } => {
                    self.ledger.grant(self.place, tag, mode, path)
                }
                LockEvent::Released { tag, mode } => self.ledger.release(tag, mode),
                LockEvent::Failed { tag, mode } => self.refused = Some((tag, mode)),
            }
        }
    }

    /// The rollback leaves session-level advisory locks, and nobody would know to release them.
    fn release_session_locks(&self) {
        let held = own_locks::all().unwrap_or_default();
        for lock in held.iter().filter(|lock| lock.tag.is(LockType::Advisory)) {
            for _ in 0..held::times_taken_since(&self.held_before, lock) {
                own_locks::release_session_lock(&lock.tag, lock.mode);
            }
        }
    }
}

/// `mode` is `None` for a predicate lock.
pub fn describe(tag: &LockTag, mode: Option<LockMode>, names: &Names) -> Described {
    match mode {
        Some(mode) => Described::new(tag, mode, None, names),
        None => Described::predicate(tag, names),
    }
}

fn own_predicates() -> impl Iterator<Item = LockTag> {
    let all = if stages::is_serializable() { lock_status::predicates() } else { Vec::new() };
    let own = all.into_iter().filter(|lock| lock.vxid == lock_status::my_vxid());
    let mut targets: Vec<LockTag> = own.map(|lock| lock.target).collect();
    targets.sort_unstable();
    targets.into_iter()
}

fn unknown_layout() -> Error {
    Error::new(
        Code::ERRCODE_FEATURE_NOT_SUPPORTED,
        "this server's table of local locks does not have the expected layout",
        "Use a version of PostgreSQL that pglockext supports.",
    )
}

fn too_many_events() -> Error {
    Error::new(
        Code::ERRCODE_PROGRAM_LIMIT_EXCEEDED,
        "a statement made too many lock requests for all to be recorded",
        "The locks that last until the commit are all listed, but brief ones may be missing.",
    )
}
