//! Runs statements in a worker as the server runs them for a client. SPI would refuse `BEGIN` and
//! `VACUUM`, and would make every statement a nested one.

use std::ffi::{CStr, c_char, c_int};
use std::panic::AssertUnwindSafe;
use std::ptr::null_mut;

use pglockext_core::Oid;
use pglockext_load::fault::Fault;
use pgrx::pg_sys::{self, BackendState, panic::CaughtError};

pub use super::receiver::QueryOutput;
use super::receiver::Receiver;
pub use super::statement::PreparedPlan;
use super::two_phase::Journal;
use super::{server, statement};
use crate::pg::clock::monotonic_nanos;
use crate::pg::text;
use crate::pg::waiting::STATEMENT_TIMEOUT;
use crate::sql::error::{Code, Error};

unsafe extern "C-unwind" {
    fn enable_timeout_after(id: c_int, milliseconds: c_int);
    fn disable_timeout(id: c_int, keep_indicator: bool);
    fn disable_all_timeouts(keep_indicators: bool);
}

#[derive(Clone, Copy, Default)]
pub struct SessionOptions {
    /// Keep the last row for the caller.
    pub keeps_row: bool,
    /// The next statement belongs to the same implicit transaction.
    pub joins_next: bool,
}

/// Its methods raise the server's errors, so call them inside [`Session::attempt`].
pub struct Session {
    receiver: Receiver,
    /// Between `StartTransactionCommand` and `CommitTransactionCommand`.
    in_command: bool,
    in_implicit_block: bool,
    /// Nanoseconds spent in planning, or in fetching a cached plan.
    pub plan_time: u64,
    /// Whether a transaction was given an XID.
    pub wrote: bool,
    pub journal: Journal,
}

fn new_memory(name: &'static CStr) -> pg_sys::MemoryContext {
    let (first, largest) = (pg_sys::ALLOCSET_DEFAULT_INITSIZE, pg_sys::ALLOCSET_DEFAULT_MAXSIZE);
    // SAFETY: the name is static, as the server requires.
    unsafe {
        pg_sys::AllocSetContextCreateInternal(
            pg_sys::TopMemoryContext,
            name.as_ptr(),
            0,
            first as _,
            largest as _,
        )
    }
}

impl Session {
    /// The one session of a worker that has connected.
    pub fn new() -> Self {
        // Each message resets the context, which must not be one that the server is using.
        assert!(crate::pg::process::global!(MessageContext).is_null());
        // SAFETY: both contexts are new, and are never deleted.
        let receiver = unsafe {
            pg_sys::MessageContext = new_memory(c"MessageContext");
            Receiver::new(new_memory(c"pglockext load row"))
        };
        Self {
            receiver,
            in_command: false,
            in_implicit_block: false,
            plan_time: 0,
            wrote: false,
            journal: Journal::default(),
        }
    }

    /// Runs `work`. If that fails or raises, any open transaction is rolled back.
    pub fn attempt<T>(
        &mut self,
        work: impl FnOnce(&mut Self) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let result = pgrx::PgTryBuilder::new(AssertUnwindSafe(|| work(self)))
            .catch_others(|error| match error {
                CaughtError::PostgresError(_) => Err(current_error()),
                other => other.rethrow(),
            })
            .execute();
        if result.is_err() {
            self.recover();
        }
        result
    }

    /// As a Query message with one statement.
    pub fn execute(&mut self, sql: &str, options: SessionOptions) -> &QueryOutput {
        // SAFETY: these are the server's own steps, and what they allocate lasts until the next message.
        unsafe {
            let sql = self.begin_message(|| statement::copy_to_server(sql).cast_const(), options);
            let raw = statement::parse(sql);
            self.note_if_prepare(raw);
            let plans = statement::with_snapshot(raw, || {
                let queries = statement::analyze(raw, sql);
                self.timed(|| statement::plan(queries, sql))
            });
            let portal = unnamed_portal();
            let tag = pg_sys::CreateCommandTag((*raw).stmt);
            pg_sys::PortalDefineQuery(portal, null_mut(), sql, tag, plans, null_mut());
            statement::run(portal, null_mut(), self.receiver.open(options.keeps_row));
            self.end_message(options.joins_next && leaves_command_open(raw));
        }
        &self.receiver.output
    }

