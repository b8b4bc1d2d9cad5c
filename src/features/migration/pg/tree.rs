//! What a statement's parse tree tells.

use std::ptr::null_mut;

use pglockext_core::Oid;
use pglockext_core::tag::LockMode;
use pglockext_migration::verdict::TableWork;
use pgrx::pg_sys::{
    self, AlterTableType as Action, Node, NodeTag, RangeVar, ReindexObjectType as Reindexed,
};

use super::relations;
use crate::pg::process::global;
use crate::pg::stages::{Parsed, owned_relation, pointers};
use crate::pg::text;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TransactionControl {
    Begin,
    Commit { chain: bool },
    Rollback { chain: bool },
    Savepoint(String),
    Release(String),
    RollbackTo(String),
    TwoPhase,
}

pub fn control(statement: &Parsed) -> Option<TransactionControl> {
    use pg_sys::TransactionStmtKind::*;
    // SAFETY: the tag is checked, and the name is null or terminated.
    unsafe {
        let node: &pg_sys::TransactionStmt = cast(statement.node(), NodeTag::T_TransactionStmt)?;
        let (name, chain) =
            (text::from_c_string(node.savepoint_name).unwrap_or_default(), node.chain);
        Some(match node.kind {
            TRANS_STMT_BEGIN | TRANS_STMT_START => TransactionControl::Begin,
            TRANS_STMT_COMMIT => TransactionControl::Commit { chain },
            TRANS_STMT_ROLLBACK => TransactionControl::Rollback { chain },
            TRANS_STMT_SAVEPOINT => TransactionControl::Savepoint(name),
            TRANS_STMT_RELEASE => TransactionControl::Release(name),
            TRANS_STMT_ROLLBACK_TO => TransactionControl::RollbackTo(name),
            _ => TransactionControl::TwoPhase,
        })
    }
}

/// Whether it can run further statements, of which a part may not have been reached.
pub fn runs_code(statement: &Parsed) -> bool {
    // SAFETY: the node is live.
    let tag = unsafe { (*statement.node()).type_ };
    matches!(tag, NodeTag::T_DoStmt | NodeTag::T_CallStmt | NodeTag::T_SelectStmt)
}

/// The table that an `ALTER TABLE` names, if it exists.
pub fn altered(statement: &Parsed) -> Option<Oid> {
    // SAFETY: the node is a live statement.
    unsafe { altered_table(statement.node()) }
}

/// A statement that cannot be tried as it is written.
#[derive(Clone, Debug, Default)]
pub struct Declared {
    pub locks: Vec<(Oid, LockMode, TableWork)>,
    pub needs_own_transaction: bool,
    /// The tree is now that of its form without `CONCURRENTLY`, which later statements may need.
    pub has_twin: bool,
    /// What the server would say of it, and not of the twin.
    pub error: Option<&'static str>,
}

impl Declared {
    fn maintain(&mut self, relids: Vec<Oid>, mode: LockMode, work: TableWork, is_vacuum: bool) {
        self.has_twin = false;
        for relid in relids {
            if !relations::may_maintain(relations::indexed_table(relid).unwrap_or(relid), is_vacuum)
            {
                self.error = Some("permission denied to maintain the table (SQLSTATE 42501)");
            }
            self.locks.push((relid, mode, work));
        }
    }
}

