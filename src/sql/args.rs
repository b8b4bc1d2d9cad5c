//! A function's arguments, read by the names in its SQL declaration.

use pgrx::pg_sys::{self, Datum, Oid};

use super::error::{Error, Result};
use super::value::{Interval, Time};
use crate::pg::text;

pub struct Args {
    call: pg_sys::FunctionCallInfo,
}

/// A Rust type that an argument can be read as.
pub trait FromArgument: Sized {
    const TYPE: Oid;

    /// # Safety
    /// `datum` is a value of [`Self::TYPE`].
    unsafe fn read(datum: Datum) -> Self;
}

impl Args {
    /// # Safety
    /// `call` is the server's current call of a function, and outlives the result.
    pub(super) unsafe fn new(call: pg_sys::FunctionCallInfo) -> Self {
        Self { call }
    }

    pub fn raw(&self) -> pg_sys::FunctionCallInfo {
        self.call
    }

    /// The argument, which must be declared and must not be NULL.
    pub fn required<T: FromArgument>(&self, name: &str) -> Result<T> {
        self.optional(name)?.ok_or_else(|| match self.find(name) {
            Some(_) => Error::null_argument(name),
            None => mismatch(name),
        })
    }

    /// The argument, or `None` if it is NULL or not declared. An older installation does not
    /// declare the arguments of a later release, so read those here and supply their defaults.
    pub fn optional<T: FromArgument>(&self, name: &str) -> Result<Option<T>> {
        match self.find(name) {
            None => Ok(None),
            Some((_, declared)) if declared != T::TYPE => Err(mismatch(name)),
            Some((argument, _)) => {
                // SAFETY: the argument is of its declared type.
                Ok((!argument.isnull).then(|| unsafe { T::read(argument.value) }))
            }
        }
    }

    /// A `text` argument, cast to `oid[]`.
    pub fn parsed_as_oids(&self, name: &str) -> Result<Vec<Option<u32>>> {
        let literal = text::to_c_string(&self.required::<String>(name)?);
        let (input, literal) = (pg_sys::F_ARRAY_IN.into(), literal.as_ptr().cast_mut());
        // SAFETY: array_in() does not change the string, and returns an array of the given type.
        Ok(unsafe { Vec::read(pg_sys::OidInputFunctionCall(input, literal, pg_sys::OIDOID, -1)) })
    }

    /// The argument as the server prints it, for an error message.
    pub fn shown(&self, name: &str) -> String {
        let Some((argument, declared)) = self.find(name).filter(|(it, _)| !it.isnull) else {
            return "NULL".into();
        };
        let (mut output, mut is_varlena) = (pg_sys::InvalidOid, false);
        // SAFETY: the argument is of its declared type, whose output function this is.
        unsafe {
            pg_sys::getTypeOutputInfo(declared, &mut output, &mut is_varlena);
            text::from_c_string(pg_sys::OidOutputFunctionCall(output, argument.value))
        }
        .unwrap_or_default()
    }

    /// Input arguments are declared before output columns, so their positions are those of the call.
    fn find(&self, name: &str) -> Option<(pg_sys::NullableDatum, Oid)> {
        let (mut types, mut names, mut modes) =
            (std::ptr::null_mut(), std::ptr::null_mut(), std::ptr::null_mut());
        // SAFETY: the tuple is pinned while it is read, and each array that is not null has `count` items.
        unsafe {
            let cache = pg_sys::SysCacheIdentifier::PROCOID;
            let function =
                pg_sys::SearchSysCache1(cache as _, (*(*self.call).flinfo).fn_oid.into());
            function.as_ref()?;
            let count = pg_sys::get_func_arg_info(function, &mut types, &mut names, &mut modes);
            pg_sys::ReleaseSysCache(function);
            names.as_ref()?;
            let is_wanted =
                |&i: &usize| std::ffi::CStr::from_ptr(*names.add(i)).to_bytes() == name.as_bytes();
            let position = (0..count as usize).find(is_wanted)?;
            let arguments = (*self.call).args.as_slice((*self.call).nargs as usize);
            Some((*arguments.get(position)?, *types.add(position)))
        }
    }
}

fn mismatch(name: &str) -> Error {
    Error::definition_mismatch(format!("argument \"{name}\" is not as expected"))
}

macro_rules! from_argument {
    ($($rust:ty, $oid:ident, |$datum:ident| $read:expr;)*) => {$(
        impl FromArgument for $rust {
            const TYPE: Oid = pg_sys::$oid;

            #[allow(unused_unsafe)]
            unsafe fn read($datum: Datum) -> Self {
                // SAFETY: the datum is of this type, as the caller promises.
                unsafe { $read }
            }
        }
    )*};
}

from_argument! {
    bool, BOOLOID, |datum| datum.value() != 0;
    i32, INT4OID, |datum| datum.value() as i32;
    i64, INT8OID, |datum| datum.value() as i64;
    u32, OIDOID, |datum| datum.value() as u32;
    f64, FLOAT8OID, |datum| f64::from_bits(datum.value() as u64);
    String, TEXTOID, |datum| {
        text::from_c_string(pg_sys::text_to_cstring(datum.cast_mut_ptr())).unwrap_or_default()
    };
    Time, TIMESTAMPTZOID, |datum| Time(datum.value() as i64);
    Interval, INTERVALOID, |datum| Interval::from_server(&*datum.cast_mut_ptr());
    serde_json::Value, JSONBOID, |datum| {
        let json = text::from_c_string(pg_sys::OidOutputFunctionCall(pg_sys::F_JSONB_OUT.into(), datum));
        // Only nesting or a number beyond serde_json's limits can fail; callers refuse a string.
        let json = json.unwrap_or_default();
        serde_json::from_str(&json).unwrap_or(serde_json::Value::String(json))
    };
    Vec<Option<u32>>, OIDARRAYOID, |datum| {
        let (mut values, mut nulls, mut count) = (std::ptr::null_mut(), std::ptr::null_mut(), 0);
        let array = pg_sys::pg_detoast_datum(datum.cast_mut_ptr()).cast();
        let align = pg_sys::TYPALIGN_INT as _;
        pg_sys::deconstruct_array(array, pg_sys::OIDOID, 4, true, align, &mut values, &mut nulls, &mut count);
        (0..count as usize).map(|i| (!*nulls.add(i)).then(|| (*values.add(i)).value() as u32)).collect()
    };
}
