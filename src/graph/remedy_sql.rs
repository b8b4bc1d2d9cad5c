//! Remedies as SQL that is safe to paste, now or an hour later.
//!
//! Each signal goes only to a process that is still where it was seen. The SQL reads no view, so it
//! works when the lock table is full, and it does not depend on `search_path`.

use super::remedy::{Guard, Remedy, RemedyStep, Signal};
use crate::lookup::privileges::Viewer;
use crate::pg::utc;

/// A function's rows, and the values that one of them must have.
type Check = (String, Vec<(&'static str, String)>);

impl Remedy {
    /// One statement that sends every signal, for `viewer` to run.
    pub fn sql(&self, viewer: &Viewer) -> Option<String> {
        let selects: Option<Vec<_>> = self.steps.iter().map(|step| step.select(viewer)).collect();
        Some(selects?.join(" UNION ALL ") + ";")
    }
}

impl RemedyStep {
    fn select(&self, viewer: &Viewer) -> Option<String> {
        let by_activity = self.check_activity().filter(|_| viewer.sees_role(self.actor.role()));
        // Locks can repeat a row, and a signal is sent for each.
        let limit = if by_activity.is_some() { "" } else { " LIMIT 1" };
        let (source, conditions) = by_activity.or_else(|| self.check_locks())?;
        let (columns, values): (Vec<_>, Vec<_>) =
            conditions.into_iter().map(|(column, value)| (column, format!("'{value}'"))).unzip();
        let function = match self.signal {
            Signal::Cancel => "pg_cancel_backend",
            Signal::Terminate => "pg_terminate_backend",
        };
        let target =
            if Some(self.pid) == self.actor.pid() { "pid".into() } else { self.pid.to_string() };
        let select = format!(
            "SELECT pg_catalog.{function}({target}) FROM pg_catalog.{source} \
             WHERE ({}) OPERATOR(pg_catalog.=) ({}){limit}",
            columns.join(", "),
            values.join(", ")
        );
        Some(if limit.is_empty() { select } else { format!("({select})") })
    }

    /// The server hides these times from other roles, and keeps none with `track_activities` off.
    fn check_activity(&self) -> Option<Check> {
        let activity = self.actor.activity.as_ref()?;
        let started = match self.guard {
            // Only the locks tell whether it has unlocked since.
            Guard::Session(_) => return None,
            Guard::Transaction => ("xact_start", utc::text(activity.xact_start?)),
            Guard::Statement(_) => ("query_start", utc::text(activity.query_start?)),
        };
        let conditions = vec![("backend_start", utc::text(activity.backend_start?)), started];
        Some((format!("pg_stat_get_activity({})", activity.pid), conditions))
    }

    /// Anybody may read the locks.
    fn check_locks(&self) -> Option<Check> {
        let activity = self.actor.activity.as_ref()?;
        let mut conditions = vec![("pid", activity.pid.to_string())];
        match self.guard {
            Guard::Session(wait) => conditions.extend([
                ("classid", wait.tag.field2.to_string()),
                ("objid", wait.tag.field3.to_string()),
                ("objsubid", wait.tag.field4.to_string()),
                ("granted", true.to_string()),
            ]),
            Guard::Statement(wait) if wait.process.pid == activity.pid && wait.is_for_lock() => {
                conditions.push(("waitstart", utc::text(wait.since)));
            }
            Guard::Statement(_) | Guard::Transaction => {
                let (backend, local) = activity.virtual_xid?;
                conditions.push(("virtualxid", format!("{backend}/{local}")));
            }
        }
        Some(("pg_lock_status()".into(), conditions))
    }
}
