//! `stat_waits`.

use pglockext_core::counters::millis;
use pglockext_core::saved::StatementKey;

use crate::lookup::files;
use crate::lookup::names::Names;
use crate::sql::error::Result;
use crate::sql::{Args, Rows, Time, sql_rows};
use crate::store::sampled::{WAITS, WaitKey};
use crate::store::{cells, statements};

sql_rows!(pglockext_stat_waits, read);

fn read(_: &Args, rows: &mut Rows) -> Result<()> {
    let (waits, names) = (WAITS.rows()?, Names::for_current_user());
    // A statement that waits for a pin can answer no question itself.
    files::answer_questions();
    names.prefetch(waits.iter().map(|it| it.key.relation).filter(|&(_, relid)| relid != 0));
    for wait in waits {
        let WaitKey { userid, dbid, queryid, relation: (place, relid), event } = wait.key;
        let key = StatementKey { userid, dbid, queryid, toplevel: true };
        let text = (queryid != 0).then(|| statements::example(key)).flatten();
        let text = text.as_ref().map(cells::decode);
        let relid = Some(relid).filter(|&relid| relid != 0);
        let (class, event) = event.names();
        rows.push(|row| {
            row.set("userid", Some(userid).filter(|&userid| userid != 0));
            row.set("usename", names.role(userid));
            row.set("dbid", dbid);
            row.set("datname", names.database(dbid));
            row.set(
                "queryid",
                (queryid != 0 && names.viewer().sees_role(userid)).then_some(queryid),
            );
            row.set("relid", relid);
            row.set("relation_name", relid.and_then(|relid| names.relation(place, relid)));
            row.set("wait_event_type", class);
            row.set("wait_event", event);
            row.set("samples", wait.samples);
            row.set("wait_time", millis(wait.micros));
            row.set("example_query", names.viewer().example(userid, text.as_deref()));
            row.set("last_seen", Time(wait.last_seen));
        })?;
    }
    Ok(())
}
