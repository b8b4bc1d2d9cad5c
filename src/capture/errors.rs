//! Errors that another transaction caused: records serialization failures, and offers each such
//! error to whoever explains them.

use pglockext_core::saved::StatementKey;
use pglockext_core::sql_text::{self, Comments};
use pglockext_core::tag::{LockMode, LockTag};
use pglockext_core::words::About;
use pglockext_history::failures::SerializationFailure;
use pglockext_history::records::{MAX_QUERY, Party, StatementRecord, clip};

use super::attach::{self, Backend};
pub use super::conflict::Conflict;
use super::{locals, outside_wait, statement};
use crate::graph::{Actors, party};
use crate::pg::clock::{self, Timestamp};
use crate::pg::raised::Raised;
use crate::pg::wait_queues::Process;
use crate::pg::waiting::OpenReport;
use crate::pg::{process, statement as server};
use crate::store::history::log;
use crate::store::{cells, statements};

#[derive(Clone, Copy)]
pub struct FailedRequest {
    pub tag: LockTag,
    pub mode: LockMode,
    pub about: Option<About>,
}

pub enum Failed<'a> {
    Request(FailedRequest),
    /// With the tuple lock of the row.
    InRowQueue(LockTag),
    Serialization(&'a Conflict),
}

/// It runs in the error callback, under a guard. It may only try locks, and may read no catalog.
pub type Explainer = fn(Failed<'_>, &OpenReport, Raised<'_>);

locals! {
    static EXPLAINER: Option<Explainer> = None;
    /// The latest refusal of a relation, and the start of the client's message that had it.
    static REFUSED: Option<(FailedRequest, Timestamp)> = None;
    static CONFLICT: Option<(Conflict, Timestamp)> = None;
}

pub fn set_explainer(explainer: Option<Explainer>) {
    EXPLAINER.set(explainer);
}

/// The server may look the relation's name up, and so ask for other locks, before it raises its error.
pub(super) fn relation_refused(tag: LockTag, mode: LockMode) {
    REFUSED.set(Some((FailedRequest { tag, mode, about: None }, clock::message_start())));
}

/// Runs in the error callback, with the request that is still open and not granted.
pub(super) fn lock_not_available(open: Option<FailedRequest>, report: &OpenReport) {
    let Some(explain) = EXPLAINER.get() else { return };
    let Some(error) = report.raised() else { return };
    let refused = REFUSED.take().filter(|it| it.1 == clock::message_start()).map(|it| it.0);
    // Any function can raise the same SQLSTATE.
    let failed = match error.file {
        b"postgres.c" => open.map(Failed::Request).or(outside_wait::row().map(Failed::InRowQueue)),
        b"heapam.c" | b"heapam_handler.c" => open.map(Failed::Request),
        b"lockcmds.c" | b"namespace.c" | b"tablecmds.c" => open.or(refused).map(Failed::Request),
        _ => None,
    };
    if let Some(failed) = failed {
        report.frame().guarded(|| explain(failed, report, error));
    }
}

/// Runs in the error callback. A parallel worker's leader raises the error again.
pub(super) fn not_serializable(report: &OpenReport) {
    let Some(backend) = attach::backend().filter(|_| !server::is_parallel_worker()) else { return };
    let Some(error) = report.raised() else { return };
    report.frame().guarded(|| {
        let Some(conflict) = Conflict::behind(backend, error) else { return };
        if let Some(explain) = EXPLAINER.get() {
            explain(Failed::Serialization(&conflict), report, error);
        }
        CONFLICT.set(Some((conflict, clock::now())));
        statement::defer_work();
    });
}

/// Runs after `statement::defer_work`, once the server has let go of its locks.
pub(super) fn flush(backend: Backend) {
    let Some((conflict, failed_at)) = CONFLICT.take() else { return };
    let own = Process { proc: backend.number(), pid: process::pid() };
    let dbid = process::database();
    let query = conflict.other_step.map(|step| {
        example(StatementKey { userid: step.userid, dbid, queryid: step.queryid, toplevel: true })
    });
    let other = conflict.other_pid.map(|pid| Party {
        pid: Some(pid),
        role: conflict.other.as_ref().map_or(0, |it| it.login_role),
        application_name: conflict.other.map(|it| it.application_name),
        query: query.unwrap_or_default(),
        ..Party::default()
    });
    log::add_failure(&SerializationFailure {
        failed_at,
        reason: conflict.reason,
        dbid,
        overlap: conflict.overlap,
        party: party::waiter(&Actors::default().read(own)),
        other,
        other_xid: conflict.other_xid,
    });
}

/// The statistics' text may be that of another execution, whose constants and comments would mislead.
fn example(key: StatementKey) -> StatementRecord {
    let text = statements::example(key).map(|text| {
        let text = sql_text::normalize(cells::decode(&text).as_bytes(), Comments::Drop);
        clip(&String::from_utf8_lossy(&text), MAX_QUERY)
    });
    StatementRecord { queryid: (key.queryid != 0).then_some(key.queryid), text }
}
