//! The locks of a trial, each once, in the order in which they were first taken.

use std::collections::HashMap;

use pglockext_core::TransactionId;
use pglockext_core::counters::Path;
use pglockext_core::fit::FitStep;
use pglockext_core::tag::{FIRST_USER_OID, LockMode, LockTag, LockType};

use super::held;
use crate::lookup::describe::Described;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Parse,
    Plan,
    Execute,
}

impl Phase {
    pub fn name(self) -> &'static str {
        match self {
            Self::Parse => "parse",
            Self::Plan => "plan",
            Self::Execute => "execute",
        }
    }
}

/// A phase of one of the statements, which are numbered from 1.
#[derive(Clone, Copy, Debug)]
pub struct LockPlace {
    pub statement_no: usize,
    pub phase: Phase,
}

pub struct Taken {
    pub place: LockPlace,
    pub tag: LockTag,
    /// `None` for a predicate lock.
    pub mode: Option<LockMode>,
    pub path: Path,
    /// Whether it would last until the commit.
    pub is_kept: bool,
    /// How it read before the rollback, which takes away the names of new objects.
    pub described: Option<Described>,
    /// Its grant's position in `Ledger::steps`, if it is eligible for the fast path.
    step: Option<usize>,
}

/// What is struck out leaves a `None`, so that positions stay valid.
#[derive(Default)]
pub struct Ledger {
    locks: Vec<Option<Taken>>,
    steps: Vec<Option<FitStep>>,
    positions: HashMap<(LockTag, Option<LockMode>), usize>,
    /// How many of `locks` have been handed out by [`Self::fresh`].
    seen: usize,
}

impl Ledger {
    pub fn keeps(&mut self, tag: LockTag, mode: LockMode) -> bool {
        self.get(tag, Some(mode)).is_some_and(|taken| taken.is_kept)
    }

    pub fn grant(&mut self, place: LockPlace, tag: LockTag, mode: LockMode, path: Path) {
        let step = held::group(&tag, mode).map(|_| self.steps.len());
        self.steps.extend(step.map(|_| Some(FitStep::Lock(tag.field2, mode))));
        let mode = Some(mode);
        match self.get(tag, mode) {
            // The grant that lasts is the one that pg_locks would show.
            Some(taken) => (taken.path, taken.is_kept) = (path, true),
            None => {
                self.add(Taken { place, tag, mode, path, is_kept: true, described: None, step })
            }
        }
    }

    pub fn grant_predicate(&mut self, place: LockPlace, tag: LockTag) {
        if self.get(tag, None).is_none() {
            let path = Path::Ineligible;
            let (mode, described, step) = (None, None, None);
            self.add(Taken { place, tag, mode, path, is_kept: true, described, step });
        }
    }

    /// Brief locks on catalogs depend on what happens to be cached, so they are struck out.
    pub fn release(&mut self, tag: LockTag, mode: LockMode) {
        if tag.relation_key().is_some_and(|(_, relid)| relid < FIRST_USER_OID) {
            return self.strike(tag, mode);
        }
        let Some(taken) = self.get(tag, Some(mode)) else { return };
        taken.is_kept = false;
        let step = taken.step.map(|_| Some(FitStep::Unlock(tag.field2, mode)));
        self.steps.extend(step);
    }

    /// Makes up for releases that went unrecorded.
    pub fn release_unless(&mut self, is_held: impl Fn(LockTag, LockMode) -> bool) {
        let kept = self.locks.iter().flatten().filter(|taken| taken.is_kept);
        let kept = kept.filter_map(|taken| Some((taken.tag, taken.mode?)));
        let gone: Vec<_> = kept.filter(|&(tag, mode)| !is_held(tag, mode)).collect();
        gone.into_iter().for_each(|(tag, mode)| self.release(tag, mode));
    }

    /// A subtransaction's ID comes after those of its parents, which are no part of the statement.
    pub fn strike_parents_of(&mut self, xid: TransactionId) {
        let own = (LockTag::transaction(xid), Some(LockMode::Exclusive));
        let earlier = self.positions.get(&own).map_or(&[][..], |&own| &self.locks[..own]);
        let is_parent = |it: &&Taken| it.tag.is(LockType::Transaction) && it.mode == own.1;
        let parents: Vec<_> = earlier.iter().flatten().filter(is_parent).map(|it| it.tag).collect();
        parents.into_iter().for_each(|tag| self.strike(tag, LockMode::Exclusive));
    }

    /// The locks that were added since the last call.
    pub fn fresh(&mut self) -> impl Iterator<Item = &mut Taken> {
        let start = std::mem::replace(&mut self.seen, self.locks.len());
        self.locks[start..].iter_mut().flatten()
    }

    pub fn into_locks(self) -> impl Iterator<Item = Taken> {
        self.locks.into_iter().flatten()
    }

    pub fn into_steps(self) -> Vec<FitStep> {
        self.steps.into_iter().flatten().collect()
    }

    fn get(&mut self, tag: LockTag, mode: Option<LockMode>) -> Option<&mut Taken> {
        self.locks[*self.positions.get(&(tag, mode))?].as_mut()
    }

    fn add(&mut self, taken: Taken) {
        self.positions.insert((taken.tag, taken.mode), self.locks.len());
        self.locks.push(Some(taken));
    }

    fn strike(&mut self, tag: LockTag, mode: LockMode) {
        let position = self.positions.remove(&(tag, Some(mode)));
        if let Some(step) = position.and_then(|position| self.locks[position].take()?.step) {
            self.steps[step] = None;
        }
    }
}
