//! `advice` and `advice_between()`, whose rules are in `crates/advice`, and `report()`.

mod counters;
mod failures;
mod gather;
mod reader;
mod report;
mod sampled;
mod select;
mod span;
mod waiting;
mod window;

pub use window::init;

use pglockext_advice::Evidence;
use pglockext_core::Oid;

use crate::sql::error::Result;
use crate::sql::{Args, Rows, Time, sql_rows};

sql_rows!(pglockext_advice, read);
sql_rows!(pglockext_advice_between, read_span);

fn read(_: &Args, rows: &mut Rows) -> Result<()> {
    advise(&gather::evidence()?, rows)
}

fn read_span(args: &Args, rows: &mut Rows) -> Result<()> {
    advise(&span::evidence(args.span("since", "until")?)?, rows)
}

fn advise(evidence: &Evidence, rows: &mut Rows) -> Result<()> {
    let known = |oid: Oid| (oid != 0).then_some(oid);
    for finding in pglockext_advice::advise(evidence) {
        rows.push(|row| {
            row.set("severity", finding.severity.name());
            row.set("finding", finding.finding);
            row.set("subject", finding.subject);
            row.set("evidence", finding.evidence);
            row.set("remedy", finding.remedy);
            row.set("remedy_sql", finding.remedy_sql);
            row.set("dbid", known(finding.place.dbid));
            row.set("datname", finding.place.datname);
            row.set("relid", known(finding.place.relid));
            row.set("queryid", finding.queryid);
            row.set("last_seen", finding.last_seen.map(Time));
            row.set("incident_id", finding.incident_id);
            row.set("time_lost", finding.time_lost);
        })?;
    }
    Ok(())
}
