//! Hooks that are in place during a check. At any depth of functions and blocks, they refuse what a
//! rollback cannot undo, keep writing queries from running, and note the work that begins.
//!
//! An error may jump over a hook's frame, so whatever needs dropping lives inside `guarded`.

use std::ffi::{c_char, c_int, c_void};
use std::ptr::null_mut;

use pglockext_core::Oid;
use pgrx::pg_sys::{self, CommandDest, NodeTag, ObjectAccessType as Access, QueryDesc};

use super::functions::{self, FunctionEffect};
use super::{relations, standbys, tree, watchdog};
use crate::features::migration::sightings::{
    self, StatementSightings, is_new, is_new_and_empty, with,
};
use crate::pg::catalog::NewRelation;
use crate::pg::local::locals;
use crate::pg::process::global;
use crate::pg::stages::pointers;
use crate::pg::{dry_run, object_access};
use crate::sql::error::{Code, Error, Result};

/// A bit of `es_top_eflags` that the server does not use.
const NOT_TO_BE_RUN: c_int = 1 << 30;

type Frame = Option<*mut pg_sys::ErrorContextCallback>;

locals! {
    /// Whether the script's own code is running.
    static IS_ON: bool = false;
    static IS_CHECKING: bool = false;
    static HAS_CALLBACK: bool = false;
    /// The error context of the query that is being started. A function that runs has its own.
    static STARTING: Frame = None;
    /// Whether it has a call that must not run, and one whose locks are not known either.
    static STARTED_WITH: (bool, Option<Oid>) = (false, None);
    /// The error context of a statement that calls `nextval` only on a sequence that it makes.
    static ADDING_SERIAL: Frame = None;
    static IS_ALTERING_TABLE: bool = false;
}

fn forget_frames() {
    STARTING.set(None);
    ADDING_SERIAL.set(None);
    IS_ALTERING_TABLE.set(false);
}

pub fn begin_statement() {
    forget_frames();
    // SAFETY: it only marks the plans. A cached one would scan and call its functions unseen.
    unsafe { pg_sys::ResetPlanCache() };
    IS_ON.set(true);
}

pub fn end_statement() -> StatementSightings {
    IS_ON.set(false);
    with(|seen| std::mem::take(&mut seen.statement))
}

/// The code is one that `WHEN OTHERS` does not catch. If it is caught, the refusal still counts.
fn refuse(reason: String) -> ! {
    with(|seen| _ = seen.statement.refusal.get_or_insert(reason.clone()));
    Error::new(Code::ERRCODE_QUERY_CANCELED, reason, "check_migration does not try this.").raise()
}

fn guarded(work: impl FnOnce()) {
    if IS_ON.get() {
        // SAFETY: the server called the hook, whose frame has nothing to drop.
        unsafe { pgrx::pgrx_extern_c_guard(work) }
    }
}

macro_rules! hooks {
    ($($previous:ident, $hook:ident: $type:ident = $ours:ident;)*) => {
        // The outer `Some` says that ours is in the chain.
        locals! { $(static $previous: Option<pg_sys::$type> = None;)* }

        fn chain() {
            $(if $previous.get().is_none() {
                $previous.set(Some(global!($hook)));
                // SAFETY: a backend has one thread.
                unsafe { pg_sys::$hook = Some($ours) };
            })*
        }

        /// One that a library has chained onto meanwhile stays, and does nothing.
        fn unchain() {
            $(if global!($hook).is_some_and(|first| first as usize == $ours as *const () as usize) {
                // SAFETY: as in `chain`.
                unsafe { pg_sys::$hook = $previous.take().flatten() };
            })*
        }
    };
}

hooks! {
    ACCESS, object_access_hook: object_access_hook_type = accessed;
    LOOKUP, needs_fmgr_hook: needs_fmgr_hook_type = looked_up;
    INFO, get_relation_info_hook: get_relation_info_hook_type = planning;
    PATHS, set_rel_pathlist_hook: set_rel_pathlist_hook_type = planned;
    START, ExecutorStart_hook: ExecutorStart_hook_type = start;
    RUN, ExecutorRun_hook: ExecutorRun_hook_type = run;
    UTILITY, ProcessUtility_hook: ProcessUtility_hook_type = utility;
}

