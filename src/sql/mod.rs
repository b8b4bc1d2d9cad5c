//! The calling convention: arguments in, and values or rows of named columns out.

#![allow(unsafe_code)]

mod args;
pub mod error;
mod rows;
mod span;
mod value;

use pgrx::pg_sys;

pub use args::Args;
pub use rows::{Row, Rows};
pub use value::{Interval, Time, Value, Xid};

use crate::sql::error::Result;

/// Exports a C function for the server to call.
macro_rules! export {
    ($symbol:ident, $call:path, $body:path) => {
        #[allow(unsafe_code)]
        const _: () = {
            #[unsafe(export_name = concat!("pg_finfo_", stringify!($symbol)))]
            extern "C" fn convention() -> &'static pgrx::pg_sys::Pg_finfo_record {
                &pgrx::pg_sys::Pg_finfo_record { api_version: 1 }
            }

            #[unsafe(no_mangle)]
            unsafe extern "C-unwind" fn $symbol(
                call: pgrx::pg_sys::FunctionCallInfo,
            ) -> pgrx::pg_sys::Datum {
                // SAFETY: the server passes a valid call, and the guard ends all unwinding here.
                unsafe { pgrx::pgrx_extern_c_guard(|| $call(call, $body)) }
            }
        };
    };
}

/// Exports `fn(&Args, &mut Rows) -> Result<()>` as a set-returning function.
macro_rules! sql_rows {
    ($symbol:ident, $body:path) => {
        $crate::sql::export!($symbol, $crate::sql::call_rows, $body);
    };
}

/// Exports `fn(&Args) -> Result<impl Into<Value>>` as a scalar function or a procedure.
macro_rules! sql_value {
    ($symbol:ident, $body:path) => {
        $crate::sql::export!($symbol, $crate::sql::call_value, $body);
    };
}

pub(crate) use {export, sql_rows, sql_value};

/// # Safety
/// `call` is the server's current call of a function, and a guard is above.
pub unsafe fn call_rows(
    call: pg_sys::FunctionCallInfo,
    body: fn(&Args, &mut Rows) -> Result<()>,
) -> pg_sys::Datum {
    // SAFETY: the caller's promise.
    let (args, rows) = unsafe { (Args::new(call), Rows::new(call)) };
    match rows.and_then(|mut rows| body(&args, &mut rows)) {
        Ok(()) => pg_sys::Datum::from(0),
        Err(error) => error.raise(),
    }
}

/// # Safety
/// As for [`call_rows`].
pub unsafe fn call_value<T: Into<Value<'static>>>(
    call: pg_sys::FunctionCallInfo,
    body: fn(&Args) -> Result<T>,
) -> pg_sys::Datum {
    // SAFETY: the caller's promise.
    unsafe {
        let result_type = pg_sys::get_func_rettype((*(*call).flinfo).fn_oid);
        match body(&Args::new(call)).and_then(|value| value.into().datum(result_type)) {
            Ok(datum) => {
                (*call).isnull = datum.is_none();
                datum.unwrap_or(pg_sys::Datum::from(0))
            }
            Err(error) => error.raise(),
        }
    }
}
