//! Fills a stopped server's history with a week of synthetic load, through the writer's own appender.
//! Its arguments are the folder, `history_disk_size` in MB, and a database's OID. bench/archive.py runs it.

use std::error::Error;
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use pglockext_archive::SECOND;
use pglockext_archive::appender::{Appender, DiskLimits};
use pglockext_archive::events::{Sieve, TextRule};
use pglockext_archive::folder::Folder;
use pglockext_archive::frame::Stored;
use pglockext_archive::ids::LastIds;
use pglockext_archive::labels::LabelKey;
use pglockext_archive::series::{Series, TIERS};
use pglockext_archive::slice::{EventTable, Spell, TimeKey, TimeSums};
use pglockext_core::counters::Outcome;
use pglockext_core::tag::{LockMode, LockTag};
use pglockext_history::causes::{Cause, CauseDescription, Waiting};
use pglockext_history::records::{
    Culprit, Deadlock, Incident, LockRecord, Party, StatementRecord, WaitRecord,
};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

const WEEK: i64 = 7 * 86_400 * SECOND;
const SESSIONS: f64 = 100.0;
const SAMPLE: u64 = 50_000;
const STATEMENTS: u32 = 1000;
const TABLES: u32 = 200;
const FIRST_TABLE: u32 = 900_000;
const ROLE: u32 = 10;
const EVENTS: [(&str, &str); 6] = [
    ("CPU", "CPU"),
    ("IO", "DataFileRead"),
    ("Lock", "transactionid"),
    ("LWLock", "WALWrite"),
    ("LWLock", "LockManager"),
    ("LWLock", "BufferContent"),
];

struct Load {
    dbid: u32,
    events: EventTable,
    /// Each with its share of the time, by Zipf's law.
    keys: Vec<(TimeKey, f64)>,
    random: SmallRng,
}

fn queryid(statement: u32) -> i64 {
    i64::from(statement + 1).wrapping_mul(0x2545_F491_4F6C_DD1D)
}

fn query(statement: u32) -> String {
    let table = statement % TABLES;
    format!(
        "UPDATE shop.table_{table} SET balance = balance + $1, updated_at = now(), revision = revision + $2 \
         WHERE tenant_id = $3 AND id = $4 AND status_{statement} <> $5 RETURNING id, balance, revision"
    )
}

impl Load {
    fn new(dbid: u32) -> Self {
        let mut events = EventTable::default();
        let total: f64 = (1..=3 * STATEMENTS).map(|rank| 1.0 / f64::from(rank)).sum();
        let key = |rank: u32| {
            let (statement, event) = (rank / 3, EVENTS[rank as usize % EVENTS.len()]);
            let relation =
                event.0.ends_with("Lock").then_some((dbid, FIRST_TABLE + statement % TABLES));
            let (queryid, event) = (queryid(statement), events.number(event));
            (
                TimeKey { userid: ROLE, dbid, queryid, relation, event },
                1.0 / f64::from(rank + 1) / total,
            )
        };
        let keys = (0..3 * STATEMENTS).map(key).collect();
        Self { dbid, events, keys, random: SmallRng::seed_from_u64(1) }
    }

    fn slice(&mut self, id: u64, start: i64, width: i64) -> Stored {
        let mut sums = TimeSums::default();
        for &(key, share) in &self.keys {
            let samples =
                share * SESSIONS * width as f64 / SAMPLE as f64 + self.random.random::<f64>();
            sums.add(key, Spell { micros: samples as u64 * SAMPLE, start, end: start + width });
        }
        let mut slice = sums.encode(&self.events);
        slice.stamp.id = id;
        slice
    }

    fn party(&mut self) -> Party {
        let statement = self.random.random_range(0..STATEMENTS);
        let query =
            StatementRecord { queryid: Some(queryid(statement)), text: Some(query(statement)) };
        Party {
            pid: Some(self.random.random_range(1000..400_000)),
            role: ROLE,
            application_name: Some("checkout".into()),
            lock_query: query.clone(),
            query,
            ..Party::default()
        }
    }

