//! Evidence of requests and transactions that fail without waiting.

use std::ops::Range;

use pglockext_advice::failures::{FailureEvidence, StuckHold};
use pglockext_core::counters::millis;

use super::reader::Reader;
use crate::archive::past;
use crate::graph::{BlockerKind, party, refusals};
use crate::pg::clock::Timestamp;
use crate::sql::error::Result;
use crate::store::history::settings;

pub fn stuck_holds(reader: &Reader) -> Vec<StuckHold> {
    let evidence = |refusal: refusals::RefusedKey| {
        let (holder, (dbid, relid)) = (refusal.holder.as_ref()?, refusal.lock.place);
        let party = party::blocker(&holder.actor, holder.lock_query.clone());
        Some(StuckHold {
            subject: reader.subject(dbid, relid)?,
            object: refusal.describe(&reader.names).object,
            refusals: refusal.counts.count,
            last_at: refusal.counts.last_at,
            holder: reader.party(party.role, &party.application_name, &party.lock_query),
            pid: party.pid,
            gid: party.gid,
            is_running: matches!(holder.kind, BlockerKind::Active | BlockerKind::Committing),
            is_session_lock: holder.is_session_lock,
            still_for: millis(holder.still_for?),
            remedy_sql: refusal.remedy().and_then(|it| it.sql(reader.names.viewer())),
        })
    };
    refusals::stuck().into_iter().filter_map(evidence).collect()
}

/// Those whose cause is known, newest first.
pub fn serialization_failures(
    reader: &Reader,
    span: Range<Timestamp>,
) -> Result<Vec<FailureEvidence>> {
    let recent = past::failures(span)?.take(settings::size());
    let evidence = recent.filter_map(|(failure_id, failure)| {
        let (overlap, own, other) = (failure.overlap?, failure.party, failure.other);
        Some(FailureEvidence {
            subject: reader.subject(failure.dbid, overlap.relid)?,
            failure_id,
            failed_at: failure.failed_at,
            granularity: overlap.granularity,
            cause: overlap.cause?,
            party: reader.party(own.role, &own.application_name, &own.query),
            other_query: other.and_then(|it| reader.query(it.role, it.query.text.as_deref())),
        })
    });
    Ok(evidence.collect())
}
