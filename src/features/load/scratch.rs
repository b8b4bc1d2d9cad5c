//! The database in which a built-in workload runs. There the caller's snapshot holds back no
//! pruning, and no catalog, event trigger or publication of the user's is touched.

use std::sync::atomic::Ordering::Release;

use pglockext_load::fault::Fault;

use super::markers;
use super::pg::server;
use super::pg::session::{Session, SessionOptions};
use super::plan::{Board, Plan};

/// Whatever the role's and the database's own settings say. The runner keeps the time.
const HOUSEKEEPING: [(&str, &str); 7] = [
    ("application_name", "pglockext load"),
    ("transaction_timeout", "0"),
    ("statement_timeout", "0"),
    ("lock_timeout", "0"),
    ("search_path", "public"),
    ("default_transaction_isolation", "read committed"),
    ("synchronous_commit", "local"),
];

pub fn configure(session: &mut Session) {
    let known = HOUSEKEEPING.iter().filter(|(name, _)| server::has_setting(name));
    known.for_each(|(name, value)| session.set(name, value));
}

/// The database allows no connections, so that neither other roles nor pg_dumpall enter it.
pub fn create(session: &mut Session, board: &Board) -> Result<(), Fault> {
    let name = board.plan.scratch.as_deref().unwrap_or_default();
    let mark = |oid| {
        markers::append(name, oid).map_err(|error| {
            let message = format!("could not record database \"{name}\": {error}");
            Fault::new(
                "58030",
                &message,
                "Check that the data directory has room and can be written.",
            )
        })
    };
    mark(board.plan.caller.database)?;
    let created = session.attempt(|session| {
        configure(session);
        let sql = format!("CREATE DATABASE {name} TEMPLATE template0 ALLOW_CONNECTIONS false");
        session.execute(&sql, SessionOptions::default());
        Ok(())
    });
    if created.as_ref().is_err_and(|fault| fault.sqlstate == "42P04") {
        // The name is taken, so that database is not ours.
        markers::remove(name);
    }
    created?;
    let oid = session.attempt(|session| Ok(session.database_oid(name)))?.unwrap_or_default();
    board.common().database.store(oid, Release);
    mark(oid)
}

pub fn set_up(session: &mut Session, plan: &Plan) -> Result<(), Fault> {
    session.attempt(|session| {
        configure(session);
        session.set("synchronous_commit", "off");
        session.set("max_parallel_maintenance_workers", "0");
        session.execute_all(plan.program.setup.as_deref().unwrap_or_default());
        Ok(())
    })
}