/// The hooks are in place until it is dropped.
pub struct Guards(());

impl Guards {
    pub fn install() -> Result<Self> {
        if IS_CHECKING.get() {
            refuse("it calls check_migration()".into());
        }
        // The library's own statement hooks are what ours pass on to.
        if global!(ExecutorStart_hook).is_none()
            || global!(ExecutorRun_hook).is_none()
            || global!(ProcessUtility_hook).is_none()
        {
            return Err(Error::not_preloaded());
        }
        if !HAS_CALLBACK.replace(true) {
            // SAFETY: the callback needs no argument.
            unsafe { pg_sys::RegisterSubXactCallback(Some(subtransaction_event), null_mut()) };
        }
        chain();
        IS_CHECKING.set(true);
        Ok(Self(()))
    }
}

impl Drop for Guards {
    fn drop(&mut self) {
        IS_ON.set(false);
        IS_CHECKING.set(false);
        sightings::forget();
        object_access::stop_watching();
        unchain();
        // SAFETY: it only marks the plans, which were made under the check's settings.
        unsafe { pg_sys::ResetPlanCache() };
    }
}

unsafe extern "C-unwind" fn subtransaction_event(
    event: pg_sys::SubXactEvent::Type,
    _own: pg_sys::SubTransactionId,
    _parent: pg_sys::SubTransactionId,
    _argument: *mut c_void,
) {
    if event == pg_sys::SubXactEvent::SUBXACT_EVENT_ABORT_SUB {
        forget_frames();
        watchdog::cancel_if_interrupted();
    } else if event == pg_sys::SubXactEvent::SUBXACT_EVENT_PRE_COMMIT_SUB && IS_CHECKING.get() {
        // The commit releases this lock once. Whoever met one of its catalog rows would then wait
        // for the caller's whole transaction, and our rollback would not wake them.
        // SAFETY: an error is allowed before a commit, and this frame has nothing to drop.
        unsafe {
            pgrx::pgrx_extern_c_guard(|| {
                dry_run::own_xid().inspect(|&xid| pg_sys::XactLockTableInsert(xid.into()));
            });
        }
    }
}

fn check_function(function: Oid) {
    let is_redefined = with(|seen| seen.redefined_functions.contains(&function));
    let here = Some(global!(error_context_stack));
    match functions::effect(function, is_redefined) {
        FunctionEffect::Harmless => {}
        FunctionEffect::MovesSequence if ADDING_SERIAL.get() == here => {}
        // Starting a query calls no volatile function, so there is still time not to run it.
        FunctionEffect::MovesSequence | FunctionEffect::Lasting if STARTING.get() == here => {
            STARTED_WITH.set((true, STARTED_WITH.get().1))
        }
        FunctionEffect::Unknown { is_volatile: true } if STARTING.get() == here => {
            STARTED_WITH.set((true, Some(function)))
        }
        _ => refuse_function(function),
    }
}

fn refuse_function(function: Oid) -> ! {
    let name = functions::name(function);
    refuse(format!("it calls {name}(), whose effects might outlast a rollback"))
}

fn check_not_foreign(relid: Oid) {
    if relations::kind(relid) == pg_sys::RELKIND_FOREIGN_TABLE {
        refuse("it uses a foreign table, which would reach outside this server".into());
    }
}

fn note_created(relid: Oid) {
    let rewrites = NewRelation::read(relid).rewrites;
    let index = relations::indexed_table(relid).zip(relations::new_name(relid));
    with(|seen| {
        seen.created.insert(relid);
        seen.statement.rewritten.extend(rewrites);
        seen.statement.names.indexes.extend(index);
    });
}

