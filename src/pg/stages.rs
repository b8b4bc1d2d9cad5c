//! Takes SQL text through parsing, planning and execution, one stage at a time.
//!
//! Everything here lives in the current memory context and leaves its clean-up after an error to
//! the subtransaction, so use it inside [`super::dry_run::rolled_back`]. What is kept beyond that
//! panics when it is used.

use std::ffi::{CStr, c_int};
use std::ptr::null_mut;

use pgrx::pg_sys::{self, CmdType, NodeTag, TransactionStmtKind};

use super::lease::Leased;

/// What a statement does to the transaction or to the connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StatementKind {
    /// Without options.
    Begin,
    Commit,
    OtherTransactionControl,
    /// `COPY` from or to the client.
    ClientCopy,
    Ordinary,
}

#[derive(Clone, Copy)]
pub struct Parsed<'a> {
    source: &'a CStr,
    raw: Leased<*mut pg_sys::RawStmt>,
}

pub struct Analyzed<'a> {
    source: &'a CStr,
    queries: Leased<*mut pg_sys::List>,
    /// Under the same lease.
    parameters: *const [pg_sys::Oid],
    pub command: String,
    pub is_utility: bool,
}

pub struct Planned<'a> {
    source: &'a CStr,
    plans: Vec<Leased<*mut pg_sys::PlannedStmt>>,
    /// Under the same lease.
    parameters: *const [pg_sys::Oid],
}

/// # Safety
/// `list` is null or a list of pointers to `T`.
pub unsafe fn pointers<T>(list: *const pg_sys::List) -> Vec<*mut T> {
    // SAFETY: the caller's promise.
    unsafe {
        let Some(list) = list.as_ref() else { return Vec::new() };
        (0..list.length as usize).map(|at| (*list.elements.add(at)).ptr_value.cast()).collect()
    }
}

/// Finds and locks a relation, which the current user must own. 0 if it may be missing, and is.
///
/// # Safety
/// `name` is a valid node.
pub unsafe fn owned_relation(name: *const pg_sys::RangeVar, mode: u32, missing_ok: bool) -> u32 {
    unsafe extern "C-unwind" {
        fn RangeVarCallbackOwnsRelation(
            name: *const pg_sys::RangeVar,
            relid: pg_sys::Oid,
            old_relid: pg_sys::Oid,
            argument: *mut std::ffi::c_void,
        );
    }
    let flags = if missing_ok { pg_sys::RVROption::RVR_MISSING_OK } else { 0 };
    let check = Some(RangeVarCallbackOwnsRelation as _);
    // SAFETY: the caller's promise; this callback takes no argument.
    unsafe { pg_sys::RangeVarGetRelidExtended(name, mode as _, flags, check, null_mut()) }.to_u32()
}

/// Splits `source` into statements. This takes no lock.
pub fn parse(source: &CStr) -> Vec<Parsed<'_>> {
    // SAFETY: the text is terminated, and the parser returns a list of `RawStmt`.
    let statements = unsafe { pointers(pg_sys::pg_parse_query(source.as_ptr())) };
    statements.into_iter().map(|raw| Parsed { source, raw: Leased::new(raw) }).collect()
}

/// Such as `ALTER TABLE`.
///
/// # Safety
/// `node` is a statement or a `Query`.
unsafe fn command_of(node: *mut pg_sys::Node) -> String {
    // SAFETY: the caller's promise, and the name of a tag is a static string.
    let name = unsafe { CStr::from_ptr(pg_sys::GetCommandTagName(pg_sys::CreateCommandTag(node))) };
    name.to_string_lossy().into_owned()
}

/// Runs `stage` under a fresh snapshot, and makes what it wrote visible to the next.
fn with_snapshot<T>(stage: impl FnOnce() -> T) -> T {
    assert!(crate::pg::process::in_live_transaction());
    // SAFETY: a transaction is open. After an error, the rollback pops the snapshot.
    unsafe {
        pg_sys::PushActiveSnapshot(pg_sys::GetTransactionSnapshot());
        let result = stage();
        pg_sys::PopActiveSnapshot();
        pg_sys::CommandCounterIncrement();
        result
    }
}

