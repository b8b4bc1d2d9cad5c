//! Errors for users: a SQLSTATE, a lower-case message with the bad value, and a hint with the fix.

use std::fmt::Display;

pub use pgrx::PgSqlErrorCode as Code;
use pgrx::pg_sys;

use crate::pg::report;

pub type Result<T> = std::result::Result<T, Error>;

/// Raised as an `ERROR` when it reaches the SQL entry point.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub code: Code,
    pub message: String,
    pub detail: Option<String>,
    pub hint: String,
}

impl Error {
    pub fn new(code: Code, message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { code, message: message.into(), detail: None, hint: hint.into() }
    }

    #[must_use]
    pub fn with_detail(self, detail: impl Into<String>) -> Self {
        Self { detail: Some(detail.into()), ..self }
    }

    /// It unwinds like any error from `pg_sys`, so a guard must be above.
    pub fn raise(&self) -> ! {
        self.raise_as(self.code as i32)
    }

    /// With a packed SQLSTATE, which may be one that [`Code`] does not have.
    pub fn raise_as(&self, sqlstate: i32) -> ! {
        self.emit(pg_sys::PGERROR, sqlstate);
        // errfinish() does not return from an ERROR.
        std::process::abort()
    }

    pub fn warn(&self) {
        self.emit(pg_sys::WARNING, self.code as i32);
    }

    fn emit(&self, level: u32, sqlstate: i32) {
        report::emit(
            level,
            Some(sqlstate),
            &self.message,
            self.detail.as_deref(),
            Some(&self.hint),
        );
    }

    pub fn not_preloaded() -> Self {
        Self::new(
            Code::ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
            "pglockext must be loaded via shared_preload_libraries",
            "Add pglockext to shared_preload_libraries and restart the server.",
        )
    }

    pub fn out_of_memory() -> Self {
        Self::new(Code::ERRCODE_OUT_OF_MEMORY, "out of memory", "Give the server more memory.")
    }

    pub fn invalid_argument(name: &str, value: impl Display, hint: impl Into<String>) -> Self {
        Self::new(
            Code::ERRCODE_INVALID_PARAMETER_VALUE,
            format!("invalid value for argument \"{name}\": {value}"),
            hint,
        )
    }

    pub fn null_argument(name: &str) -> Self {
        Self::new(
            Code::ERRCODE_NULL_VALUE_NOT_ALLOWED,
            format!("argument \"{name}\" must not be null"),
            format!("Give \"{name}\" a value."),
        )
    }

    /// The SQL objects are not those that this library was built for.
    pub fn definition_mismatch(problem: impl Into<String>) -> Self {
        Self::new(
            Code::ERRCODE_INVALID_FUNCTION_DEFINITION,
            problem,
            "Run ALTER EXTENSION pglockext UPDATE, and restart the server if the library was replaced.",
        )
    }
}

/// Refuses an argument outside `range`, and names the range in the hint.
pub fn check_range<T: PartialOrd + Display>(
    name: &str,
    value: T,
    range: std::ops::RangeInclusive<T>,
) -> Result<T> {
    if range.contains(&value) {
        return Ok(value);
    }
    let hint = format!("Use a value from {} to {}.", range.start(), range.end());
    Err(Error::invalid_argument(name, value, hint))
}
