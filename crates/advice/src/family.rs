//! A table with its partitions, indexes and TOAST tables.

use std::collections::BTreeMap;

use crate::evidence::{
    Evidence, LastTrouble, RelationEvidence, RelationKey, StatementEvidence, Subject,
};

pub(crate) struct Family<'e> {
    pub table: Subject,
    pub members: Vec<&'e RelationEvidence>,
    /// Whether it had further members in the window.
    pub has_shrunk: bool,
    statements: &'e [StatementEvidence],
}

/// Those of dropped tables are left out.
pub(crate) fn group(evidence: &Evidence) -> Vec<Family<'_>> {
    let mut by_root: BTreeMap<RelationKey, Family> = BTreeMap::new();
    for relation in &evidence.relations {
        let family =
            by_root.entry((relation.subject.dbid, relation.root_relid)).or_insert_with(|| {
                let (relid, relation_name) =
                    (relation.root_relid, relation.root_relation_name.clone());
                let table = Subject { relid, relation_name, ..relation.subject.clone() };
                Family {
                    table,
                    members: Vec::new(),
                    has_shrunk: false,
                    statements: &evidence.statements,
                }
            });
        family.has_shrunk |= relation.is_dropped;
        family.members.extend((!relation.is_dropped).then_some(relation));
    }
    by_root.into_values().filter(|family| !family.members.is_empty()).collect()
}

impl<'e> Family<'e> {
    pub fn sum(&self, counter: impl Fn(&RelationEvidence) -> u64) -> u64 {
        self.members.iter().map(|member| counter(member)).sum()
    }

    pub fn root(&self) -> Option<&'e RelationEvidence> {
        self.members.iter().copied().find(|member| member.subject.relid == self.table.relid)
    }

    pub fn has(&self, key: RelationKey) -> bool {
        self.members.iter().any(|member| member.subject.key() == key)
    }

    /// The statements that the hook saw in some trouble on it.
    pub fn statements(
        &self,
        trouble: fn(&RelationEvidence) -> LastTrouble,
    ) -> impl Iterator<Item = &'e StatementEvidence> {
        let all = self.statements;
        self.members.iter().filter_map(move |member| all.get(trouble(member).statement?))
    }

    pub fn last_seen(&self, trouble: fn(&RelationEvidence) -> LastTrouble) -> Option<i64> {
        self.members.iter().filter_map(|member| trouble(member).at).max()
    }
}

impl RelationEvidence {
    pub(crate) fn is_toast(&self) -> bool {
        self.relkind == Some('t')
            || self.subject.relation_name.as_ref().is_some_and(|name| name.starts_with("pg_toast."))
    }

    pub(crate) fn is_index(&self) -> bool {
        self.relkind == Some('i')
    }

    pub(crate) fn is_partition(&self) -> bool {
        matches!(self.relkind, Some('r' | 'f')) && self.subject.relid != self.root_relid
    }
}
