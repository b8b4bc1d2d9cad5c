//! The database in which a built-in workload runs. There the caller's snapshot holds back no
//! pruning, and no catalog, event trigger or publication of the user's is touched.

use std::sync::atomic::Ordering::Release;

use pglockext_load::fault::Fault;

use super::crew::{self, TICK};
use super::markers::{self, Marker};
use super::plan::{Board, Plan, SECOND};
use crate::pg::load::server::monotonic_now;
use crate::pg::load::session::{Options, Session};
use crate::pg::report;
use crate::pg::worker::{self, Database, Launch, Status, worker_main};

/// Whatever the role's and the database's own settings say. A lock that the caller holds must not
/// keep the run, and so the caller, waiting for ever.
const HOUSEKEEPING: [(&str, &str); 5] = [
    ("application_name", "pglockext load"),
    ("statement_timeout", "0"),
    ("lock_timeout", "10s"),
    ("search_path", "public"),
    ("default_transaction_isolation", "read committed"),
];
/// Where to connect for the drop if the caller's database is gone.
const FALLBACK_DATABASES: [&str; 2] = ["postgres", "template1"];
const START_PATIENCE: u64 = 30 * SECOND;

fn configure(session: &mut Session) {
    HOUSEKEEPING.iter().for_each(|(name, value)| session.set(name, value));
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
        session.execute(&sql, Options::default());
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

/// Has every marked database dropped. For the runner, between runs.
pub fn sweep() {
    let origin = markers::all().iter().find_map(|marker| marker.origin);
    // The worker's argument is the OID of the database to connect to, or an index of a fallback.
    let fallbacks = (0..FALLBACK_DATABASES.len() as u64).map(|index| index << 32);
    for argument in origin.map(u64::from).into_iter().chain(fallbacks) {
        if markers::all().is_empty() {
            return;
        }
        let kind = "pglockext load clean-up";
        let launch =
            Launch { kind, name: kind, symbol: "pglockext_load_sweeper", argument, notify: true };
        let Ok(sweeper) = crew::start_when_slot_is_free(&launch) else { break };
        let limit = monotonic_now() + START_PATIENCE;
        while sweeper.status() != Status::Stopped {
            if sweeper.status() == Status::Starting && monotonic_now() > limit {
                sweeper.terminate();
                break;
            }
            worker::nap(TICK);
        }
    }
    for Marker { name, .. } in markers::all() {
        let hint = "It will be dropped before the next load run, or when the server next starts.";
        report::log(&format!("pglockext has not dropped its database \"{name}\""), Some(hint));
    }
}

worker_main!(pglockext_load_sweeper, sweeper_main);

/// It is a superuser, since the owner may have lost its rights. It runs nothing but the drop.
fn sweeper_main(argument: u64) {
    worker::die_on_termination();
    let database = match (argument as u32, FALLBACK_DATABASES.get((argument >> 32) as usize)) {
        (0, Some(name)) => Database::Named(name),
        (oid, _) => Database::Oid(oid),
    };
    worker::connect(&database, None, true);
    let mut session = Session::new();
    for marker in markers::all() {
        match session.attempt(|session| drop_if_ours(session, &marker)) {
            Ok(()) => markers::remove(&marker.name),
            Err(fault) => {
                report::log(
                    &format!("could not drop database \"{}\": {}", marker.name, fault.message),
                    None,
                );
            }
        }
    }
}

/// A database that was renamed, or that has since taken the name, is somebody else's.
fn drop_if_ours(session: &mut Session, marker: &Marker) -> Result<(), Fault> {
    configure(session);
    session.set("default_transaction_read_only", "off");
    let found = session.database_oid(&marker.name);
    if found.is_some() && (marker.oid.is_none() || marker.oid == found) {
        session.execute(&format!("DROP DATABASE {}", marker.name), Options::default());
    }
    Ok(())
}