pub fn declared(statement: &Parsed) -> Option<Declared> {
    const WEAK: LockMode = LockMode::ShareUpdateExclusive;
    let node = statement.node();
    let mut it = Declared { needs_own_transaction: true, has_twin: true, ..Declared::default() };
    let is_partitioned = |relid| b"pI".contains(&relations::kind(relid));
    // SAFETY: the node is cast only to the type that its tag names, and is ours to change.
    unsafe {
        if let Some(index) = cast::<pg_sys::IndexStmt>(node, NodeTag::T_IndexStmt) {
            std::mem::take(&mut index.concurrent).then_some(())?;
            let table = owned_relation(index.relation, 0, false);
            it.locks.push((table, WEAK, TableWork::IndexBuild));
            it.error = is_partitioned(table)
                .then_some("cannot create an index on a partitioned table concurrently");
        } else if let Some(drop) = cast::<pg_sys::DropStmt>(node, NodeTag::T_DropStmt) {
            std::mem::take(&mut drop.concurrent).then_some(())?;
            let names = pointers::<pg_sys::List>(drop.objects);
            let name = pg_sys::makeRangeVarFromNameList(*names.first()?);
            let index = owned_relation(name, 0, drop.missing_ok);
            it.locks.push((index, WEAK, TableWork::None));
            let cascades = drop.behavior == pg_sys::DropBehavior::DROP_CASCADE;
            it.error = (names.len() > 1 || cascades || is_partitioned(index)).then_some(
                "DROP INDEX CONCURRENTLY takes one index that is not partitioned, and no CASCADE",
            );
        } else if let Some(reindex) = cast::<pg_sys::ReindexStmt>(node, NodeTag::T_ReindexStmt) {
            let is_concurrent = is_set(reindex.params, "concurrently");
            let relids = match reindex.kind {
                Reindexed::REINDEX_OBJECT_SYSTEM => return None,
                Reindexed::REINDEX_OBJECT_DATABASE => relations::tables(None),
                Reindexed::REINDEX_OBJECT_SCHEMA => {
                    relations::tables(Some(pg_sys::get_namespace_oid(reindex.name, false)))
                }
                _ => vec![
                    Some(find(reindex.relation, false))
                        .filter(|&it| is_concurrent || is_partitioned(it))?,
                ],
            };
            let mode = if is_concurrent { WEAK } else { LockMode::AccessExclusive };
            it.maintain(relids, mode, TableWork::IndexBuild, false);
        } else if let Some(vacuum) = cast::<pg_sys::VacuumStmt>(node, NodeTag::T_VacuumStmt) {
            let (mode, work) = match (vacuum.is_vacuumcmd, is_set(vacuum.options, "full")) {
                (true, true) => (LockMode::AccessExclusive, TableWork::Rewrite),
                (true, false) => (WEAK, TableWork::Scan),
                (false, _) => (WEAK, TableWork::None),
            };
            let named = pointers::<pg_sys::VacuumRelation>(vacuum.rels).into_iter();
            let mut tables: Vec<_> = named.map(|it| find((*it).relation, false)).collect();
            if tables.is_empty() {
                tables = relations::tables(None);
                tables.retain(|&table| relations::may_maintain(table, true));
            }
            it.maintain(tables, mode, work, true);
            it.needs_own_transaction = vacuum.is_vacuumcmd;
        } else {
            let action =
                actions(node).pop().filter(|it| it.subtype == Action::AT_DetachPartition)?;
            let detach = &mut *action.def.cast::<pg_sys::PartitionCmd>();
            std::mem::take(&mut detach.concurrent).then_some(())?;
            let alter = &*node.cast::<pg_sys::AlterTableStmt>();
            let parent = owned_relation(alter.relation, 0, alter.missing_ok);
            it.locks.push((parent, WEAK, TableWork::None));
            it.locks.push((
                find(detach.name, parent == 0),
                LockMode::AccessExclusive,
                TableWork::None,
            ));
            it.error = relations::has_default_partition(parent)
                .then_some("cannot detach a partition concurrently while there is a default one");
        }
    }
    it.locks.retain(|&(relid, ..)| relid != 0);
    Some(it)
}

/// # Safety
/// `node` is a node that lives for `'a`, and `tag` is that of `T`.
unsafe fn cast<'a, T>(node: *mut Node, tag: NodeTag) -> Option<&'a mut T> {
    // SAFETY: the caller's promise.
    unsafe { ((*node).type_ == tag).then(|| &mut *node.cast()) }
}

/// Takes no lock. 0 if it may be missing, and is.
///
/// # Safety
/// `name` is a valid node.
pub unsafe fn find(name: *const RangeVar, missing_ok: bool) -> Oid {
    let flags = if missing_ok { pg_sys::RVROption::RVR_MISSING_OK } else { 0 };
    // SAFETY: the caller's promise.
    unsafe { pg_sys::RangeVarGetRelidExtended(name, 0, flags, None, null_mut()) }.to_u32()
}

/// # Safety
/// `options` is a list of `DefElem`.
unsafe fn is_set(options: *const pg_sys::List, name: &str) -> bool {
    // SAFETY: the caller's promise.
    unsafe {
        let mut options = pointers::<pg_sys::DefElem>(options).into_iter();
        let option =
            options.rfind(|&it| text::from_c_string((*it).defname).as_deref() == Some(name));
        option.is_some_and(|option| pg_sys::defGetBoolean(option))
    }
}

/// Those of an `ALTER TABLE`; none for another statement.
///
/// # Safety
/// `node` is a statement that lives for `'a`, as for the functions below.
pub unsafe fn actions<'a>(node: *mut Node) -> Vec<&'a pg_sys::AlterTableCmd> {
    // SAFETY: the caller's promise.
    unsafe {
        let alter = cast::<pg_sys::AlterTableStmt>(node, NodeTag::T_AlterTableStmt);
        let actions = pointers::<pg_sys::AlterTableCmd>(alter.map_or(null_mut(), |it| it.cmds));
        actions.into_iter().map(|action| &*action).collect()
    }
}