unsafe extern "C-unwind" fn accessed(
    access: Access::Type,
    class: pg_sys::Oid,
    object: pg_sys::Oid,
    column: c_int,
    argument: *mut c_void,
) {
    if let Some(previous) = ACCESS.get().flatten() {
        // SAFETY: the arguments go on unchanged.
        unsafe { previous(access, class, object, column, argument) };
    }
    let object = object.to_u32();
    guarded(|| match (access, class) {
        (Access::OAT_FUNCTION_EXECUTE, _) => check_function(object),
        (Access::OAT_POST_CREATE, pg_sys::RelationRelationId) if column == 0 => {
            note_created(object)
        }
        (Access::OAT_POST_CREATE | Access::OAT_POST_ALTER, pg_sys::ProcedureRelationId)
            if !global!(creating_extension) =>
        {
            with(|seen| seen.redefined_functions.insert(object));
        }
        (Access::OAT_POST_CREATE, pg_sys::ConstraintRelationId) => {
            let name = relations::new_constraint_name(object);
            with(|seen| seen.statement.names.constraints.extend(name));
        }
        (Access::OAT_TRUNCATE, _) => {
            check_not_foreign(object);
            with(|seen| seen.statement.truncated.insert(object));
        }
        _ => {}
    });
}

/// This sees what `accessed` does not: event triggers, a type's input and a block's language.
unsafe extern "C-unwind" fn looked_up(function: pg_sys::Oid) -> bool {
    guarded(|| check_function(function.to_u32()));
    // SAFETY: the argument goes on unchanged.
    LOOKUP.get().flatten().is_some_and(|previous| unsafe { previous(function) })
}

/// Even planning may ask a foreign server.
unsafe extern "C-unwind" fn planning(
    root: *mut pg_sys::PlannerInfo,
    relid: pg_sys::Oid,
    is_parent: bool,
    relation: *mut pg_sys::RelOptInfo,
) {
    guarded(|| check_not_foreign(relid.to_u32()));
    if let Some(previous) = INFO.get().flatten() {
        // SAFETY: the arguments go on unchanged.
        unsafe { previous(root, relid, is_parent, relation) };
    }
}

/// The plan that wins depends on the table's size. Whether a unique key is given does not.
unsafe extern "C-unwind" fn planned(
    root: *mut pg_sys::PlannerInfo,
    relation: *mut pg_sys::RelOptInfo,
    index: pg_sys::Index,
    entry: *mut pg_sys::RangeTblEntry,
) {
    // SAFETY: the planner passes valid nodes, and its array of entries starts at 1.
    unsafe {
        if let Some(previous) = PATHS.get().flatten() {
            previous(root, relation, index, entry);
        }
        guarded(|| {
            // The query that validates a foreign key names the referencing table first.
            let first = (**(*root).simple_rte_array.add(1)).relid.to_u32();
            let finds_nothing = IS_ALTERING_TABLE.get() && is_new_and_empty(first);
            let none = null_mut();
            if (*entry).rtekind == pg_sys::RTEKind::RTE_RELATION
                && !(*entry).inh
                && !finds_nothing
                && !pg_sys::is_dummy_rel(relation)
                && !pg_sys::relation_has_unique_index_for(root, relation, none, none, none)
            {
                with(|seen| seen.statement.searched.insert((*entry).relid.to_u32()));
            }
        });
    }
}

