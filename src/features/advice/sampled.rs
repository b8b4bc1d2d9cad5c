//! Evidence from sampling: the time of waits for lightweight locks and pins, by relation.

use std::collections::HashMap;

use pglockext_advice::evidence::{Evidence, LightWait, PartyEvidence, SampledEvidence};
use pglockext_core::counters::millis;
use pglockext_core::saved::StatementKey;
use pglockext_core::{Oid, RelationKey};

use super::reader::Reader;
use crate::lookup::files;
use crate::pg::clock::{self, Timestamp};
use crate::sql::error::Result;
use crate::store::history::settings;
use crate::store::sampled::{PAGES, WAITS};
use crate::store::{cells, relations, statements};

/// How long a sample can be held back, in microseconds.
const SAMPLE_DELAY: u64 = 1_500_000;

/// The time of one statement in one wait.
pub struct Share<'a> {
    pub statement: StatementKey,
    pub relation: Option<RelationKey>,
    pub event: &'a str,
    pub micros: u64,
    pub last_seen: Timestamp,
}

pub fn gather_recent(reader: &Reader, evidence: &mut Evidence) -> Result<()> {
    files::answer_questions();
    let waits = WAITS.rows()?.into_iter().filter(|it| reader.still_grows(it.last_seen));
    let shares = waits.map(|it| {
        let key = it.key;
        Share {
            statement: StatementKey {
                userid: key.userid,
                dbid: key.dbid,
                queryid: key.queryid,
                toplevel: true,
            },
            relation: Some(key.relation).filter(|&(_, relid)| relid != 0),
            event: key.event.names().1,
            micros: it.recent_micros(),
            last_seen: it.last_seen,
        }
    });
    add(reader, shares, |key| statements::example(key).as_ref().map(cells::decode), evidence);
    let (pages, lag) = (PAGES.rows()?, SAMPLE_DELAY + 2 * settings::sample_interval());
    for it in &mut evidence.sampled {
        it.is_ongoing = clock::elapsed(it.last_seen, reader.now) < lag;
        let mut heavy = pages.iter().filter(|page| 2.0 * millis(page.recent_micros()) >= it.time);
        let (dbid, relid) = it.subject.key();
        let page =
            heavy.find(|it| it.key.file.dbid == dbid && files::owner(it.key.file) == Some(relid));
        it.page = page.map(|page| page.key.block);
    }
    Ok(())
}

pub fn add<'a>(
    reader: &Reader,
    shares: impl Iterator<Item = Share<'a>>,
    text_of: impl Fn(StatementKey) -> Option<String>,
    evidence: &mut Evidence,
) {
    let mut sums: HashMap<_, (Timestamp, HashMap<StatementKey, u64>)> = HashMap::new();
    for share in shares.filter(|it| it.micros > 0) {
        evidence.active_time += millis(share.micros);
        let event = match share.event {
            "LockManager" => LightWait::LockManager,
            "BufferContent" => LightWait::BufferContent,
            "BufferPin" => LightWait::BufferPin,
            _ => continue,
        };
        let Some(relation) = share.relation else { continue };
        let (last_seen, by_statement) = sums.entry((relation, event)).or_default();
        *last_seen = share.last_seen.max(*last_seen);
        *by_statement.entry(share.statement).or_default() += share.micros;
    }
    let found =
        sums.into_iter().filter_map(|(((dbid, relid), event), (last_seen, by_statement))| {
            let (&key, _) = by_statement.iter().max_by_key(|&(_, &micros)| micros)?;
            Some(SampledEvidence {
                subject: reader.subject(dbid, relid)?,
                event,
                relkind: relkind(reader, dbid, relid),
                time: millis(by_statement.values().sum()),
                last_seen,
                statement: PartyEvidence {
                    queryid: reader.queryid(key.userid, Some(key.queryid)),
                    query: reader.example(key.userid, text_of(key).as_deref()),
                    ..PartyEvidence::default()
                },
                ..SampledEvidence::default()
            })
        });
    evidence.sampled.extend(found);
}

fn relkind(reader: &Reader, dbid: Oid, relid: Oid) -> Option<char> {
    let published = relations::identity(dbid, relid).map(|it| char::from(it.kind));
    published.or_else(|| reader.names.relkind(dbid, relid))
}
