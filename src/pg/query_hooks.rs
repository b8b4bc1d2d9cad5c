//! The server's statement hooks.
//!
//! Errors pass through these frames by `longjmp`, untouched and at no cost. So no frame here has a
//! guard or a value with a destructor, and the server is called through raw externs.

use std::ffi::{c_char, c_int};

use pgrx::pg_sys::{self, NodeTag, PlannedStmt, Query, QueryDesc};

use super::statement::{PreparedName, Source};
use super::{coarse_scans, lifecycle};
use crate::capture::statement::{self as attribution, Scope, Stage};
use crate::capture::{Local, renames, serializable, utility_ids};

type Cell<T> = Local<std::cell::Cell<T>>;

macro_rules! chain {
    ($install:ident, $previous:ident, $hook:ident: $hook_type:ident, $ours:ident, $standard:expr) => {
        static $previous: Cell<pg_sys::$hook_type> = Local::new(std::cell::Cell::new(None));

        fn $install() {
            // SAFETY: hooks are set by the postmaster, in one thread, before it forks.
            unsafe {
                $previous.set(pg_sys::$hook.or($standard));
                pg_sys::$hook = Some($ours);
            }
        }
    };
}

chain!(chain_analyze, ANALYZE, post_parse_analyze_hook: post_parse_analyze_hook_type, analyzed, None);
chain!(chain_planner, PLANNER, planner_hook: planner_hook_type, plan, Some(standard_planner));
chain!(chain_start, START, ExecutorStart_hook: ExecutorStart_hook_type, start, Some(standard_ExecutorStart));
chain!(chain_run, RUN, ExecutorRun_hook: ExecutorRun_hook_type, run, Some(standard_ExecutorRun));
chain!(chain_finish, FINISH, ExecutorFinish_hook: ExecutorFinish_hook_type, finish, Some(standard_ExecutorFinish));
chain!(chain_utility, UTILITY, ProcessUtility_hook: ProcessUtility_hook_type, utility, Some(standard_ProcessUtility));

unsafe extern "C-unwind" {
    fn standard_planner(
        query: *mut Query,
        string: *const c_char,
        options: c_int,
        params: pg_sys::ParamListInfo,
    ) -> *mut PlannedStmt;
    fn standard_ExecutorStart(query: *mut QueryDesc, flags: c_int);
    fn standard_ExecutorRun(
        query: *mut QueryDesc,
        direction: pg_sys::ScanDirection::Type,
        count: u64,
        #[cfg(not(feature = "pg18"))] once: bool,
    );
    fn standard_ExecutorFinish(query: *mut QueryDesc);
    fn standard_ProcessUtility(
        plan: *mut PlannedStmt,
        string: *const c_char,
        read_only: bool,
        context: pg_sys::ProcessUtilityContext::Type,
        params: pg_sys::ParamListInfo,
        environment: *mut pg_sys::QueryEnvironment,
        destination: *mut pg_sys::DestReceiver,
        completion: *mut pg_sys::QueryCompletion,
    );
}

/// Call it after every preloaded library has set its hooks. Ours are then outermost whatever the
/// order of loading, and see a utility statement's id before pg_stat_statements zeroes it.
pub fn install() {
    static INSTALLED: std::sync::Once = std::sync::Once::new();
    INSTALLED.call_once(|| {
        for chain in
            [chain_analyze, chain_planner, chain_start, chain_run, chain_finish, chain_utility]
        {
            chain();
        }
    });
}

/// EXECUTE and PREPARE count as the statement that they wrap.
///
/// # Safety
/// `node` is null or a node.
unsafe fn wraps_statement(node: *const pg_sys::Node) -> bool {
    // SAFETY: the caller's promise.
    unsafe { node.as_ref() }
        .is_some_and(|node| matches!(node.type_, NodeTag::T_ExecuteStmt | NodeTag::T_PrepareStmt))
}

unsafe extern "C-unwind" fn analyzed(
    state: *mut pg_sys::ParseState,
    query: *mut Query,
    jumble: *mut pg_sys::JumbleState,
) {
    // SAFETY: the server passes a valid state and query, which go on unchanged.
    unsafe {
        if let Some(previous) = ANALYZE.get() {
            previous(state, query, jumble);
        }
        if !wraps_statement((*query).utilityStmt) {
            attribution::analyzed(&Source::of_query(&*query, (*state).p_sourcetext));
        }
    }
}

unsafe extern "C-unwind" fn plan(
    query: *mut Query,
    string: *const c_char,
    options: c_int,
    params: pg_sys::ParamListInfo,
) -> *mut PlannedStmt {
    // SAFETY: the server passes a valid query, and the arguments go on unchanged.
    unsafe {
        let scope = attribution::enter(&Source::of_query(&*query, string), Stage::Plan);
        let plan = PLANNER.get().unwrap_or(standard_planner)(query, string, options, params);
        attribution::leave(scope, Stage::Plan);
        plan
    }
}

