//! Evidence from the counters: what statements and relations have counted lately.

use std::collections::HashMap;

use pglockext_advice::evidence::{
    Evidence, FrozenId, LastTrouble, RelationEvidence, StatementEvidence, Subject, Timeouts,
};
use pglockext_core::counters::millis;
use pglockext_core::saved::StatementKey;
use pglockext_core::tag::LockTag;
use pglockext_lockfree::witness::Testimony;

use super::reader::Reader;
use crate::lookup::names;
use crate::pg::fastpath_state;
use crate::sql::error::Result;
use crate::store::relations::{self, Identity, Streak, TEMPORARY, Trouble};
use crate::store::table::Counts;
use crate::store::{cells, frozen_xids, statements};

/// Fills in the statements, relations, timeouts and frozen XIDs.
pub fn gather(reader: &Reader, evidence: &mut Evidence) -> Result<()> {
    let positions = gather_statements(reader, evidence)?;
    gather_relations(reader, &positions, evidence)?;
    let last_wait = Some(frozen_xids::last_wait()).filter(|&at| reader.still_grows(at));
    for vacuums in frozen_xids::recent()?.into_iter().filter(|_| last_wait.is_some()) {
        evidence.frozenid.extend(reader.subject(vacuums.dbid, 0).map(|database| FrozenId {
            database,
            acquired: vacuums.acquired,
            waits: vacuums.waits,
            total_wait_time: millis(vacuums.total_wait),
            total_hold_time: millis(vacuums.total_hold),
            last_wait,
        }));
    }
    Ok(())
}

/// Returns the position of each.
fn gather_statements(
    reader: &Reader,
    evidence: &mut Evidence,
) -> Result<HashMap<StatementKey, usize>> {
    let mut positions = HashMap::new();
    for row in statements::TABLE.rows(|example| (example.text.get(), example.parameters))? {
        let (key, recent) = (statements::statement_key(row.key), row.recent);
        let had_trouble = recent.missed_group_full + recent.waits > 0;
        let Some(database) = had_trouble.then(|| reader.subject(key.dbid, 0)).flatten() else {
            continue;
        };
        let (text, parameters) = row.description;
        positions.insert(key, evidence.statements.len());
        evidence.statements.push(StatementEvidence {
            database,
            queryid: reader.queryid(key.userid, Some(key.queryid)),
            query: reader.example(key.userid, text.as_ref().map(cells::decode).as_deref()),
            parameters: parameters.into(),
            executions: recent.executions,
            peak_relations: row.totals.peak_relations.into(),
            missed_group_full: recent.missed_group_full,
            waits: recent.waits,
        });
    }
    Ok(positions)
}

fn gather_relations(
    reader: &Reader,
    positions: &HashMap<StatementKey, usize>,
    evidence: &mut Evidence,
) -> Result<()> {
    let rows = relations::TABLE.rows(Identity::get)?;
    let identities: HashMap<_, _> = rows
        .iter()
        .filter_map(|it| Some((relations::split(it.key), it.description.as_ref()?)))
        .collect();
    for row in rows.iter().filter(|row| row.recent != Counts::default()) {
        let (dbid, relid) = relations::split(row.key);
        let Some(database) = reader.subject(dbid, 0).filter(|_| relid != TEMPORARY) else {
            continue;
        };
        let name = |relid| {
            let identity =
                identities.get(&(dbid, relid)).filter(|_| reader.names.sees_database(dbid));
            identity.map(|identity| names::published(identity))
        };
        let witness = |seen: Option<Testimony>| LastTrouble {
            at: seen.map(|it| it.seen_at),
            statement: seen.and_then(|Testimony { userid, queryid, .. }| {
                positions.get(&StatementKey { userid, dbid, queryid, toplevel: true }).copied()
            }),
        };
        let growing = |trouble| {
            relations::testimony(row.key, trouble).filter(|it| reader.still_grows(it.seen_at))
        };
        let (missed, waited, recent) =
            (growing(Trouble::Missed), growing(Trouble::RowWait), row.recent);
        let subject = Subject { relid, relation_name: name(relid), ..database };
        let timeouts = relations::testimony(row.key, Trouble::DdlTimeout);
        if let Some(last) =
            timeouts.filter(|it| reader.is_recent(it.seen_at) && !row.totals.is_obsolete)
        {
            let count = Streak(last.figure).count().into();
            evidence.timeouts.push(Timeouts {
                subject: subject.clone(),
                count,
                last: witness(timeouts),
            });
        }
        let root_relid = row.description.as_ref().map_or(relid, |identity| identity.root);
        let may_collide = recent.missed_collision + recent.ineligible > 0 && dbid != 0;
        evidence.relations.push(RelationEvidence {
            subject,
            relkind: row.description.as_ref().map(|identity| identity.kind.into()),
            root_relid,
            root_relation_name: name(root_relid),
            eligible: recent.eligible,
            ineligible: recent.ineligible,
            missed_group_full: missed.map_or(0, |_| recent.missed_group_full),
            missed_collision: missed.map_or(0, |_| recent.missed_collision),
            row_waits: waited.map_or(0, |_| recent.row_waits),
            row_wait_time: waited.map_or(0.0, |_| millis(recent.row_wait_time)),
            counter: may_collide
                .then(|| fastpath_state::counter_of(&LockTag::relation(dbid, relid))),
            is_dropped: row.totals.is_obsolete,
            missed: witness(missed),
            waited: witness(waited),
            needed_size: missed.map(|it| it.figure).filter(|size| (1..u32::MAX).contains(size)),
        });
    }
    Ok(())
}