/// # Safety
/// As for [`actions`].
unsafe fn altered_table(node: *mut Node) -> Option<Oid> {
    // SAFETY: the caller's promise.
    unsafe {
        let alter = cast::<pg_sys::AlterTableStmt>(node, NodeTag::T_AlterTableStmt)?;
        Some(find(alter.relation, true)).filter(|&relid| relid != 0)
    }
}

/// Why the statement must not be tried. The server itself refuses what cannot be in a transaction.
///
/// # Safety
/// As for [`actions`].
pub unsafe fn outlasts_rollback(node: *mut Node) -> Option<&'static str> {
    use NodeTag::*;
    // SAFETY: the caller's promise.
    Some(match unsafe { (*node).type_ } {
        T_CopyStmt => "COPY would reach a file, a program or the client",
        T_AlterSubscriptionStmt
        | T_CreateSubscriptionStmt
        | T_DropSubscriptionStmt
        | T_ImportForeignSchemaStmt => "it would reach another server",
        T_ClosePortalStmt | T_DeallocateStmt | T_DiscardStmt | T_FetchStmt | T_LoadStmt
        | T_PrepareStmt => "it changes the session in a way that no rollback undoes",
        T_AlterSystemStmt
        | T_CheckPointStmt
        | T_CreatedbStmt
        | T_CreateTableSpaceStmt
        | T_DropdbStmt
        | T_DropTableSpaceStmt => "no rollback undoes it",
        _ => return None,
    })
}

/// What changes nothing for later statements, and would fail or do harm here.
///
/// # Safety
/// As for [`actions`].
pub unsafe fn is_left_out(node: *mut Node) -> bool {
    // SAFETY: the caller's promise; the name is null or terminated.
    unsafe {
        if let Some(vacuum) = cast::<pg_sys::VacuumStmt>(node, NodeTag::T_VacuumStmt) {
            return !vacuum.is_vacuumcmd;
        }
        cast::<pg_sys::VariableSetStmt>(node, NodeTag::T_VariableSetStmt).is_some_and(|set| {
            let name = text::from_c_string(set.name).unwrap_or_default().to_ascii_lowercase();
            let own = ["seed", "pglockext.blocking_timeout"];
            name.starts_with("transaction") || own.contains(&name.as_str())
        })
    }
}

/// Whether it adds one `serial` column, and has no expression of the script's.
///
/// # Safety
/// As for [`actions`].
pub unsafe fn adds_only_serial(node: *mut Node) -> bool {
    const TYPES: [&str; 6] =
        ["smallserial", "serial2", "serial", "serial4", "bigserial", "serial8"];
    // SAFETY: the caller's promise; this action has a column's definition, whose type has a name.
    unsafe {
        let [action] = actions(node)[..] else { return false };
        if action.subtype != Action::AT_AddColumn {
            return false;
        }
        let column = &*action.def.cast::<pg_sys::ColumnDef>();
        let Some(names) = column.typeName.as_ref().map(|it| it.names).filter(|it| !it.is_null())
        else {
            return false;
        };
        let name = text::from_c_string(pg_sys::NameListToString(names)).unwrap_or_default();
        let constraints = pointers::<pg_sys::Constraint>(column.constraints);
        TYPES.contains(&name.as_str()) && constraints.iter().all(|&it| (*it).raw_expr.is_null())
    }
}

/// Whether it copies files to another tablespace.
///
/// # Safety
/// As for [`actions`].
pub unsafe fn moves_storage(node: *mut Node) -> bool {
    // SAFETY: the caller's promise; only an `ALTER TABLE` has actions.
    unsafe {
        let moves = |action: &&pg_sys::AlterTableCmd| {
            let relid = altered_table(node).unwrap_or(0);
            let from = Some(pg_sys::get_rel_tablespace(relid.into())).filter(|it| it.to_u32() != 0);
            b"rim".contains(&relations::kind(relid))
                && from.unwrap_or(global!(MyDatabaseTableSpace))
                    != pg_sys::get_tablespace_oid(action.name, true)
        };
        (*node).type_ == NodeTag::T_AlterTableMoveAllStmt
            || actions(node).iter().filter(|it| it.subtype == Action::AT_SetTableSpace).any(moves)
    }
}