    pub fn prepare(&mut self, sql: &str) -> PreparedPlan {
        // SAFETY: as in `execute`.
        unsafe {
            let sql = self.begin_message(
                || statement::copy_to_server(sql).cast_const(),
                SessionOptions::default(),
            );
            let prepared = statement::prepare(sql);
            self.end_message(self.in_implicit_block);
            prepared
        }
    }

    /// As Bind, Execute and Sync.
    pub fn execute_prepared(
        &mut self,
        prepared: PreparedPlan,
        values: &[Option<String>],
        options: SessionOptions,
    ) -> &QueryOutput {
        let source = prepared.0;
        // SAFETY: as in `execute`. Nothing can raise between taking the plan and giving it to the
        // portal, which releases it.
        unsafe {
            let sql = self.begin_message(|| (*source).query_string, options);
            statement::report_query_id(prepared);
            self.note_if_prepare((*source).raw_parse_tree);
            let portal = unnamed_portal();
            let parameters = statement::with_snapshot((*source).raw_parse_tree, || {
                let parameters = statement::bind(prepared, values);
                let plan = self
                    .timed(|| pg_sys::GetCachedPlan(source, parameters, null_mut(), null_mut()));
                pg_sys::PortalDefineQuery(
                    portal,
                    null_mut(),
                    sql,
                    (*source).commandTag,
                    (*plan).stmt_list,
                    plan,
                );
                parameters
            });
            statement::run(portal, parameters, self.receiver.open(options.keeps_row));
            self.end_message(options.joins_next && leaves_command_open((*source).raw_parse_tree));
        }
        &self.receiver.output
    }

    /// Runs each statement of `sql` as a message of its own.
    pub fn execute_all(&mut self, sql: &str) {
        let sql = text::to_c_string(sql);
        // SAFETY: a transaction is open.
        for statement in self.in_transaction(|| unsafe { statement::split(&sql) }) {
            self.execute(statement.trim(), SessionOptions::default());
        }
    }

    /// `SET`, for the rest of the session.
    pub fn set(&mut self, name: &str, value: &str) {
        self.in_transaction(|| server::set_option(name, value, true));
    }

    pub fn database_oid(&mut self, name: &str) -> Option<Oid> {
        let name = text::to_c_string(name);
        // SAFETY: a transaction is open.
        let oid = self.in_transaction(|| unsafe { pg_sys::get_database_oid(name.as_ptr(), true) });
        Some(oid.to_u32()).filter(|&oid| oid != 0)
    }

    /// Whether a `BEGIN` awaits its `COMMIT`.
    pub fn in_transaction_block(&self) -> bool {
        // SAFETY: it reads this process's state.
        unsafe { pg_sys::IsTransactionBlock() }
    }

    /// Drops a cancel that arrived while no statement ran.
    pub fn forget_cancel(&self) {
        // SAFETY: the flag is this process's own.
        unsafe { (&raw mut pg_sys::QueryCancelPending).write_volatile(0) }
    }

    /// # Safety
    /// `raw` is a parsed statement, and a transaction is open.
    unsafe fn note_if_prepare(&mut self, raw: *mut pg_sys::RawStmt) {
        // SAFETY: a node's tag tells its type, and PREPARE TRANSACTION has a GID.
        let (xid, gid) = unsafe {
            let control = (*raw).stmt.cast::<pg_sys::TransactionStmt>();
            if leaves_command_open(raw)
                || (*control).kind != pg_sys::TransactionStmtKind::TRANS_STMT_PREPARE
            {
                return;
            }
            (pg_sys::GetTopTransactionId().into_inner(), CStr::from_ptr((*control).gid))
        };
        if let Err(error) = self.journal.add(xid, gid.to_bytes()) {
            Error::new(
                Code::ERRCODE_DISK_FULL,
                format!("could not record a prepared transaction: {error}"),
                "Check that the data directory has room and can be written.",
            )
            .raise()
        }
    }

    fn in_transaction<T>(&mut self, work: impl FnOnce() -> T) -> T {
        // SAFETY: the message is static, and the two calls pair up.
        unsafe {
            self.begin_message(|| c"".as_ptr(), SessionOptions::default());
            let result = work();
            self.end_message(false);
            result
        }
    }

    fn timed<T>(&mut self, work: impl FnOnce() -> T) -> T {
        let start = monotonic_nanos();
        let result = work();
        self.plan_time += monotonic_nanos() - start;
        result
    }

