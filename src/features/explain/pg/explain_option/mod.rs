//! The `EXPLAIN` option `LOCKS`. Only PostgreSQL 18 lets an extension add one.

#[cfg(feature = "pg18")]
mod hooks;

use std::ffi::{CStr, c_char};
use std::ptr::null;

#[cfg(feature = "pg18")]
pub use hooks::install;
use pglockext_core::tag::{LockMode, LockTag};
use pgrx::pg_sys::{self, ExplainState};

use crate::pg::text;

/// Writes under each plan of one `EXPLAIN`, given the locks that the plan's range table names.
pub type Summarize = Box<dyn FnMut(&mut ExplainOutput, &[(LockTag, LockMode)])>;

#[cfg(not(feature = "pg18"))]
pub fn install(_begin: fn() -> Summarize) {}

/// The output of a running `EXPLAIN`, in any of its formats.
pub struct ExplainOutput(*mut ExplainState);

impl ExplainOutput {
    fn state(&mut self) -> &mut ExplainState {
        // SAFETY: an `Output` lasts only for one call of the hook.
        unsafe { &mut *self.0 }
    }

    pub fn is_text(&mut self) -> bool {
        self.state().format == pg_sys::ExplainFormat::EXPLAIN_FORMAT_TEXT
    }

    pub fn is_verbose(&mut self) -> bool {
        self.state().verbose
    }

    pub fn text(&mut self, label: &str, value: &str) {
        let (label, value) = (text::to_c_string(label), text::to_c_string(value));
        // SAFETY: the state is valid, and the strings are terminated and copied.
        unsafe { pg_sys::ExplainPropertyText(label.as_ptr(), value.as_ptr(), self.0) }
    }

    pub fn number(&mut self, label: &CStr, value: usize) {
        // SAFETY: as in `text`; a number need have no unit.
        unsafe { pg_sys::ExplainPropertyInteger(label.as_ptr(), null(), value as i64, self.0) }
    }

    /// For the text format.
    pub fn indented(&mut self, fill: impl FnOnce(&mut Self)) {
        self.state().indent += 1;
        fill(self);
        self.state().indent -= 1;
    }

    /// For the other formats: named properties.
    pub fn object(&mut self, name: &CStr, fill: impl FnOnce(&mut Self)) {
        self.group(name, name.as_ptr(), true, fill);
    }

    /// For the other formats: a list of [`Self::item`]s.
    pub fn list(&mut self, name: &CStr, fill: impl FnOnce(&mut Self)) {
        self.group(name, name.as_ptr(), false, fill);
    }

    pub fn item(&mut self, kind: &CStr, fill: impl FnOnce(&mut Self)) {
        self.group(kind, null(), true, fill);
    }

    fn group(
        &mut self,
        kind: &CStr,
        label: *const c_char,
        named: bool,
        fill: impl FnOnce(&mut Self),
    ) {
        // SAFETY: the state is valid, and the label is null or terminated.
        unsafe { pg_sys::ExplainOpenGroup(kind.as_ptr(), label, named, self.0) };
        fill(self);
        // SAFETY: as above.
        unsafe { pg_sys::ExplainCloseGroup(kind.as_ptr(), label, named, self.0) };
    }
}
