//! The server's statement hooks.
//!
//! Errors pass through these frames by `longjmp`, untouched and at no cost. So no frame here has a
//! guard or a value with a destructor, and the server is called through raw externs.

use std::ffi::{c_char, c_int};

use pgrx::pg_sys::{self, NodeTag, PlannedStmt, Query, QueryDesc};

use super::coarse_scans::{self, CoarseScan};
use super::local::{Local, locals};
use super::protocol::MayRaise;
use super::statement::{EXECUTING, Source, Stage};
use super::{awaited_key, object_access, utility_ids, writing_queries};

/// Every statement calls these, so they are resolved at compile time.
pub trait StatementObserver: object_access::ObjectObserver {
    /// What [`Self::leave`] must undo.
    type Scope: Copy;

    /// Parse analysis has ended.
    fn analyzed(frame: MayRaise, source: &Source<'_>);
    fn enter(frame: MayRaise, source: &Source<'_>, stage: Stage) -> Self::Scope;
    /// A cheaper [`Self::enter`] for [`Stage::Run`], which may decline.
    fn goes_on(queryid: i64) -> Option<Self::Scope>;
    /// An error skips this.
    fn leave(frame: MayRaise, scope: Self::Scope, stage: Stage);
    /// Whether some statement has been entered and not left.
    fn is_running() -> bool;
    /// A query starts in a serializable transaction. The result is told of its coarse scans.
    fn serializable() -> impl Fn(u32, CoarseScan);
    /// That query writes a table.
    fn writes(relid: u32, only_inserts: bool);
    /// COMMIT PREPARED has just made another transaction's changes visible.
    fn committed_prepared(frame: MayRaise);
}

/// It gets a query that has just been started, and an error may jump over it.
pub type StartCallback = unsafe fn(*mut QueryDesc, MayRaise);

locals! {
    static AFTER_START: [Option<StartCallback>; 4] = None;
    static BEFORE_COMMIT: Option<fn(MayRaise)> = None;
}

/// From now on, calls `callback` before COMMIT and before each command of two-phase commit.
pub fn before_commit_command(callback: fn(MayRaise)) {
    BEFORE_COMMIT.set(Some(callback));
}

/// From now on, calls `callback` for each query of this process and of those that it forks. A feature
/// registers once, when it is first turned on, and so costs nothing until then.
pub fn after_start(callback: StartCallback) {
    let free = AFTER_START.iter().find(|place| place.get().is_none());
    debug_assert!(free.is_some());
    free.inspect(|place| place.set(Some(callback)));
}

type Cell<T> = Local<std::cell::Cell<T>>;

macro_rules! chain {
    ($install:ident, $previous:ident, $hook:ident: $hook_type:ident, $ours:ident, $standard:expr) => {
        static $previous: Cell<pg_sys::$hook_type> = Local::new(std::cell::Cell::new(None));

        fn $install<O: StatementObserver>() {
            // SAFETY: hooks are set by the postmaster, in one thread, before it forks.
            unsafe {
                $previous.set(pg_sys::$hook.or($standard));
                pg_sys::$hook = Some($ours::<O>);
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
pub fn install<O: StatementObserver>() {
    static INSTALLED: std::sync::Once = std::sync::Once::new();
    INSTALLED.call_once(|| {
        chain_analyze::<O>();
        chain_planner::<O>();
        chain_start::<O>();
        chain_run::<O>();
        chain_finish::<O>();
        chain_utility::<O>();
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

/// # Safety
/// `node` is a `TransactionStmt`.
unsafe fn is_commit_command(node: *const pg_sys::Node) -> bool {
    use pg_sys::TransactionStmtKind::*;
    matches!(
        // SAFETY: the caller's promise.
        unsafe { (*node.cast::<pg_sys::TransactionStmt>()).kind },
        TRANS_STMT_COMMIT
            | TRANS_STMT_PREPARE
            | TRANS_STMT_COMMIT_PREPARED
            | TRANS_STMT_ROLLBACK_PREPARED
    )
}

unsafe extern "C-unwind" fn analyzed<O: StatementObserver>(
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
            O::analyzed(MayRaise::new(), &Source::of_query(&*query, (*state).p_sourcetext));
        }
    }
}

unsafe extern "C-unwind" fn plan<O: StatementObserver>(
    query: *mut Query,
    string: *const c_char,
    options: c_int,
    params: pg_sys::ParamListInfo,
) -> *mut PlannedStmt {
    // SAFETY: the server passes a valid query, and the arguments go on unchanged.
    unsafe {
        let scope = O::enter(MayRaise::new(), &Source::of_query(&*query, string), Stage::Plan);
        let plan = PLANNER.get().unwrap_or(standard_planner)(query, string, options, params);
        if awaited_key::is_needed_by(&*plan) {
            prepare_keys(MayRaise::new(), plan);
        }
        O::leave(MayRaise::new(), scope, Stage::Plan);
        plan
    }
}

/// # Safety
/// The plan has just been made.
#[inline(never)]
unsafe fn prepare_keys(frame: MayRaise, plan: *const PlannedStmt) {
    // SAFETY: the caller's promise.
    frame.guarded(|| unsafe { awaited_key::prepare(&*plan) });
}

/// # Safety
/// `query` is valid for `'a`.
#[inline(always)]
unsafe fn executed<'a>(query: *const QueryDesc) -> Source<'a> {
    // SAFETY: a `QueryDesc` owns a plan and its text.
    unsafe { Source::of_plan(&*(*query).plannedstmt, (*query).sourceText) }
}

unsafe extern "C-unwind" fn start<O: StatementObserver>(query: *mut QueryDesc, flags: c_int) {
    // SAFETY: the server passes a valid query, and the arguments go on unchanged.
    unsafe {
        let scope = O::enter(MayRaise::new(), &executed(query), Stage::Start);
        START.get().unwrap_or(standard_ExecutorStart)(query, flags);
        if writing_queries::uses_one_snapshot() {
            started_with_one_snapshot::<O>(query);
        }
        if AFTER_START[0].get().is_some() {
            call_after_start(query);
        }
        O::leave(MayRaise::new(), scope, Stage::Start);
    }
}

/// # Safety
/// `query` has been started, and an error may jump over the caller.
#[cold]
#[inline(never)]
unsafe fn started_with_one_snapshot<O: StatementObserver>(query: *mut QueryDesc) {
    // SAFETY: the caller's promise.
    unsafe {
        writing_queries::watch(query);
        if coarse_scans::is_serializable() {
            coarse_scans::of(query, &O::serializable());
            writing_queries::targets(query, O::writes);
        }
    }
}

/// # Safety
/// As for [`started_with_one_snapshot`].
#[inline(never)]
unsafe fn call_after_start(query: *mut QueryDesc) {
    for callback in AFTER_START.iter().map_while(|place| place.get()) {
        // SAFETY: the caller's promise.
        unsafe { callback(query, MayRaise::new()) };
    }
}

/// # Safety
/// `query` is valid.
#[inline(never)]
unsafe fn enter_run<O: StatementObserver>(frame: MayRaise, query: *const QueryDesc) -> O::Scope {
    // SAFETY: the caller's promise.
    O::enter(frame, &unsafe { executed(query) }, Stage::Run)
}

unsafe extern "C-unwind" fn run<O: StatementObserver>(
    query: *mut QueryDesc,
    direction: pg_sys::ScanDirection::Type,
    count: u64,
    #[cfg(not(feature = "pg18"))] once: bool,
) {
    // SAFETY: the server passes a valid query, and the arguments go on unchanged.
    unsafe {
        let scope = match O::goes_on(executed(query).queryid) {
            Some(scope) => scope,
            None => enter_run::<O>(MayRaise::new(), query),
        };
        let previous = RUN.get().unwrap_or(standard_ExecutorRun);
        #[cfg(feature = "pg18")]
        previous(query, direction, count);
        #[cfg(not(feature = "pg18"))]
        previous(query, direction, count, once);
        O::leave(MayRaise::new(), scope, Stage::Run);
    }
}

unsafe extern "C-unwind" fn finish<O: StatementObserver>(query: *mut QueryDesc) {
    // SAFETY: the server passes a valid query with its executor state, and it goes on unchanged.
    unsafe {
        // All that there is to finish are writes in WITH, and triggers. A plain SELECT has neither.
        if (*(*query).estate).es_top_eflags & pg_sys::EXEC_FLAG_SKIP_TRIGGERS as c_int != 0 {
            return FINISH.get().unwrap_or(standard_ExecutorFinish)(query);
        }
        finish_writes::<O>(query);
    }
}

/// Apart, so that a plain SELECT needs no stack frame.
///
/// # Safety
/// As for [`finish`].
#[inline(never)]
unsafe fn finish_writes<O: StatementObserver>(query: *mut QueryDesc) {
    // SAFETY: the caller's promise.
    unsafe {
        let scope = O::enter(MayRaise::new(), &executed(query), Stage::Run);
        FINISH.get().unwrap_or(standard_ExecutorFinish)(query);
        O::leave(MayRaise::new(), scope, Stage::Run);
    }
}

#[allow(clippy::too_many_arguments)] // The server's signature.
unsafe extern "C-unwind" fn utility<O: StatementObserver>(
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
            if (*node).type_ == NodeTag::T_ExecuteStmt && !O::is_running() {
                EXECUTING.set((*node.cast::<pg_sys::ExecuteStmt>()).name);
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
        // Its plan is made without the planner.
        let mut source = Source { plan: None, ..Source::of_plan(&*plan, string) };
        if read_only {
            source.queryid = utility_ids::recall(plan.addr(), source.queryid);
        }
        let may_change_objects = (*node).type_ != NodeTag::T_TransactionStmt;
        if may_change_objects {
            object_access::watch::<O>();
        } else if let Some(callback) = BEFORE_COMMIT.get().filter(|_| is_commit_command(node)) {
            callback(MayRaise::new());
        }
        let is_watching = may_change_objects && !O::is_running();
        let commits_prepared = (*node).type_ == NodeTag::T_TransactionStmt
            && (*node.cast::<pg_sys::TransactionStmt>()).kind
                == pg_sys::TransactionStmtKind::TRANS_STMT_COMMIT_PREPARED;
        let scope = O::enter(MayRaise::new(), &source, Stage::Utility);
        previous(plan, string, read_only, context, params, environment, destination, completion);
        if commits_prepared {
            O::committed_prepared(MayRaise::new());
        }
        O::leave(MayRaise::new(), scope, Stage::Utility);
        if is_watching {
            object_access::stop_watching();
        }
    }
}
