//! Where the sessions' time went, by the clock: `timeline()` and `compare()`.

mod buckets;
mod compare;

use pglockext_archive::slice::TimeKey;

use crate::archive::TimelineRecorder;
use crate::archive::past::TimelineRow;
use crate::lookup::names::Names;
use crate::pg::clock;
use crate::sampler::{self, Consumer, Spent};
use crate::sql::Row;

pub fn init() {
    sampler::add_consumer(|| Box::new(TimelineRecorder::resume()));
}

impl Consumer for TimelineRecorder {
    fn spent(&mut self, spent: &[Spent]) {
        for &Spent { at, micros, userid, dbid, queryid, relation, event, .. } in spent {
            let event = self.events.number(event.names());
            self.add(at, micros, TimeKey { userid, dbid, queryid, relation, event });
        }
        self.publish(clock::now());
    }
}

/// The columns that both functions have.
fn set_keys(row: &mut Row<'_>, keys: &TimelineRow, names: &Names) {
    let known = |oid| (oid != 0).then_some(oid);
    // pg_stat_activity hides the id with the text, since a guess can be checked against it.
    let has_queryid = keys.queryid != 0 && names.viewer().sees_role(keys.userid);
    row.set("userid", known(keys.userid));
    row.set("queryid", has_queryid.then_some(keys.queryid));
    row.set("dbid", known(keys.dbid));
    row.set("datname", names.database(keys.dbid).as_deref());
    row.set("relid", keys.relation.map(|(_, relid)| relid));
    let name = keys.relation.and_then(|(dbid, relid)| names.relation(dbid, relid));
    row.set("relation_name", name.as_deref());
    row.set("wait_event_type", &keys.event.0);
    row.set("wait_event", &keys.event.1);
}
