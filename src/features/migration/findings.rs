//! Makes the rows. It runs after the rollback, when the catalogs have just what existed before.

use std::collections::{BTreeMap, HashMap};

use pglockext_core::tag::LockMode;
use pglockext_core::{Oid, Timestamp};
use pglockext_migration::safer;
use pglockext_migration::split::ScriptPiece;
use pglockext_migration::verdict::{MigrationVerdict as Verdict, TableWork, blocks};

use super::pg::relations;
use super::rehearsal::{RehearsedStep, StepEnd};
use crate::lookup::names::Names;
use crate::pg::{clock, process};
use crate::sql::Rows;
use crate::sql::error::Result;

/// How long past the time limit sizes are still read, so that a check that was cut short has some.
const GRACE_MICROS: i64 = 50_000;

/// How many tables a statement lists only because earlier ones hold them. Without a limit, the rows
/// of a script would grow with the square of its length.
const MAX_BYSTANDERS: usize = 20;

#[derive(Clone, Copy, Default)]
struct Usage {
    own: Option<LockMode>,
    earlier: Option<LockMode>,
    work: TableWork,
}

struct Lookups {
    names: Names,
    tables: HashMap<Oid, Option<Oid>>,
    sizes: HashMap<Oid, Option<u64>>,
    deadline: Timestamp,
}

impl Lookups {
    /// What a lock on this relation counts for.
    fn table(&mut self, relid: Oid) -> Option<Oid> {
        *self.tables.entry(relid).or_insert_with(|| {
            let table = relations::indexed_table(relid).unwrap_or(relid);
            b"rpmvfS".contains(&relations::kind(table)).then_some(table)
        })
    }

    fn name(&self, relid: Oid) -> Option<String> {
        self.names.relation(process::database(), relid).map(|name| name.to_string())
    }

    fn size(&mut self, table: Oid) -> Option<u64> {
        let in_time = || clock::now() < self.deadline.saturating_add(GRACE_MICROS);
        let parts = relations::with_partitions(table).into_iter();
        let read = |part| in_time().then(|| relations::size(part)).flatten();
        parts.map(|part| *self.sizes.entry(part).or_insert_with(|| read(part))).sum()
    }

    fn usages(&mut self, step: &RehearsedStep) -> BTreeMap<Oid, Usage> {
        let mut usages = BTreeMap::<Oid, Usage>::new();
        for (relid, &mode) in &step.locks {
            let Some(table) = self.table(*relid) else { continue };
            let usage = usages.entry(table).or_default();
            usage.own = usage.own.max(Some(mode));
            usage.work = usage.work.max(step.work.get(relid).copied().unwrap_or_default());
        }
        usages.extend(
            step.awaited
                .and_then(|relid| self.table(relid))
                .filter(|it| !usages.contains_key(it))
                .map(|it| (it, Usage::default())),
        );
        let most = usages.len() + MAX_BYSTANDERS;
        for (relid, &mode) in &step.held {
            let Some(table) = self.table(*relid) else { continue };
            if (!step.work.is_empty() && usages.len() < most) || usages.contains_key(&table) {
                let usage = usages.entry(table).or_default();
                usage.earlier = usage.earlier.max(Some(mode));
            }
        }
        for table in Vec::from_iter(usages.keys().copied().filter(|_| !step.work.is_empty())) {
            let parts = relations::with_partitions(table).into_iter();
            let work = parts.filter_map(|part| Some(usages.get(&part)?.work)).max();
            usages.entry(table).or_default().work = work.unwrap_or_default();
        }
        // A sequence has a row only where it alone is what stops traffic.
        let is_sequence = |relid: Oid| relations::kind(relid) == b'S';
        let table_stops =
            usages.iter().any(|(&it, usage)| !is_sequence(it) && stops(it, usage.mode()));
        usages.retain(|&it, usage| !is_sequence(it) || (!table_stops && stops(it, usage.mode())));
        usages
    }
}

impl Usage {
    fn mode(&self) -> Option<LockMode> {
        self.own.max(self.earlier)
    }
}

/// Whether the lock stops reads or writes. Nobody writes to a materialized view.
fn stops(table: Oid, mode: Option<LockMode>) -> bool {
    let is_read_only = relations::kind(table) == b'm';
    mode >= Some(if is_read_only { LockMode::AccessExclusive } else { LockMode::Share })
}

