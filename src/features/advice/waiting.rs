//! Evidence of waiting and failing: its causes, deadlocks, and a full lock table.

use std::ops::Range;

use pglockext_advice::evidence::{
    CauseEvidence, DeadlockMember, Failures, PartyEvidence, QueuedEvidence, Subject,
};
use pglockext_core::counters::millis;
use pglockext_history::causes;
use pglockext_history::records::LockRecord;

use super::reader::Reader;
use crate::archive::past;
use crate::graph::Reason;
use crate::lookup::describe::Described;
use crate::pg::clock::Timestamp;
use crate::sampler;
use crate::sql::error::Result;
use crate::store::history::log;
use crate::store::{cells, lock_table};

pub fn causes(reader: &Reader) -> Result<Vec<CauseEvidence>> {
    let mut all = sampler::causes::until_now()?;
    // A restart is how many outages end.
    if reader.is_recent(log::began_at()) {
        let earlier = past::causes(reader.window().start..log::began_at())?;
        let is_new = |it: &causes::Cause| all.iter().all(|known| known.id != it.id);
        all.extend(Vec::from_iter(earlier.into_iter().filter(is_new)));
    }
    let recent = all.into_iter().filter(|it| reader.is_recent(it.last_seen));
    Ok(recent.filter_map(|it| cause(reader, it)).collect())
}

/// `None` if it is about something that has been dropped.
fn place(reader: &Reader, lock: &LockRecord) -> Option<(Subject, Described)> {
    let lock = Described::new(&lock.tag, lock.mode, lock.about, &reader.names);
    Some((reader.subject(lock.dbid.unwrap_or(0), lock.relid.unwrap_or(0))?, lock))
}

pub fn cause(reader: &Reader, cause: causes::Cause) -> Option<CauseEvidence> {
    let causes::CauseDescription { culprit, root_kind, waiter: (role, statement) } =
        cause.description;
    let (lock, root) = (culprit.lock?, culprit.party);
    let (subject, described) = place(reader, &lock)?;
    // Recovery is queued for a lock that was taken on the primary, where no advice of ours reaches.
    let queued = culprit.queued.filter(|queued| queued.role != 0).map(|queued| QueuedEvidence {
        party: reader.party(queued.role, &queued.application_name, &queued.query),
        mode: queued.mode.name().to_owned(),
        waited: millis(queued.waited),
    });
    let query = reader.example(role, statement.text.as_deref());
    Some(CauseEvidence {
        subject,
        object: described.object,
        locktype: described.locktype.into(),
        mode: described.mode.to_owned(),
        is_on_rows: [Reason::Row, Reason::RowQueue].iter().any(|it| it.name() == lock.reason),
        is_stall: cause.is_stall,
        is_ongoing: !cause.has_ended,
        incident_id: cause.incident_id,
        last_seen: cause.last_seen,
        longest_wait: millis(cause.longest_wait),
        time_lost: millis(cause.waiting.total),
        peak_waiters: cause.waiting.peak_waiters as u64,
        for_rows: cause.waiting.for_rows.into_iter().map(|(key, it)| (key, millis(it))).collect(),
        root_kind,
        root: reader.party(root.role, &root.application_name, &root.lock_query),
        queued,
        waiter: PartyEvidence { query, ..reader.party(role, &None, &statement) },
    })
}

/// The latest so many are read.
const MOST_DEADLOCKS: usize = 10_000;

pub fn deadlocks(reader: &Reader, span: Range<Timestamp>) -> Result<Vec<DeadlockMember>> {
    let deadlocks = past::deadlocks(span)?.take(MOST_DEADLOCKS);
    let cycles = deadlocks.filter_map(|(deadlock_id, deadlock)| {
        let members = deadlock.members.iter().map(|(party, lock)| {
            let place = match lock {
                Some(lock) => Some(place(reader, lock)?),
                None => None,
            };
            let (subject, lock) = place.unzip();
            Some(DeadlockMember {
                subject: subject.unwrap_or_default(),
                deadlock_id,
                detected_at: deadlock.detected_at,
                locktype: lock.map(|lock| lock.locktype.into()),
                party: reader.party(party.role, &party.application_name, &party.query),
                lock_query: reader.query(party.role, party.lock_query.text.as_deref()),
            })
        });
        members.collect::<Option<Vec<_>>>()
    });
    Ok(cycles.flatten().collect())
}

pub fn lock_table_failures(reader: &Reader) -> Option<Failures> {
    let history = lock_table::history()?;
    let last = history.last.filter(|last| reader.is_recent(last.at))?;
    let query = reader.example(last.role, last.query.as_ref().map(cells::decode).as_deref());
    Some(Failures {
        count: history.failures,
        last_at: last.at,
        last: PartyEvidence {
            queryid: reader.queryid(last.role, last.queryid),
            query,
            ..PartyEvidence::default()
        },
        peak_percent: history.peak_percent.unwrap_or_default(),
    })
}