impl<'a> Parsed<'a> {
    pub fn kind(&self) -> StatementKind {
        use TransactionStmtKind::{TRANS_STMT_BEGIN, TRANS_STMT_COMMIT, TRANS_STMT_START};
        // SAFETY: the node is cast only to the type that its tag names.
        unsafe {
            let node = (*self.raw.get()).stmt;
            match (*node).type_ {
                NodeTag::T_TransactionStmt => {
                    let control = &*node.cast::<pg_sys::TransactionStmt>();
                    match (control.kind, control.options.is_null()) {
                        (TRANS_STMT_BEGIN | TRANS_STMT_START, true) => StatementKind::Begin,
                        (TRANS_STMT_COMMIT, _) => StatementKind::Commit,
                        _ => StatementKind::OtherTransactionControl,
                    }
                }
                NodeTag::T_CopyStmt if (*node.cast::<pg_sys::CopyStmt>()).filename.is_null() => {
                    StatementKind::ClientCopy
                }
                _ => StatementKind::Ordinary,
            }
        }
    }

    /// The byte of the source at which it starts; before 18, with the comments ahead of it.
    pub fn start(&self) -> usize {
        // SAFETY: the lease vouches for the node.
        unsafe { (*self.raw.get()).stmt_location.max(0) as usize }
    }

    pub fn command(&self) -> String {
        // SAFETY: the node is a statement.
        unsafe { command_of((*self.raw.get()).stmt) }
    }

    /// The raw parse tree, which lasts as long as the memory that it was parsed in.
    pub fn node(&self) -> *mut pg_sys::Node {
        // SAFETY: the lease vouches for the node.
        unsafe { (*self.raw.get()).stmt }
    }

    /// If this is `CREATE INDEX CONCURRENTLY`, takes its lock on the table as its first step does.
    pub fn lock_for_concurrent_index(&self) -> bool {
        let node = self.node();
        // SAFETY: the node is cast only to the type that its tag names.
        unsafe {
            let index = node.cast::<pg_sys::IndexStmt>();
            let is_concurrent = (*node).type_ == NodeTag::T_IndexStmt && (*index).concurrent;
            if is_concurrent {
                owned_relation((*index).relation, pg_sys::ShareUpdateExclusiveLock, false);
            }
            is_concurrent
        }
    }

    /// Resolves names and applies views and rules. The types of parameters are inferred.
    pub fn analyze(self) -> Analyzed<'a> {
        let (source, mut types, mut count) = (self.source, null_mut(), 0);
        // SAFETY: the statement came from `source`, and the server leaves `count` types.
        with_snapshot(|| unsafe {
            let text = source.as_ptr();
            #[cfg(feature = "pg14")]
            let query =
                pg_sys::parse_analyze_varparams(self.raw.get(), text, &mut types, &mut count);
            #[cfg(not(feature = "pg14"))]
            let query = pg_sys::parse_analyze_varparams(
                self.raw.get(),
                text,
                &mut types,
                &mut count,
                null_mut(),
            );
            Analyzed {
                source,
                command: command_of(query.cast()),
                is_utility: (*query).commandType == CmdType::CMD_UTILITY,
                // Not copied: `$200000000` alone makes it huge, and our allocator cannot raise.
                parameters: std::ptr::slice_from_raw_parts(types, count as usize),
                queries: self.raw.derive(pg_sys::pg_rewrite_query(query)),
            }
        })
    }
}

impl<'a> Analyzed<'a> {
    pub fn has_parameters(&self) -> bool {
        !self.parameters.is_empty()
    }

    pub fn calls_volatile_function(&self) -> bool {
        // SAFETY: the walk takes a list of queries.
        unsafe { pg_sys::contain_volatile_functions(self.queries.get().cast()) }
    }

    /// Plans generically, and without parallel workers, whose locks would not be this process's.
    pub fn plan(self) -> Planned<'a> {
        // SAFETY: these are rewritten queries, for which the planner returns `PlannedStmt`s.
        let plans = with_snapshot(|| unsafe {
            pointers(pg_sys::pg_plan_queries(
                self.queries.get(),
                self.source.as_ptr(),
                0,
                null_mut(),
            ))
        });
        let plans = plans.into_iter().map(|plan| self.queries.derive(plan)).collect();
        Planned { source: self.source, plans, parameters: self.parameters }
    }
}

