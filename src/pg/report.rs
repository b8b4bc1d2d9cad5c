//! Messages to the client and the log, in the server's encoding.

use std::ffi::{c_char, c_int};

use pgrx::{PgSqlErrorCode as Code, pg_sys};

use super::text;

unsafe extern "C-unwind" {
    fn errstart(level: c_int, domain: *const c_char) -> bool;
    fn errcode(code: c_int) -> c_int;
    fn errmsg_internal(format: *const c_char, ...) -> c_int;
    fn errdetail_internal(format: *const c_char, ...) -> c_int;
    fn errhint(format: *const c_char, ...) -> c_int;
    fn errhidestmt(hide: bool) -> c_int;
    fn errfinish(file: *const c_char, line: c_int, function: *const c_char);
}

/// Ends this backend, without allocating.
#[cold]
pub(super) fn out_of_memory() -> ! {
    unsafe extern "C" {
        fn LWLockReleaseAll();
    }
    // SAFETY: this is the calling sequence of ereport(), which for FATAL exits and never unwinds.
    // The exit callbacks take our locks, so none may be left held.
    unsafe {
        LWLockReleaseAll();
        if errstart(pg_sys::FATAL as c_int, std::ptr::null()) {
            errcode(Code::ERRCODE_OUT_OF_MEMORY as c_int);
            errmsg_internal(c"pglockext is out of memory".as_ptr());
            errhint(c"Give the server more memory.".as_ptr());
            errfinish(c"pglockext".as_ptr(), 0, c"allocate".as_ptr());
        }
    }
    std::process::abort()
}

pub fn notice(message: &str) {
    emit(pg_sys::NOTICE, None, message, None, None);
}

/// Writes to the server's log alone, and without the current statement.
pub fn log(message: &str, hint: Option<&str>) {
    emit(pg_sys::LOG_SERVER_ONLY, None, message, None, hint);
}

pub fn log_with_detail(message: &str, detail: &str) {
    emit(pg_sys::LOG_SERVER_ONLY, None, message, Some(detail), None);
}

/// An `ERROR` unwinds like any from `pg_sys`, so a guard must be above.
pub fn emit(
    level: u32,
    code: Option<c_int>,
    message: &str,
    detail: Option<&str>,
    hint: Option<&str>,
) {
    let message = text::to_c_string(message);
    let (detail, hint) = (detail.map(text::to_c_string), hint.map(text::to_c_string));
    let (message, detail, hint) = (message.as_c_str(), detail.as_deref(), hint.as_deref());
    // SAFETY: this is the calling sequence of ereport(), with "%s" for every format. The closure
    // owns nothing, so the boundary may turn a longjmp out of it into unwinding.
    unsafe {
        pg_sys::ffi::pg_guard_ffi_boundary(|| {
            if !errstart(level as c_int, std::ptr::null()) {
                return;
            }
            if let Some(code) = code {
                errcode(code);
            }
            errmsg_internal(c"%s".as_ptr(), message.as_ptr());
            if let Some(detail) = detail {
                errdetail_internal(c"%s".as_ptr(), detail.as_ptr());
            }
            if let Some(hint) = hint {
                errhint(c"%s".as_ptr(), hint.as_ptr());
            }
            errhidestmt(level == pg_sys::LOG_SERVER_ONLY);
            errfinish(c"pglockext".as_ptr(), 0, c"report".as_ptr());
        });
    }
}
