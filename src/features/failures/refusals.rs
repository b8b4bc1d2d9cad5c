//! `refusals`.

use pglockext_core::counters::millis;

use crate::graph::refusals;
use crate::lookup::names::Names;
use crate::pg::text;
use crate::sql::error::Result;
use crate::sql::{Args, Rows, Time, sql_rows};
use crate::store::status;

sql_rows!(pglockext_refusals, read);

fn read(_: &Args, rows: &mut Rows) -> Result<()> {
    status::get()?;
    let names = Names::for_current_user();
    for refusal in refusals::all() {
        let (lock, holder, viewer) = (refusal.describe(&names), refusal.holder, names.viewer());
        let actor = holder.as_ref().map(|it| &it.actor);
        let activity = actor.and_then(|it| it.activity.as_ref());
        let role = actor.map_or(0, |it| it.role());
        let statement = holder.as_ref().and_then(|it| it.lock_query.as_ref());
        rows.push(|row| {
            lock.set(row);
            row.set("refusals", refusal.counts.count);
            row.set("last_refused_at", Time(refusal.counts.last_at));
            row.set("holder_pid", actor.and_then(|it| it.pid()));
            row.set("holder_gid", actor.and_then(|it| it.gid()));
            let application = activity.map(|it| text::decode_local(&it.application_name));
            row.set("holder_application_name", application);
            row.set("holder_kind", holder.as_ref().map(|it| it.kind.name()));
            row.set("held_for", holder.as_ref().and_then(|it| it.held_for).map(millis));
            let visible = statement.filter(|_| viewer.sees_role(role));
            row.set("lock_queryid", visible.and_then(|it| it.queryid));
            row.set("lock_query", statement.and_then(|it| viewer.query(role, it.text.as_deref())));
        })?;
    }
    Ok(())
}
