//! Subtransactions that catch errors, for what is only tried.

use std::ffi::CStr;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use pglockext_core::{Oid, TransactionId};
use pgrx::PgSqlErrorCode as Code;
use pgrx::pg_sys::panic::CaughtError;
use pgrx::pg_sys::{self, ErrorData};

use super::lease::Leased;
use crate::pg::text;

/// An error of the server, copied into the memory of the function that is being called.
pub struct Caught(Leased<*mut ErrorData>);

/// Runs `work`, and undoes it whether it returns or raises. Its memory is freed too.
pub fn rolled_back<T>(work: impl FnOnce() -> T) -> Result<T, Caught> {
    subtransaction(work, || false)
}

/// Runs `work` in a subtransaction, which is kept if it returns and `keep` agrees. `keep` is called
/// after an error too, while the locks are still held, and must not raise.
pub fn subtransaction<T>(
    work: impl FnOnce() -> T,
    keep: impl FnOnce() -> bool,
) -> Result<T, Caught> {
    // SAFETY: this is the sequence by which the server's own languages catch an error. The error
    // is copied out of its context and flushed before the rollback, which may raise another.
    unsafe {
        let (memory, owner) = (pg_sys::CurrentMemoryContext, pg_sys::CurrentResourceOwner);
        pg_sys::BeginInternalSubTransaction(std::ptr::null());
        let outcome = catch_unwind(AssertUnwindSafe(work));
        let is_kept = keep() && outcome.is_ok();
        pg_sys::MemoryContextSwitchTo(memory);
        let outcome = outcome.map_err(|payload| match payload.downcast_ref() {
            Some(CaughtError::PostgresError(_)) => {
                let error = pg_sys::CopyErrorData();
                pg_sys::FlushErrorState();
                Ok(Caught(Leased::new(error)))
            }
            _ => Err(payload),
        });
        if is_kept {
            pg_sys::ReleaseCurrentSubTransaction();
        } else {
            pg_sys::RollbackAndReleaseCurrentSubTransaction();
        }
        pg_sys::MemoryContextSwitchTo(memory);
        pg_sys::CurrentResourceOwner = owner;
        outcome.map_err(|caught| caught.unwrap_or_else(|payload| resume_unwind(payload)))
    }
}

/// Sets `lock_timeout` until the subtransaction ends.
pub fn set_lock_timeout(milliseconds: i32) {
    set_local(c"lock_timeout", &milliseconds.to_string());
}

/// As a superuser's `SET LOCAL`.
pub fn set_local(name: &CStr, value: &str) {
    let value = text::to_c_string(value);
    // SAFETY: both strings are terminated, and the server copies the value.
    unsafe {
        pg_sys::set_config_option(
            name.as_ptr(),
            value.as_ptr(),
            pg_sys::GucContext::PGC_SUSET,
            pg_sys::GucSource::PGC_S_SESSION,
            pg_sys::GucAction::GUC_ACTION_LOCAL,
            true,
            0,
            false,
        );
    }
}

/// Whether the catalog `classid` has no row `objid`. It may wait for a lock on that catalog.
pub fn is_missing_object(classid: Oid, objid: Oid) -> bool {
    let address =
        pg_sys::ObjectAddress { classId: classid.into(), objectId: objid.into(), objectSubId: 0 };
    // SAFETY: a transaction is open. A class that the server cannot describe raises an error.
    unsafe { pg_sys::getObjectDescription(&address, true) }.is_null()
}

/// The ID of the current subtransaction, if it has written.
pub fn own_xid() -> Option<TransactionId> {
    // SAFETY: a transaction is open.
    Some(unsafe { pg_sys::GetCurrentTransactionIdIfAny() }.into_inner()).filter(|&xid| xid != 0)
}

impl Caught {
    fn data(&mut self) -> &mut ErrorData {
        // SAFETY: the copy is ours alone, and the lease vouches for its memory.
        unsafe { &mut *self.0.get() }
    }

    pub fn is(&mut self, code: Code) -> bool {
        self.data().sqlerrcode == code as i32
    }

    /// Whether a cancel or a timeout raised it, and not code that merely uses their SQLSTATE.
    pub fn is_cancel(&mut self) -> bool {
        // SAFETY: the name is null or terminated.
        let function = unsafe { text::from_c_string(self.data().funcname) };
        self.is(Code::ERRCODE_QUERY_CANCELED) && function.as_deref() == Some("ProcessInterrupts")
    }

    pub fn sqlstate(&mut self) -> String {
        let code = self.data().sqlerrcode;
        (0..5).map(|place| char::from(b'0' + (code >> (6 * place) & 0x3f) as u8)).collect()
    }

    pub fn message(&mut self) -> String {
        // SAFETY: the message is null or terminated.
        unsafe { text::from_c_string(self.data().message) }.unwrap_or_default()
    }

    /// Makes the error's position refer to `source` rather than to the client's own query.
    pub fn point_into(&mut self, source: &CStr) {
        let error = self.data();
        if error.cursorpos > 0 {
            error.internalpos = std::mem::take(&mut error.cursorpos);
            error.internalquery = copy(error, source);
        }
    }

    /// The byte of `source` at which the error points. Ask before [`Self::point_into`].
    pub fn position_in(&mut self, source: &CStr) -> Option<usize> {
        let characters = Some(self.data().cursorpos).filter(|&position| position > 0)? - 1;
        let length = source.count_bytes() as i32;
        // SAFETY: the string has that length, and is in the database's encoding.
        Some(unsafe { pg_sys::pg_mbcharcliplen(source.as_ptr(), length, characters) } as usize)
    }

    /// Adds the outermost line of the error's context.
    pub fn add_context(&mut self, line: &str) {
        let error = self.data();
        // SAFETY: the context is null or terminated.
        let inner = unsafe { text::from_c_string(error.context) };
        let context = inner.map_or_else(|| line.to_owned(), |inner| format!("{inner}\n{line}"));
        error.context = copy(error, &text::to_c_string(&context));
    }

    /// Adds a detail and a hint where the server gave none.
    pub fn annotate(&mut self, detail: Option<&str>, hint: &str) {
        let error = self.data();
        if let Some(detail) = detail.filter(|_| error.detail.is_null()) {
            error.detail = copy(error, &text::to_c_string(detail));
        }
        if error.hint.is_null() {
            error.hint = copy(error, &text::to_c_string(hint));
        }
    }

    // Only some versions declare that ReThrowError() does not return.
    #[allow(unreachable_code)]
    pub fn rethrow(self) -> ! {
        // SAFETY: the error is a whole copy of one at level ERROR.
        unsafe { pg_sys::ReThrowError(self.0.get()) };
        std::process::abort()
    }
}

/// Copies a string into the error's own memory, so that it lasts as long.
fn copy(error: &ErrorData, string: &CStr) -> *mut std::ffi::c_char {
    // SAFETY: the string is terminated, and `CopyErrorData` named the context of the live copy.
    unsafe { pg_sys::MemoryContextStrdup(error.assoc_context, string.as_ptr()) }
}
