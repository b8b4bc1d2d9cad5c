//! Records in files: damage, the limits, and growth of the format.

mod common;

use std::fs;
use std::path::Path;

use common::{DAY, Disk};
use pglockext_archive::events::{TextRule, latest_and_worst};
use pglockext_archive::folder::Folder;
use pglockext_archive::frame::{self, RecordStamp, Stored};
use pglockext_archive::labels::{self, KnownLabels, LabelKey};
use pglockext_archive::series::Series;
use pglockext_archive::{ALL_TIME, appender};
use pglockext_history::causes::Cause;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde::Deserialize;

fn record(id: u64, at: i64, body: Vec<u8>) -> Stored {
    Stored { stamp: RecordStamp { id, start: at, end: at, weight: id * 7 % 11 }, body }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(15), failure_persistence: None, ..<_>::default() })]

    #[test]
    fn damage_loses_the_records_that_it_touches(
        bodies in vec(vec(any::<u8>(), 0..60), 1..20),
        start: prop::sample::Index,
        noise in vec(1..=u8::MAX, 1..120),
        is_torn: bool,
    ) {
        let records: Vec<_> = (0..).zip(bodies).map(|(id, body)| record(id, 0, body)).collect();
        let mut bytes = frame::encode(&records);
        let start = start.index(bytes.len());
        let end = if is_torn { usize::MAX } else { start + noise.len() };
        bytes[start..].iter_mut().zip(&noise).for_each(|(byte, noise)| *byte ^= noise);
        bytes.truncate(if is_torn { start + 1 } else { usize::MAX });
        let (mut intact, mut at) = (records.clone(), 0);
        intact.retain(|record| {
            let from = at;
            at += frame::HEAD + record.body.len();
            at <= start || from >= end
        });

        let (read, damage) = frame::decode(&bytes, |_| true);

        prop_assert!((1..=(records.len() - intact.len()) as u64).contains(&damage.records));
        prop_assert_eq!(read, intact);
    }
}

#[test]
fn a_flood_keeps_to_the_size_and_spares_other_series() {
    let mut disk = Disk::new("flood", 1 << 20);
    disk.append(0, Series::INCIDENTS, &[record(1, 0, vec![0; 3000])]);
    for id in 1..=1000 {
        disk.append(id, Series::WAITS, &[record(id as u64, id, vec![0; 3000])]);
        let files = fs::read_dir(&disk.folder.path).unwrap();
        assert!(
            id % 50 != 0
                || files.map(|it| it.unwrap().metadata().unwrap().len()).sum::<u64>() <= 1 << 20
        );
    }
    let ids = |series, span| -> Vec<u64> {
        Folder::open(&disk.folder.path)
            .unwrap()
            .newest_first(series, span)
            .map(|it| it.stamp.id)
            .collect()
    };
    let waits = ids(Series::WAITS, ALL_TIME);
    assert!(waits.len() > 230 && waits.iter().copied().eq((1..=1000).rev().take(waits.len())));
    assert_eq!(ids(Series::WAITS, 900..903), [902, 901, 900]);
    assert_eq!(ids(Series::INCIDENTS, ALL_TIME), [1]);
}

#[test]
fn a_label_outlasts_the_records_that_rely_on_it() {
    let mut disk = Disk::new("labels", 1 << 20);
    let (key, mut known) = (LabelKey::Relation((1, 2)), KnownLabels::default());
    for day in 0..30 {
        let now = day * DAY;
        appender::trim(&mut disk.folder, &disk.limits, now).unwrap();
        known.expire(&disk.folder, now - disk.limits.label_age());
        if day < 10 {
            if let Some(text) = known.lacks(key, || Some("public.t".into())) {
                disk.append(now, Series::NAMES, &[key.record(&text, now)]);
                known.note(key, &text, now);
            }
            disk.append(now, Series::WAITS, &[record(1, now, Vec::new())]);
        }
        let (labels, waits) = (
            labels::read(&disk.folder, Series::NAMES).count(),
            disk.folder.files_of(Series::WAITS),
        );
        assert_eq!(waits.is_empty(), day > 9 + 7);
        assert!(labels <= 5 && (labels > 0 || waits.is_empty()) && (labels == 0 || day < 19));
    }
}

#[test]
fn the_selection_has_the_latest_and_the_worst_once() {
    let records = (1..=100).rev().chain([100]).map(|id| record(id, 0, Vec::new()));
    let chosen = latest_and_worst(records, 3);
    let (latest, worst) = chosen.split_at(3);
    assert!(latest.iter().map(|it| it.stamp.id).eq([100, 99, 98]));
    assert!(worst.iter().map(|it| it.stamp.weight).eq([10; 3]));
}

#[test]
fn no_constant_comment_or_password_passes() {
    for sql in [
        "SELECT 'hunter2', E'\\'hunter2', $x$hunter2$x$, U&'hunter2' -- hunter2",
        "/* a /* hunter2 */ hunter2 */ SELECT 'hunter2",
        "SELECT 'a\\' hunter2 \\' b' /* hunter2",
        "DO $$ BEGIN PERFORM hunter2; END $$",
        "ALTER SYSTEM SET app.key = hunter2",
    ] {
        assert!(!TextRule::Normalized.apply(sql).unwrap().contains("hunter2"), "{sql}");
        assert_eq!(TextRule::Off.apply(sql), None);
    }
    assert_eq!(TextRule::Full.apply("CREATE USER a PASSWORD 'b'").unwrap(), "CREATE ROLE");
}

#[test]
fn a_nested_record_can_gain_a_field() {
    #[derive(Debug, PartialEq, Deserialize)]
    struct Grown {
        pid: i32,
        #[serde(default)]
        tags: Option<String>,
    }
    let stored = Stored::new(RecordStamp::default(), &((7,), "after"));
    assert_eq!(stored.value(), Some((Grown { pid: 7, tags: None }, String::from("after"))));
}

/// test/server/test_history_format.py reads the sample's other series through a server.
#[test]
fn the_cause_in_the_sample_of_format_1_is_read() {
    let sample = Folder::open(&Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/v1")).unwrap();
    let cause: Cause =
        sample.newest_first(Series::CAUSES, ALL_TIME).last().unwrap().value().unwrap();
    let text = cause.description.culprit.party.lock_query.text.unwrap();
    assert_eq!(text, "UPDATE acct SET bal = length($1) WHERE id = $2");
    assert!(cause.is_stall && cause.has_ended && (500_000..900_000).contains(&cause.waiting.total));
}
