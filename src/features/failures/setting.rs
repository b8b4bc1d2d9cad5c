//! The setting `explain_errors`.

#![allow(unsafe_code)]

use std::ffi::c_void;

use pgrx::{GucContext, GucFlags, GucRegistry, GucSetting};

use super::detail;
use crate::capture::errors;

static EXPLAIN_ERRORS: GucSetting<bool> = GucSetting::<bool>::new(false);

pub fn define() {
    // SAFETY: the hook only stores a pointer.
    unsafe {
        GucRegistry::define_bool_guc_with_hooks(
            c"pglockext.explain_errors",
            c"Names the other process in lock timeouts, NOWAIT errors and serialization failures.",
            c"It adds to the error's detail. The SQLSTATE and the message stay.",
            &EXPLAIN_ERRORS,
            GucContext::Userset,
            GucFlags::default(),
            None,
            Some(assign),
            None,
        );
    }
}

extern "C-unwind" fn assign(is_on: bool, _extra: *mut c_void) {
    errors::set_explainer(is_on.then_some(detail::explain));
}
