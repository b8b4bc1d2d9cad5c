//! Removes what runs leave: their prepared transactions and their scratch databases.

use pglockext_core::Oid;
use pglockext_load::run::Obstacle;

use super::markers::{self, Marker};
use super::obstacle::{self, Lookout};
use super::pg::session::{Session, SessionOptions};
use super::pg::two_phase;
use super::plan::SECOND;
use super::scratch;
use super::workers::{self, TICK};
use crate::pg::clock::monotonic_nanos;
use crate::pg::latch;
use crate::pg::worker::{self, Database, Launch, WorkerStatus, worker_main};
use crate::pg::{process, report};

/// Where to connect for the drop if the caller's database is gone.
const FALLBACK_DATABASES: [&str; 2] = ["postgres", "template1"];
const START_PATIENCE: u64 = 30 * SECOND;

pub fn has_work() -> bool {
    !markers::all().is_empty() || two_phase::has_journals()
}

/// For the runner, between runs. `on_wait` hears of a lock that holds up the work.
pub fn sweep(mut on_wait: impl FnMut(Obstacle)) {
    // The worker's argument is the OID of the database to connect to, or an index of a fallback.
    let mut databases: Vec<Oid> = two_phase::abandoned().iter().map(|it| it.dbid).collect();
    databases.sort_unstable();
    databases.dedup();
    databases.into_iter().for_each(|dbid| _ = run_worker(dbid.into(), &mut on_wait));
    two_phase::remove_settled_journals();

    let origin = markers::all().iter().find_map(|marker| marker.origin);
    let fallbacks = (0..FALLBACK_DATABASES.len() as u64).map(|index| index << 32);
    for argument in origin.map(u64::from).into_iter().chain(fallbacks) {
        if markers::all().is_empty() || !run_worker(argument, &mut on_wait) {
            break;
        }
    }
    let hint = Some("It will try again before the next load run, or when the server next starts.");
    for Marker { name, .. } in markers::all() {
        report::log(&format!("pglockext has not dropped its database \"{name}\""), hint);
    }
    for xid in two_phase::abandoned().iter().map(|it| it.xid) {
        report::log(&format!("pglockext has not rolled back its prepared transaction {xid}"), hint);
    }
}

/// Whether a worker in another database might get further.
fn run_worker(argument: u64, on_wait: &mut impl FnMut(Obstacle)) -> bool {
    let kind = "pglockext load clean-up";
    let launch = Launch {
        kind,
        name: kind,
        symbol: "pglockext_load_sweeper",
        argument,
        lifetime: worker::Lifetime::Once { notify: true },
    };
    let Ok(sweeper) = workers::start_when_slot_is_free(&launch) else { return false };
    let limit = monotonic_nanos() + START_PATIENCE;
    let (mut lookout, mut told) = (Lookout::default(), None);
    loop {
        match sweeper.status() {
            WorkerStatus::Stopped => return told.is_none_or(|it: Obstacle| it.tag.field1 != 0),
            WorkerStatus::Starting if monotonic_nanos() > limit => {
                sweeper.terminate();
                return true;
            }
            WorkerStatus::Starting => {}
            WorkerStatus::Running(pid) => lookout.look([pid].into_iter()),
        }
        if let Some(found) = lookout.lasting().filter(|&found| told != Some(found)) {
            told = Some(found);
            on_wait(found);
            let blocker = obstacle::who(found.blocker);
            report::log(&format!("pglockext's load clean-up waits for a lock of {blocker}"), None);
        }
        if lookout.is_stuck {
            sweeper.terminate();
        }
        latch::nap(TICK);
    }
}

worker_main!(pglockext_load_sweeper, main);

/// It is a superuser, since the owner may have lost its rights. It runs none of the owner's code.
fn main(argument: u64) {
    worker::die_on_termination();
    let database = match (argument as u32, FALLBACK_DATABASES.get((argument >> 32) as usize)) {
        (0, Some(name)) => Database::Named(name),
        (oid, _) => Database::Oid(oid),
    };
    worker::connect(&database, None, true);
    let mut session = Session::new();
    let mut attempt = |what: &str, work: &dyn Fn(&mut Session)| {
        let outcome = session.attempt(|session| {
            scratch::configure(session);
            session.set("default_transaction_read_only", "off");
            work(session);
            Ok(())
        });
        if let Err(fault) = outcome {
            report::log(&format!("could not {what}: {}", fault.message), None);
        }
    };
    for left in two_phase::abandoned().iter().filter(|it| it.dbid == process::database()) {
        attempt(&format!("roll back prepared transaction {}", left.xid), &|session| {
            session.execute(&two_phase::rollback_sql(left), SessionOptions::default());
        });
    }
    for marker in markers::all() {
        let what = format!("drop database \"{}\"", marker.name);
        attempt(&what, &|session| drop_if_ours(session, &marker));
    }
}

/// A database that was renamed, or that has since taken the name, is somebody else's.
fn drop_if_ours(session: &mut Session, marker: &Marker) {
    let found = session.database_oid(&marker.name);
    if found.is_some() && (marker.oid.is_none() || marker.oid == found) {
        session.execute(&format!("DROP DATABASE {}", marker.name), SessionOptions::default());
    }
    markers::remove(&marker.name);
}