/// # Safety
/// `query` is valid for `'a`.
#[inline]
unsafe fn executed<'a>(query: *const QueryDesc) -> Source<'a> {
    // SAFETY: a `QueryDesc` owns a plan and its text.
    unsafe { Source::of_plan(&*(*query).plannedstmt, (*query).sourceText) }
}

unsafe extern "C-unwind" fn start(query: *mut QueryDesc, flags: c_int) {
    // SAFETY: the server passes a valid query, and the arguments go on unchanged.
    unsafe {
        let scope = attribution::enter(&executed(query), Stage::Start);
        START.get().unwrap_or(standard_ExecutorStart)(query, flags);
        if coarse_scans::is_serializable() {
            serializable::started(query);
        }
        if crate::features::row_queue::enabled() {
            crate::features::row_queue::pg::watch::<crate::features::row_queue::RowQueue>(query);
        }
        attribution::leave(scope, Stage::Start);
    }
}

/// # Safety
/// `query` is valid.
#[inline(never)]
unsafe fn enter_run(query: *const QueryDesc) -> Scope {
    // SAFETY: the caller's promise.
    attribution::enter(&unsafe { executed(query) }, Stage::Run)
}

unsafe extern "C-unwind" fn run(
    query: *mut QueryDesc,
    direction: pg_sys::ScanDirection::Type,
    count: u64,
    #[cfg(not(feature = "pg18"))] once: bool,
) {
    // SAFETY: the server passes a valid query, and the arguments go on unchanged.
    unsafe {
        let scope = if attribution::goes_on(executed(query).queryid) {
            Scope::Top
        } else {
            enter_run(query)
        };
        let previous = RUN.get().unwrap_or(standard_ExecutorRun);
        #[cfg(feature = "pg18")]
        previous(query, direction, count);
        #[cfg(not(feature = "pg18"))]
        previous(query, direction, count, once);
        attribution::leave(scope, Stage::Run);
    }
}

unsafe extern "C-unwind" fn finish(query: *mut QueryDesc) {
    // SAFETY: the server passes a valid query with its executor state, and it goes on unchanged.
    unsafe {
        let previous = FINISH.get().unwrap_or(standard_ExecutorFinish);
        // All that there is to finish are writes in WITH, and triggers. A plain SELECT has neither.
        if (*(*query).estate).es_top_eflags & pg_sys::EXEC_FLAG_SKIP_TRIGGERS as c_int != 0 {
            return previous(query);
        }
        let scope = enter_run(query);
        previous(query);
        attribution::leave(scope, Stage::Run);
    }
}

#[allow(clippy::too_many_arguments)] // The server's signature.
unsafe extern "C-unwind" fn utility(
    plan: *mut PlannedStmt,
    string: *const c_char,
    read_only: bool,
    context: pg_sys::ProcessUtilityContext::Type,
    params: pg_sys::ParamListInfo,
    environment: *mut pg_sys::QueryEnvironment,
    destination: *mut pg_sys::DestReceiver,
    completion: *mut pg_sys::QueryCompletion,
) {
    // SAFETY: the server passes a valid plan, and the arguments go on unchanged. The plan is not
    // touched after the call, since a ROLLBACK can free it.
    unsafe {
        let previous = UTILITY.get().unwrap_or(standard_ProcessUtility);
        let node = (*plan).utilityStmt;
        if wraps_statement(node)
            || context == pg_sys::ProcessUtilityContext::PROCESS_UTILITY_SUBCOMMAND
        {
            if (*node).type_ == NodeTag::T_ExecuteStmt {
                attribution::executing(PreparedName::new(
                    (*node.cast::<pg_sys::ExecuteStmt>()).name,
                ));
            }
            return previous(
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
        let mut source = Source::of_plan(&*plan, string);
        if read_only {
            source.queryid = utility_ids::recall(plan.addr(), source.queryid);
        }
        let is_watching = (*node).type_ != NodeTag::T_TransactionStmt && lifecycle::watch_objects();
        let commits_prepared = (*node).type_ == NodeTag::T_TransactionStmt
            && (*node.cast::<pg_sys::TransactionStmt>()).kind
                == pg_sys::TransactionStmtKind::TRANS_STMT_COMMIT_PREPARED;
        let scope = attribution::enter(&source, Stage::Utility);
        previous(plan, string, read_only, context, params, environment, destination, completion);
        if commits_prepared {
            renames::committed_prepared();
        }
        attribution::leave(scope, Stage::Utility);
        if is_watching {
            lifecycle::stop_watching_objects();
        }
    }
}
