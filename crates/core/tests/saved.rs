use std::io;

use pglockext_core::counters::{Counters, LockTotals};
use pglockext_core::saved::*;

const CLUSTER: u64 = 7_000_000_000_000_000_001;
/// What release 0.1.0 writes for `sample()`. Every later release must read it.
const VERSION_1: &[u8] = include_bytes!("../fixtures/statistics-v1.stat");
/// What release 0.2.0 writes for `with_root_time()`.
const VERSION_2: &[u8] = include_bytes!("../fixtures/statistics-v2.stat");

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
        root_blocking_time: 0,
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
        locks: vec![LockRow { dbid: 5, lock_type: 10, mode: 7, totals: locks, is_obsolete: true }],
        statements: vec![StatementRow { key, totals }],
        relations: vec![RelationRow { dbid: 5, relid: 16390, identity: Some(identity), totals }],
    }
}

fn decode(file: &[u8], system_identifier: u64) -> Result<Saved, Unreadable> {
    let mut saved = Saved { system_identifier, ..Saved::default() };
    let untouched = saved.clone();
    let result = read(io::Cursor::new(file), system_identifier, |part| match part {
        Part::Header { stats_reset, evicted, dropped } => {
            (saved.stats_reset, saved.evicted, saved.dropped) = (stats_reset, evicted, dropped);
        }
        Part::Database(dbid, name) => saved.databases.push((dbid, name)),
        Part::Lock(row) => saved.locks.push(row),
        Part::Statement(row) => saved.statements.push(row),
        Part::Relation(row) => saved.relations.push(row),
    });
    assert!(result.is_ok() || saved == untouched, "part of a bad file was taken");
    result.map(|()| saved).map_err(|error| error.downcast().unwrap())
}

#[test]
fn a_short_body_with_a_good_checksum_is_refused_whole() {
    let (preamble, body) = (&VERSION_1[..12], &VERSION_1[16..VERSION_1.len() - 1]);
    let file = [preamble, &crc32fast::hash(body).to_le_bytes(), body].concat();
    assert_eq!(decode(&file, CLUSTER), Err(Unreadable::Corrupt));
}

#[test]
fn version_1_opens_whole() {
    assert_eq!(decode(VERSION_1, CLUSTER), Ok(sample()));
}

fn with_root_time() -> Saved {
    let mut saved = sample();
    saved.statements[0].totals.root_blocking_time = 24;
    saved
}

#[test]
fn version_2_is_written_and_opens_whole() {
    assert_eq!(with_root_time().encode().unwrap(), VERSION_2);
    assert_eq!(decode(VERSION_2, CLUSTER), Ok(with_root_time()));
}

#[test]
fn every_truncation_and_flipped_bit_is_refused() {
    for length in 0..VERSION_1.len() {
        assert_eq!(decode(&VERSION_1[..length], CLUSTER), Err(Unreadable::Corrupt));
    }
    for bit in 0..VERSION_1.len() * 8 {
        let mut file = VERSION_1.to_vec();
        file[bit / 8] ^= 1 << (bit % 8);
        assert!(decode(&file, CLUSTER).is_err(), "bit {bit}");
    }
}

#[test]
fn other_files_are_told_apart() {
    assert_eq!(decode(b"#!/bin/sh\n", CLUSTER), Err(Unreadable::Foreign));
    assert_eq!(decode(b"PGLOCKXT\x09\0\0\0", CLUSTER), Err(Unreadable::Version(9)));
    assert_eq!(decode(VERSION_1, 1), Err(Unreadable::OtherCluster));
}
