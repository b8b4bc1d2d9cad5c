//! The error that the server is raising: where it comes from, and adding to its detail.

use std::ffi::{CStr, c_char, c_int};

use pgrx::pg_sys;

use super::text;
use super::waiting::OpenReport;

unsafe extern "C-unwind" {
    fn errdetail_internal(format: *const c_char, ...) -> c_int;
    safe fn pg_get_client_encoding() -> c_int;
}

/// What is the same in every language.
#[derive(Clone, Copy)]
pub struct Raised<'a> {
    /// The server's source file, without its folder.
    pub file: &'a [u8],
    pub function: &'a [u8],
    pub detail: &'a CStr,
}

impl OpenReport {
    /// `None` for a report that is no error.
    pub fn raised(&self) -> Option<Raised<'_>> {
        let report = self.copy().filter(|it| it.elevel >= pg_sys::PGERROR as c_int)?;
        // SAFETY: each is null or a string that lasts as long as the copy.
        let text =
            |it: *const c_char| unsafe { if it.is_null() { c"" } else { CStr::from_ptr(it) } };
        Some(Raised {
            file: text(report.filename).to_bytes(),
            function: text(report.funcname).to_bytes(),
            detail: text(report.detail),
        })
    }

    /// Puts `more` after the detail of `raised`, on the same line. It needs a guard above it.
    pub fn add_detail(&self, raised: Raised<'_>, more: &str) {
        // A character that the client's encoding lacks would fail the report as it is sent.
        let is_converted = pg_get_client_encoding() != c_int::from(text::server_encoding());
        let is_safe = |it: char| {
            !it.is_control()
                && !matches!(it, '\u{2028}' | '\u{2029}')
                && (it.is_ascii() || !is_converted)
        };
        let more: String = more.chars().map(|it| if is_safe(it) { it } else { '?' }).collect();
        let more = text::to_c_string(&more);
        let format = if raised.detail.is_empty() { c"%s%s" } else { c"%s %s" };
        let (old, more) = (raised.detail.as_ptr(), more.as_ptr());
        // SAFETY: a report is open, and the server copies the strings. The closure owns nothing.
        unsafe {
            pg_sys::ffi::pg_guard_ffi_boundary(|| errdetail_internal(format.as_ptr(), old, more));
        }
    }
}