    /// `text` runs in the fresh message context, and gives a string that lasts as long.
    unsafe fn begin_message(
        &mut self,
        text: impl FnOnce() -> *const c_char,
        options: SessionOptions,
    ) -> *const c_char {
        // SAFETY: nothing of the previous message is in use.
        unsafe {
            pg_sys::CurrentMemoryContext = pg_sys::MessageContext;
            pg_sys::MemoryContextReset(pg_sys::MessageContext);
            let sql = text();
            pg_sys::SetCurrentStatementStartTimestamp();
            pg_sys::debug_query_string = sql;
            pg_sys::pgstat_report_activity(BackendState::STATE_RUNNING, sql);
            if !std::mem::replace(&mut self.in_command, true) {
                pg_sys::StartTransactionCommand();
            }
            if options.joins_next {
                pg_sys::BeginImplicitTransactionBlock();
                self.in_implicit_block = true;
            }
            if pg_sys::StatementTimeout > 0 {
                enable_timeout_after(STATEMENT_TIMEOUT, pg_sys::StatementTimeout);
            }
            pg_sys::CurrentMemoryContext = pg_sys::MessageContext;
            pgrx::check_for_interrupts!();
            sql
        }
    }

    unsafe fn end_message(&mut self, keeps_open: bool) {
        // SAFETY: `begin_message` started a command.
        unsafe {
            disable_timeout(STATEMENT_TIMEOUT, false);
            self.wrote = self.wrote || pg_sys::GetTopTransactionIdIfAny().into_inner() != 0;
            if keeps_open {
                return pg_sys::CommandCounterIncrement();
            }
            if std::mem::take(&mut self.in_implicit_block) {
                pg_sys::EndImplicitTransactionBlock();
            }
            pg_sys::CommitTransactionCommand();
            self.become_idle();
        }
    }

    fn recover(&mut self) {
        // SAFETY: this is the server's own recovery from an error, followed by a ROLLBACK.
        unsafe {
            pg_sys::InterruptHoldoffCount += 1;
            disable_all_timeouts(false);
            self.forget_cancel();
            pg_sys::AbortCurrentTransaction();
            pg_sys::PortalErrorCleanup();
            if !pg_sys::MyReplicationSlot.is_null() {
                pg_sys::ReplicationSlotRelease();
            }
            pg_sys::jit_reset_after_error();
            pg_sys::AbortOutOfAnyTransaction();
            self.in_implicit_block = false;
            self.become_idle();
            pg_sys::InterruptHoldoffCount -= 1;
        }
    }

    unsafe fn become_idle(&mut self) {
        self.in_command = false;
        // SAFETY: no command is in progress.
        unsafe {
            pg_sys::debug_query_string = null_mut();
            pg_sys::InvalidateCatalogSnapshotConditionally();
            if self.in_transaction_block() {
                pg_sys::pgstat_report_activity(BackendState::STATE_IDLEINTRANSACTION, null_mut());
            } else {
                pg_sys::pgstat_report_stat(false);
                pg_sys::pgstat_report_activity(BackendState::STATE_IDLE, null_mut());
            }
        }
    }
}

/// Transaction control ends its command even in the middle of an implicit transaction.
unsafe fn leaves_command_open(raw: *mut pg_sys::RawStmt) -> bool {
    // SAFETY: the caller passes a parsed statement.
    unsafe { (*(*raw).stmt).type_ != pg_sys::NodeTag::T_TransactionStmt }
}

unsafe fn unnamed_portal() -> pg_sys::Portal {
    // SAFETY: a transaction is open, and the portal is new.
    unsafe {
        let portal = pg_sys::CreatePortal(c"".as_ptr(), true, true);
        (*portal).visible = false;
        portal
    }
}

/// The error being handled. pgrx's copy has lost an unknown SQLSTATE and any text that is not UTF-8.
fn current_error() -> Fault {
    // SAFETY: the error has not been flushed yet. The copy goes with the next message.
    unsafe {
        pg_sys::CurrentMemoryContext = pg_sys::MessageContext;
        fault_of(&*pg_sys::CopyErrorData())
    }
}

/// # Safety
/// The server filled in `error`.
pub(super) unsafe fn fault_of(error: &pg_sys::ErrorData) -> Fault {
    // SAFETY: each string is null or terminated.
    unsafe {
        let read = |string| text::from_c_string(string).unwrap_or_default();
        Fault::new(
            &read(pg_sys::unpack_sql_state(error.sqlerrcode)),
            &read(error.message),
            &read(error.hint),
        )
    }
}