impl Planned<'_> {
    /// Executes the statement, and discards its rows.
    pub fn run(self) {
        for plan in self.plans.iter().map(|plan| plan.get()) {
            // SAFETY: a plan is run once, under a snapshot, in the order that the executor asks for.
            with_snapshot(|| unsafe {
                if (*plan).commandType == CmdType::CMD_UTILITY {
                    return self.run_utility(plan);
                }
                let query = self.describe(plan);
                let forward = pg_sys::ScanDirection::ForwardScanDirection;
                pg_sys::ExecutorStart(query, 0);
                #[cfg(feature = "pg18")]
                pg_sys::ExecutorRun(query, forward, 0);
                #[cfg(not(feature = "pg18"))]
                pg_sys::ExecutorRun(query, forward, 0, true);
                pg_sys::ExecutorFinish(query);
                pg_sys::ExecutorEnd(query);
                pg_sys::FreeQueryDesc(query);
            });
        }
    }

    /// Starts and stops the executor as `EXPLAIN` does, which also checks privileges.
    pub fn start_only(self) {
        #[cfg(any(feature = "pg14", feature = "pg15"))]
        let flags = pg_sys::EXEC_FLAG_EXPLAIN_ONLY;
        #[cfg(not(any(feature = "pg14", feature = "pg15")))]
        let flags = match self.parameters.len() {
            0 => pg_sys::EXEC_FLAG_EXPLAIN_ONLY,
            _ => pg_sys::EXEC_FLAG_EXPLAIN_ONLY | pg_sys::EXEC_FLAG_EXPLAIN_GENERIC,
        };
        for plan in self.plans.iter().map(|plan| plan.get()) {
            // SAFETY: as in `run`; with these flags the executor needs no more calls.
            with_snapshot(|| unsafe {
                if (*plan).commandType != CmdType::CMD_UTILITY {
                    let query = self.describe(plan);
                    pg_sys::ExecutorStart(query, flags as c_int);
                    open_written_indexes((*query).estate);
                    pg_sys::ExecutorEnd(query);
                    pg_sys::FreeQueryDesc(query);
                }
            });
        }
    }

    /// # Safety
    /// `plan` is one of `self.plans`, and is live.
    unsafe fn run_utility(&self, plan: *mut pg_sys::PlannedStmt) {
        let nested = pg_sys::ProcessUtilityContext::PROCESS_UTILITY_QUERY;
        let source = self.source.as_ptr();
        // SAFETY: the plan is one of ours, and every null here is optional.
        unsafe {
            let nowhere = pg_sys::None_Receiver;
            let (parameters, environment) = (null_mut(), null_mut());
            pg_sys::ProcessUtility(
                plan,
                source,
                false,
                nested,
                parameters,
                environment,
                nowhere,
                null_mut(),
            );
        }
    }

    /// Each parameter is NULL: before 16, pruning at start-up insists on some value.
    ///
    /// # Safety
    /// As for [`Self::run_utility`].
    unsafe fn describe(&self, plan: *mut pg_sys::PlannedStmt) -> *mut pg_sys::QueryDesc {
        // SAFETY: the list has a place for each parameter, and a snapshot is active.
        unsafe {
            let values = pg_sys::makeParamList(self.parameters.len() as c_int);
            for at in 0..self.parameters.len() {
                let ptype = *self.parameters.cast::<pg_sys::Oid>().add(at);
                let null =
                    pg_sys::ParamExternData { value: 0.into(), isnull: true, pflags: 0, ptype };
                (*values).params.as_mut_ptr().add(at).write(null);
            }
            let (source, snapshot) = (self.source.as_ptr(), pg_sys::GetActiveSnapshot());
            let nowhere = pg_sys::None_Receiver;
            pg_sys::CreateQueryDesc(
                plan,
                source,
                snapshot,
                null_mut(),
                nowhere,
                values,
                null_mut(),
                0,
            )
        }
    }
}

/// An `INSERT` locks its table's indexes only when it has a row, and these often fill the slots.
///
/// # Safety
/// `state` is that of a started executor, which closes the indexes when it ends.
unsafe fn open_written_indexes(state: *mut pg_sys::EState) {
    // SAFETY: the caller's promise.
    unsafe {
        for target in pointers::<pg_sys::ResultRelInfo>((*state).es_opened_result_relations) {
            let kind = (*(*(*target).ri_RelationDesc).rd_rel).relkind as u8;
            if kind == pg_sys::RELKIND_RELATION && (*target).ri_IndexRelationDescs.is_null() {
                pg_sys::ExecOpenIndices(target, false);
            }
        }
    }
}

/// Fires the triggers that would fire at commit. The rollback restores their timing.
pub fn fire_deferred_triggers() {
    let mut immediate = pg_sys::ConstraintsSetStmt {
        type_: NodeTag::T_ConstraintsSetStmt,
        constraints: null_mut(),
        deferred: false,
    };
    // SAFETY: this is the node for SET CONSTRAINTS ALL IMMEDIATE.
    with_snapshot(|| unsafe { pg_sys::AfterTriggerSetState(&mut immediate) });
}

pub fn is_serializable() -> bool {
    crate::pg::process::global!(XactIsoLevel) == pg_sys::XACT_SERIALIZABLE as c_int
}
