//! An enum setting that is read with one load.

use std::ffi::{CStr, c_int};
use std::ptr::null;
use std::sync::atomic::AtomicI32;

use pgrx::pg_sys;

/// Defines a setting that anyone may set. `value` holds the index of the choice, at first 0.
pub fn define_choice(
    name: &'static CStr,
    description: &'static CStr,
    choices: &[&'static CStr],
    value: &'static AtomicI32,
) {
    let entry = |(val, name): (c_int, _)| pg_sys::config_enum_entry { name, val, hidden: false };
    let names = choices.iter().map(|choice| choice.as_ptr()).chain([null()]);
    let entries = (0..).zip(names).map(entry).collect::<Vec<_>>().leak();
    // SAFETY: everything that the server keeps a pointer to is static, and the entries end in null.
    unsafe {
        pg_sys::DefineCustomEnumVariable(
            name.as_ptr(),
            description.as_ptr(),
            null(),
            value.as_ptr(),
            0,
            entries.as_ptr(),
            pg_sys::GucContext::PGC_USERSET,
            0,
            None,
            None,
            None,
        );
    }
}
