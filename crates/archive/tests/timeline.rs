//! The tiers and the buckets, against a plain list of samples.

mod common;

use std::collections::BTreeMap;
use std::ops::Range;

use common::{DAY, Disk};
use pglockext_archive::SECOND;
use pglockext_archive::appender::Appender;
use pglockext_archive::frame::{self, Stored};
use pglockext_archive::rollup::Rollup;
use pglockext_archive::series::{Series, TIERS};
use pglockext_archive::slice::{EventTable, MAX_KEYS, Spell, TimeKey, TimeSums};
use pglockext_archive::timeline::{self, TimelineRow};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

const MINUTE: i64 = 60 * SECOND;
const START: i64 = 9000 * DAY;

/// When its second starts, its query id, and its time.
type Sample = (i64, i64, u64);

fn second(id: u64, samples: &[Sample]) -> Stored {
    let (mut events, mut sums) = (EventTable::default(), TimeSums::default());
    for &(start, queryid, micros) in samples {
        let event =
            events.number(if queryid % 2 == 0 { ("CPU", "CPU") } else { ("Lock", "tuple") });
        let key = TimeKey { userid: 10, dbid: 5, queryid, relation: Some((5, 16_400)), event };
        sums.add(key, Spell { micros, start, end: start + SECOND });
    }
    let mut slice = sums.encode(&events);
    slice.stamp.id = id;
    slice
}

fn read(disk: &Disk, recent: &[Stored], span: Range<i64>, bucket: i64) -> Vec<TimelineRow> {
    let mut rows = Vec::new();
    timeline::read(&disk.folder, recent, std::iter::empty(), span, bucket, |row| {
        rows.push(row);
        Ok::<(), ()>(())
    })
    .unwrap();
    rows
}

fn by_statement(times: impl Iterator<Item = (i64, u64)>) -> BTreeMap<i64, u64> {
    let mut sums = BTreeMap::new();
    times.for_each(|(queryid, micros)| *sums.entry(queryid).or_default() += micros);
    sums
}

/// Runs a server whose writer often starts anew. Its last seconds are in memory, and some only there.
fn simulate(disk: &mut Disk, seconds: u64, longest_pause: i64) -> (Vec<Sample>, Vec<Stored>, i64) {
    let (mut random, mut rollup) =
        (SmallRng::seed_from_u64(15), Rollup::resume(&disk.folder, START));
    let (mut all, mut recent, mut now) = (Vec::new(), Vec::new(), START);
    for id in 1..=seconds {
        now += random.random_range(1..=longest_pause) * SECOND;
        let mut sample =
            |_| (now - SECOND, random.random_range(1..9), random.random_range(1..900_000));
        let samples: Vec<Sample> = (0..3).map(&mut sample).collect();
        let slice = [second(id, &samples)];
        all.extend(samples);
        recent.extend(slice.clone().into_iter().filter(|_| id + 20 > seconds));
        if id + 2 > seconds {
            continue;
        }
        if id % 97 == 0 {
            (disk.appender, rollup) = (Appender::default(), Rollup::resume(&disk.folder, now));
        }
        disk.append(now, Series::SECONDS, &slice);
        rollup.note(&slice);
        let Disk { folder, limits, appender } = disk;
        rollup
            .advance(folder, now, |folder, series, it| {
                appender.append(folder, limits, now, series, it)
            })
            .unwrap();
    }
    (all, recent, now)
}

fn assert_each_bucket_is_exact(rows: &[TimelineRow], all: &[Sample], span: &Range<i64>) {
    let within = |span: &Range<i64>| {
        by_statement(all.iter().filter(|it| span.contains(&it.0)).map(|it| (it.1, it.2)))
    };
    let sums = |rows: &[TimelineRow]| by_statement(rows.iter().map(|it| (it.queryid, it.micros)));
    assert_eq!(sums(rows), within(span));
    for bucket in rows.chunk_by(|a, b| a.bucket == b.bucket) {
        assert_eq!(sums(bucket), within(&bucket[0].bucket));
        assert!(bucket.is_sorted_by(|a, b| a.micros >= b.micros));
    }
}

#[test]
fn whichever_tier_answers_each_sample_counts_once() {
    let mut disk = Disk::new("tiers", 64 << 20);
    let (all, recent, now) = simulate(&mut disk, 600, 40);
    assert!(TIERS.iter().all(|&(series, _)| !disk.folder.files_of(series).is_empty()));
    let mut random = SmallRng::seed_from_u64(1);
    for _ in 0..40 {
        let [a, b] =
            [0; 2].map(|_| random.random_range(START / SECOND - 900..now / SECOND + 900) * SECOND);
        let span = a.min(b)..a.max(b) + SECOND;
        for bucket in [SECOND, 7 * SECOND, span.end - span.start] {
            assert_each_bucket_is_exact(&read(&disk, &recent, span.clone(), bucket), &all, &span);
        }
    }
    for bucket in [MINUTE, 10 * MINUTE, 60 * MINUTE] {
        assert_each_bucket_is_exact(&read(&disk, &recent, START..now, bucket), &all, &(START..now));
    }
}

#[test]
fn on_a_small_disk_the_past_gets_coarser_and_keeps_its_sums() {
    let mut disk = Disk::new("coarser", 400 << 10);
    let (all, recent, now) = simulate(&mut disk, 2000, 40);

    let rows = read(&disk, &recent, START..now, SECOND);

    let length = |row: &TimelineRow| row.bucket.end - row.bucket.start;
    assert_eq!((length(&rows[0]), length(&rows[rows.len() - 1])), (10 * MINUTE, SECOND));
    assert!(rows.is_sorted_by(|a, b| a.bucket.start <= b.bucket.start && length(a) >= length(b)));
    assert_each_bucket_is_exact(&rows, &all, &(START..now));
}

#[test]
fn a_crowded_second_keeps_its_largest_and_each_event_s_total() {
    let samples: Vec<Sample> = (1..=1000).map(|queryid| (START, queryid, queryid as u64)).collect();

    let rows =
        read(&Disk::new("crowded", 0), &[second(1, &samples)], START..START + SECOND, SECOND);

    let named = rows.iter().map(|row| row.queryid).filter(|&queryid| queryid != 0);
    assert!(named.eq((1..=1000).rev().take(MAX_KEYS)));
    let of_locks = rows.iter().filter(|row| row.event.0 == "Lock");
    assert_eq!(of_locks.map(|row| row.micros).sum::<u64>(), (1..=1000).step_by(2).sum());
}

#[test]
fn a_week_of_the_most_crowded_slices_fits_the_default_size() {
    let (mut events, mut sums) = (EventTable::default(), TimeSums::default());
    for n in 0..5000 {
        let event = events.number(("LWLock", &format!("SomeLongEventName{}", n % 50)));
        let (queryid, relation) = (i64::MIN + i64::from(n), Some((2_000_000, 2_000_000 + n)));
        let key = TimeKey { userid: 2_000_000, dbid: 2_000_000, queryid, relation, event };
        sums.add(key, Spell { micros: 600_000_000, start: START, end: START + 10 * MINUTE });
    }
    let week =
        frame::encode(&[sums.encode(&events)]).len() as u64 * (7 * DAY / (10 * MINUTE)) as u64;
    // A series can lose a whole file just before it reaches its share.
    let limits = Disk::new("week", 64 << 20).limits;
    let share = (limits.bytes - 2 * limits.for_lasting()) * Series::TEN_MINUTES.percent / 100;
    assert!(week + limits.file_size(Series::TEN_MINUTES) <= share, "{week}");
}
