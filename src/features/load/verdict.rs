//! What the caller is told about a run that is over.

use pglockext_load::fault::Fault;
use pglockext_load::run::{Run, RunState};

use super::obstacle;
use crate::sql::error::{Code, Error};

const FREE_THE_LOCK: &str = "End the transaction that has the lock, and start the run again.";

/// A run that failed before its start has nothing to show, and raises its error.
pub fn announce(run: &Run) {
    warn_of_leftovers(run);
    let blocked = run.obstacle.as_ref().map(obstacle::describe);
    if let Some(fault) = &run.failure {
        let error = to_error(fault);
        if run.progress.is_none() {
            let when = format!("Load run {} failed before its measured period.", run.id);
            let detail = Vec::from_iter([when].into_iter().chain(blocked)).join(" ");
            error.with_detail(detail).raise_as(fault.packed_sqlstate());
        }
        let message = format!("load run {} failed: {}", run.id, error.message);
        Error { message, ..error }.warn();
    } else if run.state == RunState::Done && run.progress.is_some_and(|it| it.transactions == 0) {
        let (detail, hint) = why_none_finished(run, blocked);
        let message = format!("no transaction of load run {} finished", run.id);
        warning(message, hint).with_detail(detail).warn();
    }
    if run.results.as_ref().is_some_and(|results| results.horizon_held) {
        warning(
            format!(
                "the caller of load run {} kept its dead rows from being pruned, which slows writes",
                run.id
            ),
            "Start the run with wait => false, and CALL pglockext.load_wait() outside a transaction block.",
        ).warn();
    }
}

fn warning(message: String, hint: &str) -> Error {
    Error::new(Code::ERRCODE_WARNING, message, hint)
}

fn why_none_finished(run: &Run, blocked: Option<String>) -> (String, &'static str) {
    let failed = run.first_error().map(|fault| format!("The first error was: {}.", fault.message));
    let tally = run.results.as_ref().map(|results| &results.tally);
    match (blocked, failed) {
        (Some(blocked), Some(failed)) => (format!("{blocked} {failed}"), FREE_THE_LOCK),
        (Some(blocked), None) => (blocked, FREE_THE_LOCK),
        (None, Some(failed)) => (failed, "Remove the cause of that error."),
        // Only a failure moves this on, when nothing finishes.
        _ if tally.is_some_and(|tally| tally.ended_at != 0) => (
            "Each ended in a deadlock or a serialization failure.".into(),
            "Use fewer clients, or spread them over more rows.",
        ),
        _ => ("Each was still running when the time was up.".into(), "Give a longer duration."),
    }
}

pub fn warn_of_waiting_clean_up(run: &Run) {
    if let Some(found) = &run.clean_up.obstacle {
        let message = format!("the clean-up of load run {} waits for a lock", run.id);
        let hint = "End the transaction that has the lock. The clean-up gives up after 10 seconds.";
        warning(message, hint).with_detail(obstacle::describe(found)).warn();
    }
}

fn warn_of_leftovers(run: &Run) {
    if run.clean_up.is_incomplete {
        warning(
            format!("load run {} could not clean up", run.id),
            "The server log says what is left. It goes before the next run, or when the server next starts.",
        ).warn();
    } else if let count @ 1.. = run.clean_up.prepared {
        warning(
            format!(
                "load run {} left {count} of its transactions prepared; they were rolled back",
                run.id
            ),
            "Have the script end each with COMMIT PREPARED or ROLLBACK PREPARED.",
        )
        .warn();
    }
}

pub fn to_error(fault: &Fault) -> Error {
    Error::new(fault.packed_sqlstate().into(), &fault.message, fault.fitting_hint())
}
