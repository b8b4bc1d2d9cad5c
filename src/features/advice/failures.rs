//! Evidence of requests that are turned away without waiting.

use pglockext_advice::failures::StuckHold;
use pglockext_core::counters::millis;

use super::reader::Reader;
use crate::graph::{BlockerKind, party, refusals};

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