pub fn push(
    pieces: &[ScriptPiece],
    steps: &[RehearsedStep],
    deadline: Timestamp,
    rows: &mut Rows,
) -> Result<()> {
    let names = Names::for_current_user();
    let mut lookups = Lookups { names, tables: HashMap::new(), sizes: HashMap::new(), deadline };
    for (seq, (piece, step)) in (1..).zip(pieces.iter().zip(steps)) {
        let usages = lookups.usages(step);
        let heaviest = usages
            .iter()
            .max_by_key(|(_, usage)| usage.work)
            .filter(|(_, it)| it.work != TableWork::None);
        let activity = match heaviest {
            Some((&table, usage)) => {
                format!("{} {}", usage.work.verb(), lookups.name(table).unwrap_or("a table".into()))
            }
            None => "works through a table that the script has filled".into(),
        };
        let safer = safer_form(piece.text, step, &usages);
        let mut tables: Vec<_> =
            usages.iter().map(|(&table, &usage)| (Some(table), usage)).collect();
        if tables.is_empty() {
            tables.push((None, Usage::default()));
        }
        for (table, usage) in tables {
            let stops_traffic = table.is_some_and(|table| stops(table, usage.mode()));
            let verdict = match (&step.end, Verdict::of(stops_traffic, !step.work.is_empty())) {
                (StepEnd::Failed(_), _) => Verdict::Error,
                // Whatever else it would have done, it cannot get better than this.
                (StepEnd::Unchecked(_), Verdict::Long) if step.was_cut_short => Verdict::Long,
                (StepEnd::Unchecked(_), _) => Verdict::Unchecked,
                (_, verdict) => verdict,
            };
            let is_known = !matches!(verdict, Verdict::Error | Verdict::Unchecked);
            let (name, size) =
                (table.and_then(|it| lookups.name(it)), table.and_then(|it| lookups.size(it)));
            rows.push(|row| {
                row.set("seq", seq);
                row.set("line_no", piece.line_no);
                row.set("statement", piece.text);
                row.set("relid", table);
                row.set("relation_name", name);
                row.set("size", size);
                row.set("mode", usage.mode().map(LockMode::name));
                row.set("blocks", usage.mode().map(|mode| blocks(mode).name()));
                row.set(
                    "work",
                    (is_known || usage.work != TableWork::None).then_some(usage.work.name()),
                );
                row.set("verdict", verdict.name());
                row.set("why", why(step, verdict, &usage, &activity));
                row.set("safer", safer.as_ref().filter(|_| is_known && stops_traffic));
            })?;
        }
    }
    Ok(())
}

fn safer_form(sql: &str, step: &RehearsedStep, usages: &BTreeMap<Oid, Usage>) -> Option<String> {
    let is_held_up =
        !step.work.is_empty() && usages.iter().any(|(&it, usage)| stops(it, usage.earlier));
    let commit = if is_held_up { "COMMIT;\n" } else { "" };
    let own = usages.iter().filter(|(table, usage)| stops(**table, usage.own));
    // Of a partitioned table and its partitions, the statement names the former.
    let named = own.max_by_key(|(table, usage)| (relations::kind(**table) == b'p', usage.work));
    let Some((&table, _)) = named else {
        return is_held_up.then(|| format!("{commit}{sql};"));
    };
    let traits = relations::traits(step.altered.unwrap_or(table));
    let work = step.work.values().copied().max().unwrap_or_default();
    let form = safer::form(sql, work, &traits, &step.names)?;
    Some(format!("{commit}{form}"))
}

fn why(step: &RehearsedStep, verdict: Verdict, usage: &Usage, activity: &str) -> String {
    let lock = usage.mode().map_or(String::new(), |mode| {
        let whose = if usage.earlier > usage.own { "An earlier statement's" } else { "Its" };
        format!("{whose} {} stops {}", mode.name(), blocks(mode).name())
    });
    let mut sentence = match (verdict, &step.end, usage.mode()) {
        (_, StepEnd::Failed(message), _) => return format!("It fails: {message}."),
        (Verdict::Unchecked, StepEnd::Unchecked(reason), _) => {
            return format!("It was not checked: {reason}.");
        }
        (Verdict::Long, ..) => format!("{lock} while it {activity}"),
        (Verdict::Brief, ..) => format!("{lock} until the commit, but no work grows with a table"),
        (_, _, None) => "It locks no table that existed before the script".into(),
        _ if step.locks_rows && usage.work != TableWork::None && usage.own > Some(LockMode::AccessShare) => {
            "It stops no reads, and only writes to the rows that it locks, so do many rows in batches".into()
        }
        (_, _, Some(mode)) => format!("{} stops no reads or writes", mode.name()),
    };
    if step.needs_own_transaction {
        sentence += "; it must run outside a transaction";
    } else if step.skipped_query {
        sentence += "; a query was planned and not run";
    } else if verdict == Verdict::Brief && usage.own > usage.earlier {
        sentence += "; set pglockext.lock_priority to low, so that nobody queues behind its wait";
    }
    sentence + "."
}
