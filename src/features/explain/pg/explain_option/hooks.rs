//! Reads the option, and runs its summary after each plan.

use std::ffi::{c_char, c_int, c_void};
use std::sync::OnceLock;

use pglockext_core::tag::{LockMode, LockTag};
use pgrx::pg_sys::{self, ExplainState};
use pgrx::{PgMemoryContexts, pg_guard};

use super::{ExplainOutput, Summarize};
use crate::pg::{fastpath_state, process, stages};

type Begin = fn() -> Summarize;
static CHAIN: OnceLock<(pg_sys::explain_per_plan_hook_type, Begin)> = OnceLock::new();

/// `begin` is called when the option is read: after parse analysis, and before planning.
pub fn install(begin: Begin) {
    // SAFETY: hooks are set while the library loads, in one thread, and the name is static.
    unsafe {
        if CHAIN.set((pg_sys::explain_per_plan_hook, begin)).is_ok() {
            pg_sys::explain_per_plan_hook = Some(after_plan);
            pg_sys::RegisterExtensionExplainOption(c"locks".as_ptr(), Some(read_option));
        }
    }
}

unsafe extern "C-unwind" {
    // Not through pg_sys, so that an EXPLAIN without the option runs no guard.
    fn GetExplainExtensionId(name: *const c_char) -> c_int;
    fn GetExplainExtensionState(state: *mut ExplainState, id: c_int) -> *mut c_void;
}

#[pg_guard]
unsafe extern "C-unwind" fn read_option(
    state: *mut ExplainState,
    option: *mut pg_sys::DefElem,
    _parser: *mut pg_sys::ParseState,
) {
    let Some(&(_, begin)) = CHAIN.get() else { return };
    // SAFETY: the server passes valid nodes. The closure is dropped with the memory of `state`,
    // after an error too.
    unsafe {
        let mut summarize = std::ptr::null_mut::<Summarize>();
        if pg_sys::defGetBoolean(option) {
            summarize = PgMemoryContexts::CurrentMemoryContext.leak_and_drop_on_delete(begin());
        }
        let id = pg_sys::GetExplainExtensionId(c"pglockext".as_ptr());
        pg_sys::SetExplainExtensionState(state, id, summarize.cast());
    }
}

unsafe extern "C-unwind" fn after_plan(
    plan: *mut pg_sys::PlannedStmt,
    into: *mut pg_sys::IntoClause,
    state: *mut ExplainState,
    source: *const c_char,
    parameters: pg_sys::ParamListInfo,
    environment: *mut pg_sys::QueryEnvironment,
) {
    let Some(&(previous, _)) = CHAIN.get() else { return };
    // SAFETY: the arguments are the server's, and the state is what `read_option` stored. Outside
    // the guard this frame has nothing to drop, so an error may jump over it.
    unsafe {
        if let Some(previous) = previous {
            previous(plan, into, state, source, parameters, environment);
        }
        let id = GetExplainExtensionId(c"pglockext".as_ptr());
        if let Some(summarize) = GetExplainExtensionState(state, id).cast::<Summarize>().as_mut() {
            pgrx::pgrx_extern_c_guard(|| summarize(&mut ExplainOutput(state), &named_in(plan)));
        }
    }
}

/// # Safety
/// `plan` is a valid plan.
unsafe fn named_in(plan: *const pg_sys::PlannedStmt) -> Vec<(LockTag, LockMode)> {
    // SAFETY: a range table is a list of these entries.
    let entries = unsafe { stages::pointers::<pg_sys::RangeTblEntry>((*plan).rtable) };
    let lock = |entry: *mut pg_sys::RangeTblEntry| {
        // SAFETY: as above.
        let (relid, mode) = unsafe { ((*entry).relid.to_u32(), (*entry).rellockmode) };
        let dbid = if fastpath_state::is_shared_relation(relid) { 0 } else { process::database() };
        Some((LockTag::relation(dbid, relid), LockMode::from_raw(mode)?))
    };
    entries.into_iter().filter_map(lock).collect()
}
