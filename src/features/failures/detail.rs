//! Words the detail of `explain_errors`. It has no query text, and so suits an application's log.

use pglockext_core::Oid;
use pglockext_core::tag::{LockTag, LockType};
use pglockext_core::words::{self, About, Naming};
use pglockext_history::failures::{ConflictCause, FailureReason};

use crate::capture::errors::{Conflict, Failed, FailedRequest};
use crate::lookup::names;
use crate::pg::activity::{self, Activity};
use crate::pg::obstacles::{self, Obstructor};
use crate::pg::raised::Raised;
use crate::pg::wait_queues::{self, Process};
use crate::pg::waiting::OpenReport;
use crate::pg::{process, roles, text};
use crate::store::{relations, row_queues};

/// How far a chain of waits is followed. It may be a cycle.
const MOST_HOPS: usize = 8;

pub fn explain(failed: Failed<'_>, report: &OpenReport, error: Raised<'_>) {
    let own = process::my_number().map(|proc| Process { proc, pid: process::pid() });
    let detail = own.and_then(|own| match failed {
        Failed::Request(request) => of_request(own, request),
        Failed::InRowQueue(row) => of_row_queue(own, row),
        Failed::Serialization(conflict) => of_conflict(conflict),
    });
    if let Some(detail) = detail {
        report.add_detail(error, &detail);
    }
}

/// Names that backends have published, for want of the catalog.
struct Published;

impl Naming for Published {
    fn relation(&self, dbid: Oid, relid: Oid) -> Option<String> {
        let identity = relations::try_identity(dbid, relid);
        identity
            .filter(|_| dbid == 0 || dbid == process::database())
            .map(|it| names::published(&it))
    }

    fn database(&self, _: Oid) -> Option<String> {
        None
    }

    fn object(&self, _: Oid, _: Oid, _: Oid) -> Option<String> {
        None
    }
}

fn oldest(obstacles: &[Obstructor]) -> Option<Obstructor> {
    obstacles.iter().copied().min_by_key(|it| activity::busy_since(it.process.proc, it.process.pid))
}

fn of_request(own: Process, FailedRequest { tag, mode, about }: FailedRequest) -> Option<String> {
    let (all, object) = (obstacles::of(own, tag, mode), words::object(&tag, about, &Published));
    let first = oldest(&all)?;
    let part = match (first.held, tag.lock_type(), about) {
        (None, ..) | (_, Some(LockType::Tuple), _) => format!("is ahead in the queue for {object}"),
        (_, _, Some(About::Relation { dbid, relid })) => {
            format!("holds a row of {}", table(dbid, relid))
        }
        (_, _, Some(_)) => format!("holds {object}"),
        (_, Some(LockType::Transaction | LockType::VirtualXid), _) => {
            format!("is running {object}")
        }
        (Some(held), ..) => format!("holds {} on {object}", held.name()),
    };
    let others = match all.len() - 1 {
        0 => String::new(),
        1 => ", as does 1 other".to_owned(),
        more => format!(", as do {more} others"),
    };
    Some(format!("{} {part}{others}.{}", who(first.process, "P"), root(own, first.process)))
}

fn of_row_queue(own: Process, row: LockTag) -> Option<String> {
    let ahead =
        wait_queues::occupant(row_queues::queued().find(|it| it.waiter == own.proc)?.ahead)?;
    let row = words::object(&row, None, &Published);
    Some(format!("{} is ahead in the queue for {row}.{}", who(ahead, "P"), root(own, ahead)))
}

/// A sentence on the one at the end of the chain, if `blocker` is waiting too.
fn root(own: Process, blocker: Process) -> String {
    let next = |&waiter: &Process| {
        let (tag, mode) = obstacles::awaited_by(waiter)?;
        Some(oldest(&obstacles::of(waiter, tag, mode))?.process).filter(|&it| it != own)
    };
    let last = std::iter::successors(Some(blocker), next).take(MOST_HOPS).last();
    let root = last.filter(|&root| root != blocker);
    root.map(|root| format!(" It waits behind {}.", who(root, "p"))).unwrap_or_default()
}

/// As in pg_stat_activity, the pid and the application are for anybody, and the state is not.
fn who(other: Process, initial: &str) -> String {
    if let Some(xid) = process::prepared_xid(other.proc) {
        return format!("{initial}repared transaction {xid}");
    }
    let activity = Activity::read(other.proc, other.pid);
    let application = activity.as_ref().map(|it| text::decode_local(&it.application_name));
    let may_see =
        |it: &&Activity| it.userid == Some(process::outer_user()) || roles::was_superuser();
    let state = activity.as_ref().filter(may_see).and_then(|it| Some(it.state?.name()));
    format!("{initial}rocess {}{}", other.pid, in_brackets(application.as_deref(), state))
}

fn in_brackets(application: Option<&str>, more: Option<&str>) -> String {
    let application =
        application.filter(|it| !it.is_empty()).map(|it| format!("application {it:?}"));
    let parts: Vec<_> = application.as_deref().into_iter().chain(more).collect();
    if parts.is_empty() { String::new() } else { format!(" ({})", parts.join(", ")) }
}

fn table(dbid: Oid, relid: Oid) -> String {
    Published.relation(dbid, relid).unwrap_or_else(|| format!("relation with OID {relid}"))
}

fn of_conflict(conflict: &Conflict) -> Option<String> {
    let transaction = conflict.other_xid.map(|xid| format!("transaction {xid}"));
    let application = conflict.other.as_ref().map(|it| it.application_name.as_str());
    let other = match conflict.other_pid {
        Some(pid) => format!("process {pid}{}", in_brackets(application, transaction.as_deref())),
        None => transaction?,
    };
    let Some(overlap) = conflict.overlap else {
        return Some(format!("The conflict is with {other}."));
    };
    let table = table(process::database(), overlap.relid);
    if let (FailureReason::ConcurrentUpdate, Some((block, offset))) =
        (conflict.reason, conflict.row)
    {
        return Some(format!("Row ({block},{offset}) of {table} was written by {other}."));
    }
    let origin = match overlap.cause {
        Some(ConflictCause::IndexRange) => " of an index",
        Some(ConflictCause::IndexOnlyScan) => " from an index-only scan",
        Some(ConflictCause::SequentialScan) => " from a sequential scan",
        Some(ConflictCause::Promotion) => " that was promoted",
        Some(ConflictCause::SameRow) | None => "",
    };
    let lock = overlap.granularity.name();
    Some(format!("The conflict is with {other} on {table}, over a {lock} lock{origin}."))
}
