//! `fastpath_fit()`.

use pglockext_core::fit::{self, FitStep};

use super::TRACE_CAPACITY;
use super::trial::{self, TrialOptions};
use crate::capture::trace;
use crate::pg::fastpath_state;
use crate::sql::error::Result;
use crate::sql::{Args, Rows, sql_rows};

sql_rows!(pglockext_fastpath_fit_statement, of_statement);
sql_rows!(pglockext_fastpath_fit_relids, of_relids);

const OPTIONS: TrialOptions = TrialOptions {
    run: false,
    lock_timeout_ms: 100,
    unplannable_hint: "Pass the relids that explain_locks(statement, run => true) lists.",
    timeout_hint: "Try again when the lock has been released.",
};

fn of_statement(args: &Args, rows: &mut Rows) -> Result<()> {
    let statement: String = args.required("statement")?;
    // The server takes a literal without a cast for text, and no statement begins with a brace.
    if statement.trim_start().starts_with('{') {
        return of_list(args.parsed_as_oids("statement")?, rows);
    }
    // Those who choose a size for an upgrade should not need a restart first.
    let trace = trace::start(TRACE_CAPACITY).ok();
    push_sizes(&trial::of(&statement, &OPTIONS, trace)?.into_steps(), rows)
}

fn of_relids(args: &Args, rows: &mut Rows) -> Result<()> {
    of_list(args.required("relids")?, rows)
}

fn of_list(relids: Vec<Option<u32>>, rows: &mut Rows) -> Result<()> {
    let unshared = |&relid: &u32| !fastpath_state::is_shared_relation(relid);
    push_sizes(&fit::locking(relids.into_iter().flatten().filter(unshared)), rows)
}

fn push_sizes(steps: &[FitStep], rows: &mut Rows) -> Result<()> {
    fit::sizes().map(|size| fit::predict(steps, size)).try_for_each(|fit| {
        rows.push(|row| {
            row.set("max_locks_per_transaction", fit.max_locks_per_transaction);
            row.set("slots", fit.slots);
            row.set("relations", fit.relations);
            row.set("overflowed", fit.overflowed);
            row.set("fullest_group", fit.fullest_group);
        })
    })
}
