//! Remedies as SQL that is safe to paste, now or an hour later.
//!
//! Each signal goes only to a process that still has the start times that were seen. The SQL reads
//! no view, so it works when the lock table is full, and it does not depend on `search_path`.

use super::Actor;
use crate::pg::clock::Timestamp;
use crate::pg::utc;

/// What must still be running for the signal to be sent.
#[derive(Clone, Copy, Debug)]
pub enum Guard {
    Session,
    Transaction,
    /// The one that was waiting. There is no signal if the current one is younger than that wait.
    Statement {
        begun_by: Timestamp,
    },
}

#[derive(Clone, Copy, Debug)]
pub struct Signal {
    pub pid: i32,
    pub terminates: bool,
    backend_start: Timestamp,
    /// A further column of `pg_stat_activity`, and the value that it must have.
    also: Option<(&'static str, Timestamp)>,
}

impl Signal {
    pub fn cancel(actor: &Actor, guard: Guard) -> Option<Self> {
        let activity = actor.activity.as_ref()?;
        let also = match guard {
            Guard::Session => None,
            Guard::Transaction => activity.xact_start.map(|start| ("xact_start", start)),
            Guard::Statement { begun_by } if activity.query_start > Some(begun_by) => return None,
            Guard::Statement { .. } => activity.query_start.map(|start| ("query_start", start)),
        };
        let backend_start = activity.backend_start?;
        Some(Self { pid: activity.pid, terminates: false, backend_start, also })
    }

    pub fn terminate(actor: &Actor, guard: Guard) -> Option<Self> {
        Some(Self { terminates: true, ..Self::cancel(actor, guard)? })
    }

    /// One statement that sends them all.
    pub fn sql(signals: &[Self]) -> Option<String> {
        let selects: Vec<_> = signals.iter().map(Self::select).collect();
        (!selects.is_empty()).then(|| selects.join(" UNION ALL ") + ";")
    }

    fn select(&self) -> String {
        let function = if self.terminates { "pg_terminate_backend" } else { "pg_cancel_backend" };
        let started = utc::text(self.backend_start);
        let guard = match self.also {
            None => format!("backend_start OPERATOR(pg_catalog.=) '{started}'"),
            Some((column, time)) => format!(
                "(backend_start, {column}) OPERATOR(pg_catalog.=) ('{started}', '{}')",
                utc::text(time)
            ),
        };
        let pid = self.pid;
        format!(
            "SELECT pg_catalog.{function}(pid) FROM pg_catalog.pg_stat_get_activity({pid}) \
             WHERE {guard}"
        )
    }
}
