//! A table with its partitions, indexes and TOAST tables, and the statements that name it.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::rc::Rc;

use crate::evidence::{Evidence, Relation, RelationKey, Statement, Subject};
use crate::query::{Query, bare_name};

pub(crate) struct Family<'e> {
    pub table: Subject,
    pub members: Vec<&'e Relation>,
    /// A match by name, so one that comes through a view or a function is not among them.
    /// Tables of one name, in a schema for each tenant, share the list.
    pub statements: Rc<[&'e Statement]>,
}

pub(crate) fn group(evidence: &Evidence) -> Vec<Family<'_>> {
    let mut by_root: BTreeMap<RelationKey, Family> = BTreeMap::new();
    for relation in &evidence.relations {
        let new = || {
            let (relid, relation_name) = (relation.root_relid, relation.root_relation_name.clone());
            let table = Subject { relid, relation_name, ..relation.subject.clone() };
            Family { table, members: Vec::new(), statements: Rc::default() }
        };
        by_root
            .entry((relation.subject.dbid, relation.root_relid))
            .or_insert_with(new)
            .members
            .push(relation);
    }
    let mut families: Vec<Family> = by_root.into_values().collect();
    attach_statements(&mut families, &evidence.statements);
    families
}

fn attach_statements<'e>(families: &mut [Family<'e>], statements: &'e [Statement]) {
    let mut by_word: HashMap<(u32, String), Vec<&Statement>> = HashMap::new();
    for statement in statements {
        let query = Query::new(statement.query.as_deref());
        for word in query.words().filter(|_| query.is_planned()).collect::<HashSet<_>>() {
            by_word.entry((statement.database.dbid, word.to_owned())).or_default().push(statement);
        }
    }
    let by_word: HashMap<_, Rc<[_]>> =
        by_word.into_iter().map(|(word, all)| (word, all.into())).collect();
    for family in families {
        let name = family.table.relation_name.as_deref().and_then(bare_name);
        if let Some(naming) = name.and_then(|name| by_word.get(&(family.table.dbid, name))) {
            family.statements = Rc::clone(naming);
        }
    }
}

impl<'e> Family<'e> {
    pub fn sum(&self, counter: impl Fn(&Relation) -> u64) -> u64 {
        self.members.iter().map(|member| counter(member)).sum()
    }

    pub fn root(&self) -> Option<&'e Relation> {
        self.members.iter().copied().find(|member| member.subject.relid == self.table.relid)
    }

    /// Its statement with the most of something, if any has some.
    pub fn top_statement(&self, counter: impl Fn(&Statement) -> u64) -> Option<&'e Statement> {
        self.statements.iter().copied().filter(|it| counter(it) > 0).max_by_key(|it| counter(it))
    }
}

impl Relation {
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