    fn event(&mut self, series: Series, id: u64, started_at: i64) -> Stored {
        let tag = LockTag::relation(self.dbid, FIRST_TABLE + self.random.random_range(0..TABLES));
        let lock = LockRecord {
            tag,
            mode: LockMode::RowExclusive,
            about: None,
            reason: "table".into(),
            key: None,
        };
        let (party, other) = (self.party(), self.party());
        let duration = self.random.random_range(100_000..900_000);
        let last_seen = started_at + duration as i64;
        let culprit = Culprit { lock: Some(lock.clone()), party: party.clone(), queued: None };
        let mut sieve = Sieve::new(TextRule::Full);
        if series == Series::WAITS {
            let (outcome, waiter) =
                (Some(Outcome::Granted), Party { lock_query: <_>::default(), ..other });
            let (incident_id, blocker, root) = (None, Some(party), None);
            sieve.store(
                id,
                WaitRecord {
                    incident_id,
                    started_at,
                    duration,
                    outcome,
                    lock,
                    waiter,
                    blocker,
                    root,
                },
            )
        } else if series == Series::INCIDENTS {
            let (ended_at, total_wait) = (Some(last_seen), duration);
            sieve.store(
                id,
                Incident {
                    id,
                    started_at,
                    last_seen,
                    ended_at,
                    total_wait,
                    culprit,
                    ..<_>::default()
                },
            )
        } else if series == Series::CAUSES {
            let description =
                CauseDescription { culprit, waiter: (ROLE, other.query), ..<_>::default() };
            let waiting = Waiting { total: duration, peak_waiters: 1, ..<_>::default() };
            sieve.store(
                id,
                Cause {
                    id,
                    has_ended: true,
                    started_at,
                    last_seen,
                    waiting,
                    description,
                    ..<_>::default()
                },
            )
        } else {
            let members = vec![(party, Some(lock.clone())), (other, Some(lock))];
            sieve.store(id, Deadlock { detected_at: started_at, members })
        }
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let [_, path, megabytes, dbid] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: busy_week FOLDER MEGABYTES DBID".into());
    };
    let (path, megabytes, mut load) =
        (Path::new(path), megabytes.parse::<i64>()?, Load::new(dbid.parse()?));
    let limits =
        DiskLimits { bytes: megabytes.unsigned_abs() << 20, retention: WEEK, syncs: false };
    let now =
        (SystemTime::now().duration_since(UNIX_EPOCH)?.as_secs() as i64 - 946_684_800) * SECOND;
    let (mut folder, mut appender) = (Folder::open(path)?, Appender::default());
    let mut ids = LastIds::read(path).ok_or("start and stop the server first")?;

    // Events come as much more often as the disk is larger, so that they fill it.
    let rates = [
        (Series::WAITS, 20),
        (Series::INCIDENTS, 120),
        (Series::CAUSES, 180),
        (Series::DEADLOCKS, 600),
    ];
    let rates = rates.map(|(series, seconds)| (series, seconds * SECOND * 64 / megabytes));
    let names = (0..TABLES)
        .map(|it| (LabelKey::Relation((load.dbid, FIRST_TABLE + it)), format!("shop.table_{it}")));
    let examples =
        (0..STATEMENTS).map(|it| (LabelKey::Statement(ROLE, load.dbid, queryid(it)), query(it)));
    for (key, text) in names.chain(examples) {
        appender.append(
            &mut folder,
            &limits,
            now - WEEK,
            key.series(),
            &[key.record(&text, now)],
        )?;
    }
    for (series, step) in TIERS.into_iter().rev().chain(rates) {
        let is_timeline = TIERS.contains(&(series, step));
        // What would be removed again in any case is not written: a slice takes more than 4 kB.
        let most =
            if is_timeline { (limits.bytes * series.percent / 50 / 4096) as i64 } else { i64::MAX };
        let periods: Vec<i64> = (now / step - (WEEK / step).min(most)..now / step).collect();
        let last_id = ids.last.entry(series.name.into()).or_default();
        for chunk in periods.chunks(8) {
            let record = |period: &i64| {
                *last_id += 1;
                if is_timeline {
                    load.slice(*last_id, period * step, step)
                } else {
                    load.event(series, *last_id, period * step)
                }
            };
            let records: Vec<Stored> = chunk.iter().map(record).collect();
            appender.append(
                &mut folder,
                &limits,
                records[records.len() - 1].stamp.end,
                series,
                &records,
            )?;
        }
    }
    Ok(ids.write(path, false)?)
}
