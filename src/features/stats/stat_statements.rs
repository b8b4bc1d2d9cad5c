//! `stat_statements`.

use std::cmp::Reverse;

use pglockext_core::counters::millis;
use pglockext_core::saved::StatementRow;

use crate::lookup::counters::set_counters;
use crate::lookup::names::Names;
use crate::sql::error::Result;
use crate::sql::{Args, Rows, Time, sql_rows};
use crate::store::{cells, statements};

sql_rows!(pglockext_stat_statements, read);

fn read(_: &Args, rows: &mut Rows) -> Result<()> {
    let mut statements = statements::rows()?;
    statements.sort_by_cached_key(|(statement, _)| {
        let totals = &statement.totals;
        Reverse((totals.root_blocking_time, totals.counters.severity(), totals.blocking_time))
    });
    let names = Names::for_current_user();
    for (StatementRow { key, totals }, text) in statements {
        let text = text.as_ref().map(cells::decode);
        // pg_stat_statements hides the id with the text, since a guess can be checked against it.
        let is_visible = names.viewer().sees_role(key.userid);
        let (usename, datname) = (names.role(key.userid), names.database(key.dbid));
        rows.push(|row| {
            row.set("userid", key.userid);
            row.set("usename", usename);
            row.set("dbid", key.dbid);
            row.set("datname", datname);
            row.set("queryid", (is_visible && key.queryid != 0).then_some(key.queryid));
            row.set("toplevel", key.toplevel);
            row.set("executions", totals.executions);
            set_counters(row, &totals.counters);
            row.set("peak_relations", totals.peak_relations);
            row.set("blocking_time", millis(totals.blocking_time));
            row.set("example_query", names.viewer().example(key.userid, text.as_deref()));
            row.set("root_blocking_time", millis(totals.root_blocking_time));
            row.set("stats_since", Time(totals.since));
        })?;
    }
    Ok(())
}
