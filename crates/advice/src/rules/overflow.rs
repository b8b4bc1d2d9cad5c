//! What the rules about full fast-path groups share: which tables overflow, and what size would hold them.

use std::collections::HashSet;

use pglockext_core::tag::FIRST_USER_OID;
use pglockext_core::{fastpath::SLOTS_PER_GROUP, fit};

use crate::evidence::{Evidence, RelationEvidence, Server, StatementEvidence, TableDesign};
use crate::family::Family;
use crate::words::{citing, number, percent};
use crate::{Finding, Severity};

/// One relation must have missed this often. A migration or a dump misses on many relations, but once.
const RECURRING_MISSES: u64 = 20;
const MISSES_PER_HUNDRED: u64 = 1;
pub(super) const COSTLY_MISSES: u64 = 10_000;

/// A table whose locks keep missing the fast path for want of slots, or are missing it now.
pub(super) struct Overflow<'a> {
    pub family: &'a Family<'a>,
    pub misses: u64,
    /// The relations that the statements which miss lock together.
    pub locked: Vec<&'a RelationEvidence>,
    pub statement: Option<&'a StatementEvidence>,
    pub catalog: Option<&'a TableDesign>,
    /// The `max_locks_per_transaction` that would end it, if this version has one.
    pub needed_size: Option<u32>,
}

pub(super) fn all<'a>(
    evidence: &'a Evidence,
    families: &'a [Family],
) -> impl Iterator<Item = Overflow<'a>> {
    let overflowing: HashSet<_> =
        evidence.overflowing.iter().map(|relation| relation.key()).collect();
    families.iter().filter(|family| family.table.relid >= FIRST_USER_OID).filter_map(
        move |family| {
            let misses = family.sum(|member| member.missed_group_full);
            let most = family.members.iter().map(|member| member.missed_group_full).max()?;
            let recurs = most >= RECURRING_MISSES
                && misses * 100 >= family.sum(|it| it.eligible) * MISSES_PER_HUNDRED;
            let is_missing = |it: &&RelationEvidence| {
                it.missed_group_full > 0 && overflowing.contains(&it.subject.key())
            };
            if !recurs && !family.members.iter().any(is_missing) {
                return None;
            }
            let catalog = match &evidence.tables {
                // A table that is not in the catalog has been dropped.
                Some(tables) if family.table.dbid == evidence.server.dbid => {
                    Some(tables.iter().find(|table| table.relid == family.table.relid)?)
                }
                _ => None,
            };
            let takes_part = |member: &&RelationEvidence| {
                member.eligible >= most.div_ceil(2) && !member.is_toast()
            };
            let locked = family.members.iter().copied().filter(takes_part).collect();
            let statement = family.statements(|it| it.missed).max_by_key(|it| it.missed_group_full);
            let needed_size = family.members.iter().filter_map(|member| member.needed_size).max();
            let overflow = Overflow { family, misses, locked, statement, catalog, needed_size };
            let is_cured = family.has_shrunk
                && overflow.fitting(&evidence.server) == overflow.locked.len() as u64;
            (!is_cured).then_some(overflow)
        },
    )
}

impl Overflow<'_> {
    /// A finding whose evidence starts with `cause`.
    pub fn finding(&self, name: &'static str, cause: &str) -> Finding {
        let share = percent(self.misses, self.family.sum(|member| member.eligible));
        let statement = citing("Statement", self.statement.and_then(|it| it.query.as_deref()));
        let misses = number(self.misses);
        Finding {
            severity: Severity::warning_if(self.misses >= COSTLY_MISSES),
            evidence: format!(
                "{cause} {misses} of its locks ({share}) found no free fast-path slot.{statement}"
            ),
            queryid: self.statement.and_then(|statement| statement.queryid),
            last_seen: self.family.last_seen(|member| member.missed),
            weight: self.misses as f64,
            ..Finding::about(name, &self.family.table)
        }
    }

    pub fn count(&self, is_wanted: fn(&RelationEvidence) -> bool) -> u64 {
        self.locked.iter().filter(|member| is_wanted(member)).count() as u64
    }

    /// How many of the locked relations get a slot on this server, if the backend holds nothing else.
    pub fn fitting(&self, server: &Server) -> u64 {
        let fit = fit::predict(&fit::locking(self.relids()), server.slots() as u32);
        (fit.relations - fit.overflowed) as u64
    }

    fn relids(&self) -> impl Iterator<Item = u32> {
        self.locked.iter().map(|member| member.subject.relid)
    }
}

impl Server {
    pub(super) fn slots(&self) -> u64 {
        u64::from(self.fastpath_groups) * SLOTS_PER_GROUP as u64
    }
}
