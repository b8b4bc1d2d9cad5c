//! The view `load_runs`, whose rows the generators return too.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use pglockext_core::counters::millis;
use pglockext_load::params::FREE_TEXT;
use pglockext_load::run::{Results, Run};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::pg::peer;
use super::plan::MILLISECOND;
use super::registry::{self, KEPT_RUNS, Registry};
use super::stored;
use crate::lookup::counters::{set_counters, set_unknown_counters};
use crate::lookup::privileges::{HIDDEN_QUERY, Viewer};
use crate::sql::error::Result;
use crate::sql::{Args, Row, Rows, Time, sql_rows};

sql_rows!(pglockext_load_runs, read);

/// A run with its wait events by name, since their numbers mean nothing after a restart.
#[derive(Serialize, Deserialize)]
pub struct ShownRun {
    run: Run,
    wait_events: Option<Value>,
}

impl ShownRun {
    pub fn of(mut run: Run) -> Self {
        let events = run.results.as_mut().map(|results| std::mem::take(&mut results.wait_events));
        Self { run, wait_events: events.as_deref().and_then(shares) }
    }
}

fn read(_args: &Args, rows: &mut Rows) -> Result<()> {
    let recent = registry::read(Registry::newest_first)?;
    let first = recent.last().map_or(u64::MAX, |run| run.id);
    let older = stored::runs().filter(|it| it.run.id < first);
    let mut runs: Vec<_> =
        recent.into_iter().map(ShownRun::of).chain(older).take(KEPT_RUNS as usize).collect();
    runs.sort_by_key(|it| Reverse(it.run.id));
    push_runs(rows, &runs)
}

pub fn push_runs(rows: &mut Rows, runs: &[ShownRun]) -> Result<()> {
    let viewer = Viewer::current();
    runs.iter().try_for_each(|ShownRun { run, wait_events }| {
        let is_visible = viewer.sees_role(run.role);
        rows.push(|row| {
            fill(row, run, is_visible);
            row.set("wait_events", wait_events.as_ref());
            row.set("server_settings", Some(&run.server_settings).filter(|it| !it.is_empty()));
        })
    })
}

fn milliseconds(nanoseconds: u64) -> f64 {
    nanoseconds as f64 / MILLISECOND as f64
}

fn fill(row: &mut Row<'_>, run: &Run, is_visible: bool) {
    let mut params: Map<String, Value> = serde_json::from_str(&run.params).unwrap_or_default();
    let mut first_error =
        run.first_error().map(|fault| format!("{}: {}", fault.sqlstate, fault.message));
    if !is_visible {
        let private = params.iter_mut().filter(|(name, _)| FREE_TEXT.contains(&name.as_str()));
        private.for_each(|(_, value)| *value = HIDDEN_QUERY.into());
        first_error = first_error.map(|_| HIDDEN_QUERY.into());
    }
    row.set("run_id", run.id);
    row.set("scenario", &run.scenario);
    row.set("params", &Value::from(params));
    row.set("state", run.state.name());
    row.set("clients", run.clients);
    row.set("first_error", first_error);
    row.set("started_at", run.progress.map(|progress| Time(progress.started_at)));
    row.set("elapsed", run.progress.map(|progress| milliseconds(progress.elapsed)));
    row.set("transactions", run.progress.map(|progress| progress.transactions));
    row.set("tps", run.progress.and_then(|progress| progress.tps()));
    fill_results(row, run.results.as_ref());
    fill_times(row, run.results.as_ref().filter(|results| results.tally.transactions > 0));
}

fn fill_results(row: &mut Row<'_>, results: Option<&Results>) {
    let tally = results.map(|results| &results.tally);
    row.set("serialization_failures", tally.map(|tally| tally.serialization_failures));
    row.set("errors", tally.map(|tally| tally.errors));
    row.set("page_faults", tally.map(|tally| tally.page_faults));
    row.set("horizon_held", results.map(|results| results.horizon_held));
    let locks = tally.and_then(|tally| tally.locks);
    row.set("total_hold_time", locks.map(|locks| millis(locks.hold_micros)));
    match locks {
        Some(locks) => set_counters(row, &locks.counters),
        None => set_unknown_counters(row),
    }
}

/// For results with at least one transaction.
fn fill_times(row: &mut Row<'_>, results: Option<&Results>) {
    let time = |pick: fn(&Results) -> u64| results.map(pick).map(milliseconds);
    row.set("latency_avg", time(|it| it.tally.total_latency / it.tally.transactions));
    row.set("latency_p50", time(|it| it.latency_p50));
    row.set("latency_p99", time(|it| it.latency_p99));
    row.set("latency_max", time(|it| it.tally.max_latency));
    row.set("plan_time", time(|it| it.tally.plan_time / it.tally.transactions));
}

/// The two events that every sweep plots are there even if no sample had them.
fn shares(events: &[(u32, f32)]) -> Option<Value> {
    events.first()?;
    let mut shares =
        BTreeMap::from(["CPU", "LWLock:LockManager"].map(|name| (name.to_owned(), 0.0)));
    for &(event, share) in events {
        *shares.entry(peer::wait_event_name(event)).or_default() += f64::from(share);
    }
    Some(shares.into_iter().map(|(name, share)| (name, (share * 1e4).round() / 1e4)).collect())
}
