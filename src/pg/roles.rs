//! Role membership, asked without waiting.

use pglockext_core::Oid;
use pgrx::pg_sys;

use super::catalog::{Catalogs, MEMBERSHIPS};
use super::process;

pub const READ_ALL_STATS: Oid = pg_sys::ROLE_PG_READ_ALL_STATS;

/// Whether the current user has the privileges of `role`; `None` if the catalogs cannot be read.
pub fn has_privileges_of(role: Oid) -> Option<bool> {
    let _catalogs = Catalogs::try_open(MEMBERSHIPS)?;
    // SAFETY: a transaction is open, and the catalogs that this reads are locked.
    Some(unsafe { pg_sys::has_privs_of_role(process::user().into(), role.into()) })
}

/// Whether the current user was a superuser when the session took that role. Reads no catalog.
pub fn was_superuser() -> bool {
    // SAFETY: `is_superuser` always exists, and its value is a terminated string.
    unsafe {
        let value = pg_sys::GetConfigOption(c"is_superuser".as_ptr(), false, false);
        pg_sys::GetOuterUserId().to_u32() == process::user()
            && std::ffi::CStr::from_ptr(value) == c"on"
    }
}
