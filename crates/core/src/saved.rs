//! The file in which statistics outlive a clean restart.
//!
//! It has 8 bytes of magic, the format version and a CRC-32 of the rest (both little-endian), then
//! [`Saved`] in postcard's encoding. It holds no query text. To change any type in it, raise
//! [`FORMAT_VERSION`] and keep a reader for each older version.

use serde::{Deserialize, Serialize};

use crate::counters::{Counters, LockTotals};

const MAGIC: &[u8; 8] = b"PGLOCKXT";
pub const FORMAT_VERSION: u32 = 1;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Saved {
    /// The cluster whose OIDs these are.
    pub system_identifier: u64,
    pub stats_reset: i64,
    pub evicted: u64,
    pub dropped: u64,
    pub databases: Vec<(u32, Text)>,
    pub locks: Vec<LockRow>,
    pub statements: Vec<StatementRow>,
    pub relations: Vec<RelationRow>,
}

/// A name in the encoding of its database.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Text {
    pub bytes: Vec<u8>,
    pub encoding: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LockRow {
    pub dbid: u32,
    pub lock_type: u8,
    pub mode: u8,
    pub totals: LockTotals,
    /// Its database was dropped.
    pub is_obsolete: bool,
}

/// What a statement or a relation has counted. Each leaves the other's fields at zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Totals {
    pub counters: Counters,
    pub executions: u64,
    pub peak_relations: u32,
    pub blocking_time: u64,
    pub row_waits: u64,
    pub row_wait_time: u64,
    pub since: i64,
    /// Its database or relation was dropped.
    pub is_obsolete: bool,
}

impl Totals {
    pub fn is_empty(&self) -> bool {
        self.counters.is_zero() && self.executions == 0 && self.blocking_time == 0
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct StatementKey {
    pub userid: u32,
    pub dbid: u32,
    /// 0 for a statement that has none.
    pub queryid: i64,
    pub toplevel: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StatementRow {
    pub key: StatementKey,
    pub totals: Totals,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RelationRow {
    pub dbid: u32,
    pub relid: u32,
    pub identity: Option<RelationIdentity>,
    pub totals: Totals,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RelationIdentity {
    pub namespace: u32,
    pub root: u32,
    /// As in `pg_class.relkind`.
    pub kind: u8,
    pub schema: Text,
    pub name: Text,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unreadable {
    #[error("it is not a pglockext statistics file")]
    Foreign,
    #[error("its format version {0} is not known to this release")]
    Version(u32),
    #[error("it is truncated or corrupt")]
    Corrupt,
    #[error("it belongs to another cluster")]
    OtherCluster,
}

impl Saved {
    pub fn encode(&self) -> Result<Vec<u8>, postcard::Error> {
        let body = postcard::to_stdvec(self)?;
        let checksum = crc32fast::hash(&body);
        Ok([MAGIC, &FORMAT_VERSION.to_le_bytes()[..], &checksum.to_le_bytes(), &body].concat())
    }

    pub fn decode(file: &[u8], system_identifier: u64) -> Result<Self, Unreadable> {
        let rest = file.strip_prefix(MAGIC).ok_or(if MAGIC.starts_with(file) {
            Unreadable::Corrupt
        } else {
            Unreadable::Foreign
        })?;
        let (version, rest) = rest.split_first_chunk().ok_or(Unreadable::Corrupt)?;
        let version = u32::from_le_bytes(*version);
        if version != FORMAT_VERSION {
            return Err(Unreadable::Version(version));
        }
        let (checksum, body) = rest.split_first_chunk().ok_or(Unreadable::Corrupt)?;
        if u32::from_le_bytes(*checksum) != crc32fast::hash(body) {
            return Err(Unreadable::Corrupt);
        }
        let saved: Self = postcard::from_bytes(body).map_err(|_| Unreadable::Corrupt)?;
        if saved.system_identifier != system_identifier {
            return Err(Unreadable::OtherCluster);
        }
        Ok(saved)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLUSTER: u64 = 7_000_000_000_000_000_001;
    /// What release 0.1.0 writes for `sample()`. Every later release must read it.
    const VERSION_1: &[u8] = include_bytes!("../fixtures/statistics-v1.stat");

    fn sample() -> Saved {
        let text = |bytes: &[u8]| Text { bytes: bytes.to_vec(), encoding: 8 };
        let counters = Counters {
            grants: [1, 2, 3, 4, 5],
            failures: [6, 7, 8, 9],
            waits: 10,
            total_wait: 11,
            max_wait: 12,
        };
        let totals = Totals {
            counters,
            executions: 13,
            peak_relations: 14,
            blocking_time: 15,
            row_waits: 22,
            row_wait_time: 23,
            since: 16,
            is_obsolete: true,
        };
        let locks = LockTotals {
            counters,
            total_hold: 17,
            max_hold: 18,
            wait_histogram: [1, 2, 3, 4, 5, 6, 7, 8],
        };
        let identity = RelationIdentity {
            namespace: 2200,
            root: 16384,
            kind: b'i',
            schema: text(b"public"),
            name: text(b"caf\xe9"),
        };
        let key = StatementKey { userid: 10, dbid: 5, queryid: -42, toplevel: true };
        Saved {
            system_identifier: CLUSTER,
            stats_reset: 19,
            evicted: 20,
            dropped: 21,
            databases: vec![(5, text(b"shop"))],
            locks: vec![LockRow {
                dbid: 5,
                lock_type: 10,
                mode: 7,
                totals: locks,
                is_obsolete: true,
            }],
            statements: vec![StatementRow { key, totals }],
            relations: vec![RelationRow {
                dbid: 5,
                relid: 16390,
                identity: Some(identity),
                totals,
            }],
        }
    }

    #[test]
    fn version_1_opens_whole() {
        assert_eq!(Saved::decode(VERSION_1, CLUSTER), Ok(sample()));
    }

    #[test]
    fn what_is_written_is_read() {
        assert_eq!(Saved::decode(&sample().encode().unwrap(), CLUSTER), Ok(sample()));
    }

    #[test]
    fn every_truncation_and_flipped_bit_is_refused() {
        for length in 0..VERSION_1.len() {
            assert_eq!(Saved::decode(&VERSION_1[..length], CLUSTER), Err(Unreadable::Corrupt));
        }
        for bit in 0..VERSION_1.len() * 8 {
            let mut file = VERSION_1.to_vec();
            file[bit / 8] ^= 1 << (bit % 8);
            assert!(Saved::decode(&file, CLUSTER).is_err(), "bit {bit}");
        }
    }

    #[test]
    fn other_files_are_told_apart() {
        assert_eq!(Saved::decode(b"#!/bin/sh\n", CLUSTER), Err(Unreadable::Foreign));
        assert_eq!(Saved::decode(b"PGLOCKXT\x09\0\0\0", CLUSTER), Err(Unreadable::Version(9)));
        assert_eq!(Saved::decode(VERSION_1, 1), Err(Unreadable::OtherCluster));
    }
}
