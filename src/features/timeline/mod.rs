//! Where the sessions' time went, by the clock: `timeline()` and `compare()`.

mod buckets;
mod compare;

use std::collections::HashMap;

use pglockext_archive::SECOND;
use pglockext_archive::late_ids::{LateId, Unnamed};
use pglockext_archive::slice::TimeKey;
use pglockext_history::records;

use crate::archive::TimelineRecorder;
use crate::archive::past::TimelineRow;
use crate::lookup::names::Names;
use crate::pg::clock;
use crate::sampler::{self, Consumer, Renamed, Spent};
use crate::sql::Row;
use crate::store::history::slices;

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

    /// Those of a crowd that began within a tenth of a second share a record.
    fn renamed(&mut self, renamed: &[Renamed]) {
        let mut sums = HashMap::new();
        for &Renamed { spent, userid, queryid, .. } in renamed {
            let Spent { at: end, micros, userid: login, dbid, relation, event, .. } = spent;
            let (start, (class, name)) = (end.saturating_sub_unsigned(micros), event.names());
            let of = Unnamed {
                login,
                dbid,
                relation,
                event: (class.into(), name.into()),
                userid,
                queryid,
            };
            let first = LateId { of: of.clone(), micros: 0, start, end };
            sums.entry((of, start / (SECOND / 10), end)).or_insert(first).micros += micros;
        }
        sums.values()
            .for_each(|it| slices::LATE_IDS.push(&records::encode(it), it.end, usize::MAX));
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
