//! The transactions that a run's workers prepare. They outlive a worker and a crash, so each is
//! written to a file first. No prepared transaction is rolled back without such a record.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use pglockext_core::TransactionId;
use pgrx::pg_sys;

use crate::pg::prepared::{self, PreparedXact};
use crate::pg::{process, text};

/// Relative to the data directory.
const FOLDER: &str = "pglockext_prepared";
/// A journal drops the records of ended transactions each time it has grown by so many.
const COMPACT_EVERY: usize = 1000;

/// The XID and the padded GID. After a crash, an XID that never reached the WAL is given out again.
type Record = [u8; 4 + pg_sys::GIDSIZE as usize];

fn record(xid: TransactionId, gid: &[u8]) -> Record {
    let mut record: Record = [0; _];
    record.iter_mut().zip(xid.to_le_bytes().iter().chain(gid)).for_each(|(to, &byte)| *to = byte);
    record
}

fn still_prepared(records: &[Record]) -> Vec<PreparedXact> {
    let mut all = if records.is_empty() { Vec::new() } else { prepared::all() };
    all.retain(|it| records.contains(&record(it.xid, &it.gid)));
    all
}

/// One worker's records.
#[derive(Default)]
pub struct Journal {
    file: Option<File>,
    records: Vec<Record>,
    /// Those since [`Self::begin_pass`].
    recent: Vec<Record>,
}

impl Journal {
    /// It is not synced, which would add a flush to each measured transaction.
    pub(super) fn add(&mut self, xid: TransactionId, gid: &[u8]) -> io::Result<()> {
        if self.file.is_none() || self.records.len() % COMPACT_EVERY == COMPACT_EVERY - 1 {
            self.compact()?;
        }
        let record = record(xid, gid);
        self.file.iter_mut().try_for_each(|file| file.write_all(&record))?;
        self.records.push(record);
        self.recent.push(record);
        Ok(())
    }

    fn compact(&mut self) -> io::Result<()> {
        let open = still_prepared(&self.records);
        self.records = open.iter().map(|it| record(it.xid, &it.gid)).collect();
        // An earlier process may have had the same pid.
        let started = process::global!(MyStartTimestamp);
        let path = Path::new(FOLDER).join(format!("{}_{}", process::pid(), started));
        let draft = path.with_extension("new");
        fs::create_dir_all(FOLDER)?;
        let mut file = File::create(&draft)?;
        file.write_all(self.records.as_flattened())?;
        fs::rename(draft, path)?;
        self.file = Some(file);
        Ok(())
    }

    pub fn begin_pass(&mut self) {
        self.recent.clear();
    }

    pub fn open_from_this_pass(&self) -> Vec<PreparedXact> {
        still_prepared(&self.recent)
    }
}

fn journals() -> impl Iterator<Item = PathBuf> {
    fs::read_dir(FOLDER).into_iter().flatten().flatten().map(|entry| entry.path())
}

pub fn has_journals() -> bool {
    journals().next().is_some()
}

fn open_in(journal: &Path) -> Vec<PreparedXact> {
    still_prepared(fs::read(journal).unwrap_or_default().as_chunks().0)
}

/// What workers that have gone left prepared.
pub fn abandoned() -> Vec<PreparedXact> {
    let mut all: Vec<PreparedXact> = journals().flat_map(|journal| open_in(&journal)).collect();
    all.sort_unstable_by_key(|it| it.xid);
    all.dedup_by_key(|it| it.xid);
    all
}

/// Call it only while no run has workers.
pub fn remove_settled_journals() {
    for journal in journals().filter(|journal| open_in(journal).is_empty()) {
        // One that stays does no harm.
        let _ = fs::remove_file(journal);
    }
    let _ = fs::remove_dir(FOLDER);
}

/// For a session in the transaction's database.
pub fn rollback_sql(transaction: &PreparedXact) -> String {
    format!("ROLLBACK PREPARED {}", text::quote_literal(&text::decode_local(&transaction.gid)))
}
