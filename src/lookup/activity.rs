//! What a backend or prepared transaction is doing, as text and as the `@activity` columns.

use std::borrow::Cow;
use std::sync::atomic::Ordering::Relaxed;

use pglockext_core::Oid;
use pglockext_core::sql_text;

use super::names::Names;
use crate::pg::activity::{Activity, ActivityState};
use crate::pg::prepared::PreparedXact;
use crate::pg::{process, text};
use crate::sql::{Row, Time, Value, Xid};
use crate::store::holdings;

/// Fills the columns for a backend, with NULLs if it has gone. Query text and the client's address
/// are hidden from a reader without the backend's role or `pg_read_all_stats`.
pub fn set_activity(row: &mut Row<'_>, activity: Option<&Activity>, names: &Names) {
    let Some(activity) = activity else {
        return set_unknown(row);
    };
    let role = activity.userid.unwrap_or(0);
    let address = activity.client_addr.filter(|_| names.viewer().sees_role(role));
    let backend_type = activity.backend_type();
    row.set("datname", activity.dbid.and_then(|dbid| names.database(dbid)).as_deref());
    row.set("usename", names.role(role).as_deref());
    row.set("application_name", text::decode_local(&activity.application_name));
    row.set("client_addr", address.map(|address| address.to_string()));
    row.set("backend_type", backend_type.as_deref().map(text::decode_local));
    row.set("backend_start", activity.backend_start.map(Time));
    row.set("state", activity.state.map(ActivityState::name));
    row.set("state_change", activity.state_change.map(Time));
    row.set("wait_event_type", activity.wait_event_type());
    row.set("wait_event", activity.wait_event());
    row.set("xact_start", activity.xact_start.map(Time));
    row.set("backend_xid", activity.backend_xid.map(Xid));
    row.set("backend_xmin", activity.backend_xmin.map(Xid));
    row.set("query", names.viewer().query(role, Some(&query_text(activity))));
}

/// Fills the columns for a prepared transaction: its database, its owner, its ID, and as
/// `state_change` the time when it was prepared.
pub fn set_prepared_activity(row: &mut Row<'_>, prepared: &PreparedXact, names: &Names) {
    set_unknown(row);
    row.set("datname", names.database(prepared.dbid).as_deref());
    row.set("usename", names.role(prepared.owner).as_deref());
    row.set("state_change", Time(prepared.prepared_at));
    row.set("backend_xid", Xid(prepared.xid));
}

/// The backend's query, or its command tag if it could carry a credential.
pub fn query_text(activity: &Activity) -> Cow<'_, str> {
    match sql_text::credential_tag(&activity.query) {
        Some(tag) => tag.into(),
        None => decode_from(&activity.query, activity.proc, activity.dbid.unwrap_or(0)),
    }
}

pub fn gid_text(prepared: &PreparedXact) -> Cow<'_, str> {
    decode_from(&prepared.gid, prepared.proc, prepared.dbid)
}

/// The server does not publish a backend's encoding, but the hook does. Failing that, text of
/// another database that is valid as UTF-8 is almost surely that.
fn decode_from(bytes: &[u8], proc: usize, dbid: Oid) -> Cow<'_, str> {
    if let Some(holdings) =
        holdings::of(proc).filter(|it| dbid != 0 && it.dbid.load(Relaxed) == dbid)
    {
        return text::decode(bytes, holdings.encoding.load(Relaxed));
    }
    match str::from_utf8(bytes) {
        Ok(valid) if dbid != process::database() => valid.into(),
        _ => text::decode_local(bytes),
    }
}

fn set_unknown(row: &mut Row<'_>) {
    for column in [
        "datname",
        "usename",
        "application_name",
        "client_addr",
        "backend_type",
        "backend_start",
        "state",
        "state_change",
        "wait_event_type",
        "wait_event",
        "xact_start",
        "backend_xid",
        "backend_xmin",
        "query",
    ] {
        row.set(column, Value::Null);
    }
}
