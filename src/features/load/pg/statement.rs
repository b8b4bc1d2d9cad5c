//! The steps from a statement's text to a portal, in the order that the server takes them for a
//! client, so that they take the same locks. All need an open transaction, and allocate in the
//! current memory context.

use std::ffi::{CStr, c_char, c_int};
use std::ptr::null_mut;

use pgrx::pg_sys::{self, List, RawStmt};

use crate::pg::text;
use crate::sql::error::{Code, Error};

const PLAN_OPTIONS: c_int = pg_sys::CURSOR_OPT_PARALLEL_OK as c_int;

/// A plan cache entry, which lasts as long as the process.
#[derive(Clone, Copy)]
pub struct PreparedPlan(pub(super) *mut pg_sys::CachedPlanSource);

unsafe fn items<'a, T>(list: *mut List) -> &'a [*mut T] {
    // SAFETY: the caller passes a list of pointers, whose cells are the size of a pointer.
    unsafe {
        list.as_ref().map_or(&[], |list| {
            std::slice::from_raw_parts(list.elements.cast(), list.length as usize)
        })
    }
}

/// The statements of `sql`, as the server's parser divides it.
pub(super) unsafe fn split(sql: &CStr) -> Vec<String> {
    // SAFETY: the parser returns a list of raw statements.
    let statements =
        unsafe { items::<RawStmt>(pg_sys::pg_parse_query(sql.as_ptr())).iter().map(|&raw| &*raw) };
    let text_of = |raw: &RawStmt| {
        let rest = sql.to_bytes().get(raw.stmt_location as usize..).unwrap_or_default();
        let own = rest.get(..raw.stmt_len as usize).filter(|own| !own.is_empty()).unwrap_or(rest);
        text::decode_local(own).into_owned()
    };
    statements.map(text_of).collect()
}

fn refuse(message: &str, hint: &str) -> ! {
    Error::new(Code::ERRCODE_FEATURE_NOT_SUPPORTED, message, hint).raise()
}

pub(super) unsafe fn parse(sql: *const c_char) -> *mut RawStmt {
    // SAFETY: the caller passes a terminated string; a node's tag tells its type.
    unsafe {
        let &[raw] = items::<RawStmt>(pg_sys::pg_parse_query(sql)) else {
            refuse(
                "a command must be exactly one statement",
                "End each statement with a semicolon.",
            )
        };
        let node = (*raw).stmt;
        // Without a client these would use the server's own standard streams.
        if (*node).type_ == pg_sys::NodeTag::T_CopyStmt
            && (*node.cast::<pg_sys::CopyStmt>()).filename.is_null()
        {
            refuse(
                "COPY from stdin or to stdout is not supported in a load run",
                "Use INSERT or SELECT.",
            )
        }
        raw
    }
}

/// Runs `work` under a snapshot, if the statement needs one before it is executed.
pub(super) unsafe fn with_snapshot<T>(raw: *mut RawStmt, work: impl FnOnce() -> T) -> T {
    // SAFETY: a transaction is open. After an error, its abort pops the snapshot.
    unsafe {
        if !pg_sys::analyze_requires_snapshot(raw) {
            return work();
        }
        pg_sys::PushActiveSnapshot(pg_sys::GetTransactionSnapshot());
        let result = work();
        pg_sys::PopActiveSnapshot();
        result
    }
}

pub(super) unsafe fn analyze(raw: *mut RawStmt, sql: *const c_char) -> *mut List {
    #[cfg(feature = "pg14")]
    use pg_sys::pg_analyze_and_rewrite as analyze_and_rewrite;
    #[cfg(not(feature = "pg14"))]
    use pg_sys::pg_analyze_and_rewrite_fixedparams as analyze_and_rewrite;
    // SAFETY: `raw` was parsed from `sql`.
    unsafe { analyze_and_rewrite(raw, sql, null_mut::<pg_sys::Oid>(), 0, null_mut()) }
}

pub(super) unsafe fn plan(queries: *mut List, sql: *const c_char) -> *mut List {
    // SAFETY: the queries were analyzed from `sql`.
    unsafe { pg_sys::pg_plan_queries(queries, sql, PLAN_OPTIONS, null_mut()) }
}

