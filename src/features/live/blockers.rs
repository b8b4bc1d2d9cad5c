//! `blockers` and `summary`.

use pglockext_core::counters::millis;

use super::waits::take_snapshot;
use crate::graph::{Actors, Blocker};
use crate::lookup::describe::set_lock;
use crate::lookup::names::Names;
use crate::sql::error::Result;
use crate::sql::{Args, Rows, sql_rows};

sql_rows!(pglockext_blockers, read_blockers);
sql_rows!(pglockext_summary, read_summary);

fn read_blockers(_: &Args, rows: &mut Rows) -> Result<()> {
    let snapshot = take_snapshot();
    let names = Names::for_current_user();
    for blocker in Blocker::all(&snapshot, &Actors::default()) {
        let role = blocker.actor.role();
        let lock = blocker.describe(&names);
        let query = blocker.lock_query();
        let query = query.as_ref();
        let explanation = blocker.explanation(&snapshot, &names);
        let remedy = blocker.remedy.as_ref().and_then(|it| Some((it, it.sql(names.viewer())?)));
        rows.push(|row| {
            row.set("kind", blocker.kind.name());
            row.set("waiters", blocker.root.waiters);
            row.set("max_wait_time", millis(snapshot.age(blocker.root.first_wait)));
            set_lock(row, lock.as_ref());
            let queryid =
                query.filter(|_| names.viewer().sees_role(role)).and_then(|it| it.queryid);
            row.set("lock_queryid", queryid);
            row.set(
                "lock_query",
                query.and_then(|it| names.viewer().query(role, it.text.as_deref())),
            );
            row.set(
                "lock_tags",
                names.viewer().tags(role, query.and_then(|it| it.text.as_deref())),
            );
            row.set("row_key", blocker.held.and_then(|it| it.wait.key_in_words(&names)));
            row.set("lock_query_exact", query.map(|it| it.exact));
            row.set("explanation", explanation);
            row.set("remedy", remedy.as_ref().map(|(_, sql)| sql));
            row.set("remedy_pids", remedy.as_ref().map(|(it, _)| it.pids()));
            row.set("remedy_risk", remedy.as_ref().map(|(it, _)| it.risk(&names)));
            blocker.actor.set(row, &names);
        })?;
    }
    Ok(())
}

fn read_summary(_: &Args, rows: &mut Rows) -> Result<()> {
    let snapshot = take_snapshot();
    let (graph, actors) = (&snapshot.graph, Actors::default());
    let waits = || graph.members().filter_map(|(party, _)| graph.waits_since(party));
    let roots = graph.roots().iter().map(|root| actors.read(snapshot.process(root.party)));
    let oldest_transaction = roots.filter_map(|root| root.xact_start()).min();
    let age = |start: Option<i64>| millis(start.map_or(0, |start| snapshot.age(start)));
    let figures = super::lock_table::figures();
    rows.push(|row| {
        row.set("waiting", waits().count());
        row.set("roots", graph.roots().len());
        row.set("max_wait_time", age(waits().min()));
        row.set("oldest_root_xact_age", age(oldest_transaction));
        row.set("overflowed_backends", figures.overflowed_backends);
        row.set("strong_locks", figures.strong_locks);
        row.set("lock_table_used", figures.used);
    })
}