unsafe extern "C-unwind" fn start(query: *mut QueryDesc, flags: c_int) {
    let Some(previous) = START.get().flatten() else { return };
    // SAFETY: the server passes a valid query, which has an executor state once it is started.
    unsafe {
        if !IS_ON.get() {
            return previous(query, flags);
        }
        let plan = (*query).plannedstmt;
        guarded(|| {
            let entries = pointers::<pg_sys::RangeTblEntry>((*plan).rtable);
            entries.into_iter().for_each(|entry| check_not_foreign((*entry).relid.to_u32()));
        });
        // A parallel worker would have no guards.
        (*plan).parallelModeNeeded = false;
        let outer = STARTING.replace(Some(global!(error_context_stack)));
        let outer_calls = STARTED_WITH.replace((false, None));
        previous(query, flags);
        STARTING.set(outer);
        let (has_lasting_call, unknown) = STARTED_WITH.replace(outer_calls);
        let writes = (*plan).commandType != pg_sys::CmdType::CMD_SELECT || (*plan).hasModifyingCTE;
        let receiver = (*query).dest.as_ref().map(|it| it.mydest);
        let fills_table =
            matches!(receiver, Some(CommandDest::DestIntoRel | CommandDest::DestTransientRel));
        // Such a function is the point of a plain query, and may lock anything.
        if let Some(function) = unknown.filter(|_| !writes && !fills_table) {
            guarded(|| refuse_function(function));
        }
        // A foreign key may be validated by locking one row after another.
        let locks_rows = (writes && (*plan).commandType != pg_sys::CmdType::CMD_INSERT)
            || (!(*plan).rowMarks.is_null() && !IS_ALTERING_TABLE.get());
        if has_lasting_call || writes || fills_table || locks_rows {
            (*(*query).estate).es_top_eflags |= NOT_TO_BE_RUN;
            // ExecutorFinish() would run the writes in WITH.
            (*(*query).estate).es_auxmodifytables = null_mut();
            guarded(|| {
                with(|seen| {
                    seen.statement.skipped_query = true;
                    seen.statement.locks_rows |= locks_rows;
                })
            });
        }
    }
}

unsafe extern "C-unwind" fn run(
    query: *mut QueryDesc,
    mut direction: pg_sys::ScanDirection::Type,
    count: u64,
    #[cfg(not(feature = "pg18"))] once: bool,
) {
    let Some(previous) = RUN.get().flatten() else { return };
    // SAFETY: the server passes a started query. Without a direction it runs no node of the plan,
    // and the receiver gets an empty result.
    unsafe {
        if (*(*query).estate).es_top_eflags & NOT_TO_BE_RUN != 0 {
            direction = pg_sys::ScanDirection::NoMovementScanDirection;
        }
        #[cfg(feature = "pg18")]
        previous(query, direction, count);
        #[cfg(not(feature = "pg18"))]
        previous(query, direction, count, once);
    }
}

#[allow(clippy::too_many_arguments)] // The server's signature.
unsafe extern "C-unwind" fn utility(
    plan: *mut pg_sys::PlannedStmt,
    string: *const c_char,
    read_only: bool,
    context: pg_sys::ProcessUtilityContext::Type,
    params: pg_sys::ParamListInfo,
    environment: *mut pg_sys::QueryEnvironment,
    destination: *mut pg_sys::DestReceiver,
    completion: *mut pg_sys::QueryCompletion,
) {
    let Some(previous) = UTILITY.get().flatten() else { return };
    let (outer, mut is_left_out) = ((ADDING_SERIAL.get(), IS_ALTERING_TABLE.get()), false);
    // SAFETY: the server passes a valid plan, and the arguments go on unchanged.
    unsafe {
        guarded(|| {
            let node = (*plan).utilityStmt;
            is_left_out = tree::is_left_out(node);
            if let Some(reason) = tree::outlasts_rollback(node) {
                refuse(reason.into());
            }
            if !is_left_out && standbys::exist() && !standbys::is_spared_by(node, is_new) {
                refuse(standbys::REASON.into());
            }
            ADDING_SERIAL.set(tree::adds_only_serial(node).then(|| global!(error_context_stack)));
            IS_ALTERING_TABLE.set((*node).type_ == NodeTag::T_AlterTableStmt);
            let moves_storage = tree::moves_storage(node);
            with(|seen| {
                seen.statement.reindexes |= (*node).type_ == NodeTag::T_ReindexStmt;
                seen.statement.moves_storage |= moves_storage;
            });
        });
        if !is_left_out {
            previous(
                plan,
                string,
                read_only,
                context,
                params,
                environment,
                destination,
                completion,
            );
        }
    }
    ADDING_SERIAL.set(outer.0);
    IS_ALTERING_TABLE.set(outer.1);
}
