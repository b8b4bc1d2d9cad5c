//! Hooks that are in place during a check. At any depth of functions and blocks, they refuse the
//! statements and calls that a rollback cannot undo, and note the work that begins.
//!
//! An error may jump over a hook's frame, so whatever needs dropping lives inside `guarded`.

use std::ffi::{c_char, c_int, c_void};
use std::ptr::null_mut;

use pglockext_core::Oid;
use pgrx::pg_sys::{self, NodeTag, ObjectAccessType as Access};

use super::functions::{self, FunctionEffect};
use super::hooks::{self, ACCESS, LOOKUP, UTILITY};
use super::{relations, standbys, tree, watchdog};
use crate::features::migration::sightings::{self, StatementSightings, is_new, with};
use crate::pg::catalog::NewRelation;
use crate::pg::local::locals;
use crate::pg::process::global;
use crate::pg::{dry_run, object_access};
use crate::sql::error::{Code, Error, Result};

type Frame = Option<*mut pg_sys::ErrorContextCallback>;

locals! {
    /// Whether the script's own code is running.
    static IS_ON: bool = false;
    static IS_CHECKING: bool = false;
    static HAS_CALLBACK: bool = false;
    /// The error context of the query that is being started. A function that runs has its own.
    static STARTING: Frame = None;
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

pub(super) fn is_on() -> bool {
    IS_ON.get()
}

pub(super) fn is_altering_table() -> bool {
    IS_ALTERING_TABLE.get()
}

/// Runs the start of a query. Returns whether it has a call that must not run, and one whose locks
/// are not known either.
pub(super) fn calls_found_by(start: impl FnOnce()) -> (bool, Option<Oid>) {
    let outer = STARTING.replace(Some(global!(error_context_stack)));
    let outer_calls = STARTED_WITH.replace((false, None));
    start();
    STARTING.set(outer);
    STARTED_WITH.replace(outer_calls)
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

pub(super) fn guarded(work: impl FnOnce()) {
    if IS_ON.get() {
        // SAFETY: the server called the hook, whose frame has nothing to drop.
        unsafe { pgrx::pgrx_extern_c_guard(work) }
    }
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
        hooks::chain();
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
        hooks::unchain();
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

pub(super) fn refuse_function(function: Oid) -> ! {
    let name = functions::name(function);
    refuse(format!("it calls {name}(), whose effects might outlast a rollback"))
}

pub(super) fn check_not_foreign(relid: Oid) {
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

pub(super) unsafe extern "C-unwind" fn accessed(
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
pub(super) unsafe extern "C-unwind" fn looked_up(function: pg_sys::Oid) -> bool {
    guarded(|| check_function(function.to_u32()));
    // SAFETY: the argument goes on unchanged.
    LOOKUP.get().flatten().is_some_and(|previous| unsafe { previous(function) })
}

#[allow(clippy::too_many_arguments)] // The server's signature.
pub(super) unsafe extern "C-unwind" fn utility(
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