/// As a Parse message that leaves the parameters' types to the server.
pub(super) unsafe fn prepare(sql: *const c_char) -> PreparedPlan {
    let (mut types, mut count) = (null_mut(), 0);
    // SAFETY: the caller passes a terminated string. The cache copies everything that it keeps.
    unsafe {
        let raw = parse(sql);
        let source = pg_sys::CreateCachedPlan(raw, sql, pg_sys::CreateCommandTag((*raw).stmt));
        #[cfg(feature = "pg14")]
        let analyze = || {
            pg_sys::pg_rewrite_query(pg_sys::parse_analyze_varparams(
                raw, sql, &mut types, &mut count,
            ))
        };
        #[cfg(not(feature = "pg14"))]
        let analyze = || {
            pg_sys::pg_analyze_and_rewrite_varparams(raw, sql, &mut types, &mut count, null_mut())
        };
        let queries = with_snapshot(raw, analyze);
        pg_sys::CompleteCachedPlan(
            source,
            queries,
            null_mut(),
            types,
            count,
            None,
            null_mut(),
            PLAN_OPTIONS,
            true,
        );
        pg_sys::SaveCachedPlan(source);
        PreparedPlan(source)
    }
}

/// Shows the statement's query id in pg_stat_activity while it waits for its plan's locks.
pub(super) unsafe fn report_query_id(prepared: PreparedPlan) {
    // SAFETY: a cache entry has a list of queries, which is empty while it is invalid.
    unsafe {
        if let Some(&query) = items::<pg_sys::Query>((*prepared.0).query_list).first() {
            pg_sys::pgstat_report_query_id((*query).queryId, false);
        }
    }
}

/// As a Bind message with parameters in text form.
pub(super) unsafe fn bind(
    prepared: PreparedPlan,
    values: &[Option<String>],
) -> pg_sys::ParamListInfo {
    // SAFETY: the entry has `num_params` types, and the new list as many places.
    unsafe {
        let source = &*prepared.0;
        let count = source.num_params as usize;
        if count != values.len() {
            refuse(
                "a statement has parameters that are not variables",
                "Write :name in place of $n.",
            )
        }
        if count == 0 {
            return null_mut();
        }
        let list = pg_sys::makeParamList(source.num_params);
        for (index, (place, value)) in
            (*list).params.as_mut_slice(count).iter_mut().zip(values).enumerate()
        {
            let ptype = *source.param_types.add(index);
            let (mut input, mut io_parameter) = (pg_sys::InvalidOid, pg_sys::InvalidOid);
            pg_sys::getTypeInputInfo(ptype, &mut input, &mut io_parameter);
            let string = value.as_deref().map_or(null_mut(), |value| copy_to_server(value));
            let datum = pg_sys::OidInputFunctionCall(input, string, io_parameter, -1);
            let pflags = pg_sys::PARAM_FLAG_CONST as u16;
            *place =
                pg_sys::ParamExternData { value: datum, isnull: value.is_none(), pflags, ptype };
        }
        list
    }
}

/// A terminated copy in the database's encoding.
pub(super) unsafe fn copy_to_server(string: &str) -> *mut c_char {
    let bytes = text::encode(string);
    // SAFETY: at most this many bytes are read.
    unsafe { pg_sys::pnstrdup(bytes.as_ptr().cast(), bytes.len()) }
}

/// Starts a defined portal, runs it to its end as a top-level statement, and drops it.
pub(super) unsafe fn run(
    portal: pg_sys::Portal,
    parameters: pg_sys::ParamListInfo,
    rows: *mut pg_sys::DestReceiver,
) {
    let mut completion = pg_sys::QueryCompletion::default();
    // SAFETY: the portal is defined, and the parameters and the receiver outlive it.
    unsafe {
        pg_sys::PortalStart(portal, parameters, 0, null_mut());
        #[cfg(feature = "pg18")]
        pg_sys::PortalRun(portal, std::ffi::c_long::MAX, true, rows, rows, &mut completion);
        #[cfg(not(feature = "pg18"))]
        pg_sys::PortalRun(portal, std::ffi::c_long::MAX, true, true, rows, rows, &mut completion);
        pg_sys::PortalDrop(portal, false);
    }
}
