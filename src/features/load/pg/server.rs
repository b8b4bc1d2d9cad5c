//! Facts about the server and the current role, for the checks before a run.

use std::collections::HashSet;
use std::ffi::CStr;

use pgrx::pg_sys;

use super::peer::Peer;
use crate::pg::process::{self, global};
use crate::pg::text;

pub struct Role {
    pub name: String,
    pub can_create_database: bool,
    /// Whether a background worker can connect as this role.
    pub can_own_workers: bool,
    pub can_connect_here: bool,
}

pub fn current_role() -> Option<Role> {
    let (role, database) = (process::user().into(), process::database().into());
    // SAFETY: a transaction is open, and the tuple is pinned while its fixed fields are read.
    unsafe {
        #[cfg(any(feature = "pg14", feature = "pg15"))]
        let access = pg_sys::pg_database_aclcheck(database, role, pg_sys::ACL_CONNECT as _);
        #[cfg(not(any(feature = "pg14", feature = "pg15")))]
        let access = pg_sys::object_aclcheck(
            pg_sys::DatabaseRelationId,
            database,
            role,
            pg_sys::ACL_CONNECT as _,
        );
        let cache = pg_sys::SysCacheIdentifier::AUTHOID;
        let tuple = pg_sys::SearchSysCache1(cache as _, pg_sys::Datum::from(role));
        let data = tuple.as_ref()?.t_data;
        let form = &*data.byte_add((*data).t_hoff.into()).cast::<pg_sys::FormData_pg_authid>();
        let found = Role {
            name: text::from_c_string(form.rolname.data.as_ptr()).unwrap_or_default(),
            can_create_database: form.rolsuper || form.rolcreatedb,
            can_own_workers: form.rolcanlogin || cfg!(any(feature = "pg17", feature = "pg18")),
            can_connect_here: access == pg_sys::AclResult::ACLCHECK_OK,
        };
        pg_sys::ReleaseSysCache(tuple);
        Some(found)
    }
}

/// As inside an index expression that VACUUM evaluates for the table's owner.
pub fn in_restricted_operation() -> bool {
    // SAFETY: it reads a global.
    unsafe { pg_sys::InSecurityRestrictedOperation() }
}

pub fn max_worker_processes() -> usize {
    global!(max_worker_processes) as usize
}

pub fn max_locks_per_transaction() -> usize {
    global!(max_locks_per_xact) as usize
}

/// The `bgw_type` of each running background worker.
pub fn worker_types() -> Vec<String> {
    let peers = (0..process::max_backends()).filter_map(Peer::at);
    let pids: HashSet<i32> = peers.map(Peer::pid).filter(|&pid| pid > 0).collect();
    // SAFETY: the result is null, or a static buffer that is copied at once.
    let worker_type =
        |pid| unsafe { text::from_c_string(pg_sys::GetBackgroundWorkerTypeByPid(pid)) };
    pids.into_iter().filter_map(worker_type).collect()
}

pub fn setting(name: &CStr) -> Option<String> {
    // SAFETY: the result is null or a terminated string, which is copied at once.
    unsafe { text::from_c_string(pg_sys::GetConfigOption(name.as_ptr(), true, false)) }
}

pub fn has_setting(name: &str) -> bool {
    setting(&text::to_c_string(name)).is_some()
}

/// Raises what `SET` would raise for the current role, and changes nothing.
pub fn check_setting(name: &str, value: &str) {
    set_option(name, value, false);
}

/// `SET`, with the current role's rights. A transaction must be open.
pub(super) fn set_option(name: &str, value: &str, change: bool) {
    let (name, value) = (text::to_c_string(name), text::to_c_string(value));
    // SAFETY: both strings are terminated, and the server copies what it keeps.
    unsafe {
        use pg_sys::GucContext::{PGC_SUSET, PGC_USERSET};
        let context = if pg_sys::superuser() { PGC_SUSET } else { PGC_USERSET };
        let (source, action) =
            (pg_sys::GucSource::PGC_S_SESSION, pg_sys::GucAction::GUC_ACTION_SET);
        let level = pg_sys::PGERROR as i32;
        pg_sys::set_config_option(
            name.as_ptr(),
            value.as_ptr(),
            context,
            source,
            action,
            change,
            level,
            false,
        );
    }
}

/// Commits the transaction of the procedure being called, and so gives up its snapshot and locks.
/// Inside a transaction block or a function, where it may not, it does nothing.
pub fn commit_if_allowed(args: &crate::sql::Args) {
    // SAFETY: the call is the current one. A procedure that is not atomic may commit through SPI.
    unsafe {
        let context = (*args.raw()).context;
        let is_call =
            context.as_ref().is_some_and(|node| node.type_ == pg_sys::NodeTag::T_CallContext);
        if is_call && !(*context.cast::<pg_sys::CallContext>()).atomic {
            pg_sys::SPI_connect_ext(pg_sys::SPI_OPT_NONATOMIC as i32);
            pg_sys::SPI_commit();
            // Before 14.4 a commit did not begin the next transaction. Since then this does nothing.
            #[cfg(feature = "pg14")]
            pg_sys::SPI_start_transaction();
            pg_sys::SPI_finish();
            pg_sys::InvalidateCatalogSnapshot();
        }
    }
}

/// From the server's source of strong randomness.
pub fn random() -> Option<u64> {
    let mut bytes = [0; 8];
    // SAFETY: the buffer has the length given.
    unsafe { pg_sys::pg_strong_random(bytes.as_mut_ptr().cast(), bytes.len()) }
        .then(|| u64::from_ne_bytes(bytes))
}

/// Minor and major faults of this process so far.
pub fn page_faults() -> u64 {
    // SAFETY: zeros are a valid `rusage`, and the pointer is valid for the call.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_SELF, &mut usage);
        usage
    };
    (usage.ru_minflt + usage.ru_majflt) as u64
}
