//! Keeps a check from stalling a standby, which replays each `AccessExclusiveLock` as it is granted.
//!
//! No hook can refuse a lock, so a statement is let through only if it is known to need none.

use pglockext_core::Oid;
use pgrx::pg_sys::{self, AlterTableType as Action, Node, NodeTag, RangeVar};

use super::{relations, tree};
use crate::pg::process::global;

pub const REASON: &str = "it may need an AccessExclusiveLock, which would stall a standby even if \
    rolled back, so check it on a pg_dump --schema-only copy";

/// Whether a physical standby is connected, or has a slot.
pub fn exist() -> bool {
    let (slots, senders) = (global!(ReplicationSlotCtl), global!(WalSndCtl));
    // SAFETY: unless null, these are arrays in shared memory of the sizes that the settings give.
    // Others write them, so each word is read once. A `PGPROC` is never freed.
    unsafe {
        let has_slot = |index| {
            let slot = slots.cast::<pg_sys::ReplicationSlot>().add(index);
            (&raw const (*slot).in_use).read_volatile()
                && (&raw const (*slot).data.database).read_volatile() == pg_sys::InvalidOid
        };
        let has_sender = |index| {
            let sender = (&raw const (*senders).walsnds).cast::<pg_sys::WalSnd>().add(index);
            let proc = pg_sys::BackendPidGetProc((&raw const (*sender).pid).read_volatile());
            !proc.is_null() && (&raw const (*proc).databaseId).read_volatile() == pg_sys::InvalidOid
        };
        (!slots.is_null() && (0..global!(max_replication_slots) as usize).any(has_slot))
            || (!senders.is_null() && (0..global!(max_wal_senders) as usize).any(has_sender))
    }
}

/// Whether the statement itself surely takes no such lock on an old relation. Those that it runs
/// in turn are asked about one by one.
///
/// # Safety
/// `node` is a utility statement.
pub unsafe fn is_spared_by(node: *mut Node, is_new: fn(Oid) -> bool) -> bool {
    use NodeTag::*;
    // SAFETY: the node is cast only to the type that its tag names.
    unsafe {
        let is_new_or_missing = |name: *mut RangeVar| {
            let relid = tree::find(name, true);
            relid == 0 || is_new(relid)
        };
        match (*node).type_ {
            T_AlterDefaultPrivilegesStmt
            | T_AlterEnumStmt
            | T_AlterFunctionStmt
            | T_AlterOpFamilyStmt
            | T_AlterOwnerStmt
            | T_AlterSeqStmt
            | T_CallStmt
            | T_CommentStmt
            | T_CompositeTypeStmt
            | T_ConstraintsSetStmt
            | T_CreateCastStmt
            | T_CreateDomainStmt
            | T_CreateEnumStmt
            | T_CreateExtensionStmt
            | T_CreateFunctionStmt
            | T_CreateOpClassStmt
            | T_CreateOpFamilyStmt
            | T_CreateRangeStmt
            | T_CreateRoleStmt
            | T_CreateSchemaStmt
            | T_CreateSeqStmt
            | T_CreateStatsStmt
            | T_CreateTableAsStmt
            | T_CreateTrigStmt
            | T_DefineStmt
            | T_DoStmt
            | T_ExplainStmt
            | T_GrantRoleStmt
            | T_GrantStmt
            | T_IndexStmt
            | T_NotifyStmt
            | T_VariableSetStmt
            | T_VariableShowStmt => true,
            T_CreateStmt => (*node.cast::<pg_sys::CreateStmt>()).partbound.is_null(),
            T_LockStmt => {
                (*node.cast::<pg_sys::LockStmt>()).mode < pg_sys::AccessExclusiveLock as _
            }
            T_ViewStmt => {
                let view = &*node.cast::<pg_sys::ViewStmt>();
                !view.replace || is_new_or_missing(view.view)
            }
            T_CreatePolicyStmt => {
                is_new_or_missing((*node.cast::<pg_sys::CreatePolicyStmt>()).table)
            }
            T_AlterTableStmt => {
                let alter = &*node.cast::<pg_sys::AlterTableStmt>();
                let is_new = is_new_or_missing(alter.relation);
                let is_plain =
                    relations::kind(tree::find(alter.relation, true)) == pg_sys::RELKIND_RELATION;
                let stays_on_table = |action: &&pg_sys::AlterTableCmd| match action.subtype {
                    // On a partitioned table, a foreign key drops triggers of those that it adopts.
                    Action::AT_AddConstraint => is_new || is_plain,
                    Action::AT_AddColumn
                    | Action::AT_AddIdentity
                    | Action::AT_AddIndex
                    | Action::AT_ChangeOwner
                    | Action::AT_ClusterOn
                    | Action::AT_ColumnDefault
                    | Action::AT_DisableTrig
                    | Action::AT_DropNotNull
                    | Action::AT_EnableRowSecurity
                    | Action::AT_EnableTrig
                    | Action::AT_ResetRelOptions
                    | Action::AT_SetNotNull
                    | Action::AT_SetRelOptions
                    | Action::AT_SetStatistics
                    | Action::AT_ValidateConstraint => true,
                    _ => false,
                };
                tree::actions(node).iter().all(stays_on_table)
                    && (is_new
                        || pg_sys::AlterTableGetLockLevel(alter.cmds)
                            < pg_sys::AccessExclusiveLock as _)
            }
            _ => false,
        }
    }
}
