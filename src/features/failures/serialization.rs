//! `serialization_failures`.

use pglockext_history::records::Party;

use crate::archive::past;
use crate::lookup::names::Names;
use crate::sql::error::Result;
use crate::sql::{Args, Row, Rows, Time, Xid, sql_rows};
use crate::store::history::settings;

sql_rows!(pglockext_serialization_failures, read);

const OWN: [&str; 5] = ["pid", "usename", "application_name", "queryid", "query"];
const OTHER: [&str; 5] =
    ["other_pid", "other_usename", "other_application_name", "other_queryid", "other_query"];

fn read(_: &Args, rows: &mut Rows) -> Result<()> {
    let names = past::names();
    for (id, failure) in past::failures(past::in_view())?.take(settings::size()) {
        let (dbid, overlap) = (failure.dbid, failure.overlap);
        rows.push(|row| {
            row.set("failure_id", id);
            row.set("failed_at", Time(failure.failed_at));
            row.set("reason", failure.reason.name());
            set_party(row, OWN, &failure.party, &names);
            row.set("dbid", dbid);
            row.set("datname", names.database(dbid));
            row.set("relid", overlap.map(|it| it.relid));
            row.set("relation_name", overlap.and_then(|it| names.relation(dbid, it.relid)));
            row.set("granularity", overlap.map(|it| it.granularity.name()));
            row.set("cause", overlap.and_then(|it| Some(it.cause?.name())));
            row.set("other_xid", failure.other_xid.map(Xid));
            set_party(row, OTHER, &failure.other.unwrap_or_default(), &names);
        })?;
    }
    Ok(())
}

fn set_party(row: &mut Row<'_>, columns: [&'static str; 5], party: &Party, names: &Names) {
    let ([pid, usename, application_name, queryid, query], viewer) = (columns, names.viewer());
    row.set(pid, party.pid);
    row.set(usename, names.role(party.role));
    row.set(application_name, party.application_name.as_ref());
    row.set(queryid, party.query.queryid.filter(|_| viewer.sees_role(party.role)));
    row.set(query, party.query.text.as_deref().and_then(|it| viewer.query(party.role, Some(it))));
}
