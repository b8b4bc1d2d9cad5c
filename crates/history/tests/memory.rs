//! The ring and the shelf lose only what they must, and the largest records fit their places.

use std::collections::VecDeque;
use std::net::Ipv6Addr;

use pglockext_core::row_key::{KEY_BYTES, RowKey};
use pglockext_core::tag::{LockMode, LockTag};
use pglockext_core::words::About;
use pglockext_history::causes::{Cause, CauseDescription, MAX_CAUSE, Waiting};
use pglockext_history::records::*;
use pglockext_history::ring::{Cursor, Ring};
use pglockext_history::shelf;
use proptest::collection::vec;
use proptest::prelude::*;
use zerocopy::FromZeros;

type Place = shelf::ShelfPlace<MAX_INCIDENT>;

const HEADER: usize = 56;
const FRAME: usize = 16;

fn contents(ring: &Ring<Vec<u8>>) -> Vec<(u64, Vec<u8>)> {
    ring.read(&mut Cursor::default(), ring.end(), 1 << 30)
}

proptest! {
    #[test]
    fn a_ring_is_a_bounded_queue(
        size in 0..400_usize,
        max_records in 1..8_usize,
        records in vec(vec(any::<u8>(), 0..120), 0..60),
    ) {
        let (mut ring, mut model) = (Ring(vec![0; size]), VecDeque::new());
        let (room, mut id, mut lost) = (size.saturating_sub(HEADER), 0, 0);
        for record in records {
            let fits = FRAME + record.len() <= room;
            prop_assert_eq!(ring.push(&record, id + 1, max_records), fits);
            if fits {
                id += 1;
                model.push_back((id as u64, record));
            }
            while model.len() > max_records || model.iter().map(|it| FRAME + it.1.len()).sum::<usize>() > room {
                lost = model.pop_front().unwrap().0 as i64;
            }
            prop_assert_eq!(contents(&ring), Vec::from(model.clone()));
            prop_assert_eq!(ring.lost_until(), lost);
        }
    }
}

#[test]
fn a_reader_skips_what_is_overwritten_under_it() {
    let mut ring = Ring(vec![0; 1000]);
    (1..=4).for_each(|n| assert!(ring.push(&[n], 0, 4)));
    let (mut cursor, end) = (Cursor::default(), ring.end());
    assert_eq!(ring.read(&mut cursor, end, 1), [(1, vec![1])]);
    (5..=7).for_each(|n| assert!(ring.push(&[n], 0, 4)));
    assert_eq!(ring.read(&mut cursor, end, 1000), [(4, vec![4])]);

    ring.clear();
    assert!(ring.push(&[8], 0, 4));
    assert_eq!(contents(&ring), [(8, vec![8])]);
}

fn put(places: &mut [Place], id: u64, total_wait: u64, has_ended: bool) -> bool {
    let incident =
        Incident { id, total_wait, ended_at: has_ended.then_some(1), ..Default::default() };
    shelf::put(places, &Place::of(&incident).unwrap())
}

#[test]
fn an_outage_outlives_a_night_of_small_incidents() {
    let mut places = vec![Place::new_zeroed(); 6];
    assert!(put(&mut places, 1, 1_000_000, true) && put(&mut places, 2, 1, false));
    (3..=1000).for_each(|id| assert!(put(&mut places, id, 100, true)));
    let mut ids: Vec<_> =
        places.iter().filter_map(Place::record::<Incident>).map(|it| it.id).collect();
    ids.sort_unstable();
    assert_eq!(ids, [1, 2, 997, 998, 999, 1000]);
}

#[test]
fn an_incident_that_lasts_keeps_its_place() {
    let mut places = vec![Place::new_zeroed(); 1];
    assert!(put(&mut places, 1, 5, false));
    assert!(!put(&mut places, 2, 9, true));
    assert!(put(&mut places, 1, 7, true));
    assert_eq!(places[0].record::<Incident>().unwrap().total_wait, 7);
}

#[test]
fn the_largest_records_fit() {
    let text = |max| Some(clip(&"x".repeat(5000), max));
    let statement = StatementRecord { queryid: Some(i64::MIN), text: text(MAX_QUERY) };
    let party = Party {
        pid: Some(i32::MAX),
        gid: text(MAX_LABEL),
        role: u32::MAX,
        application_name: text(MAX_LABEL),
        client_addr: Some(Ipv6Addr::LOCALHOST.into()),
        state: Some("idle in transaction (aborted)".into()),
        xact_start: Some(i64::MIN),
        query: statement.clone(),
        lock_query: statement.clone(),
    };
    let (id, offset) = (u32::MAX, u16::MAX);
    let lock = LockRecord {
        tag: LockTag::tuple(id, id, id, offset),
        mode: LockMode::AccessExclusive,
        about: Some(About::Row { dbid: id, relid: id, block: id, offset }),
        reason: "applytransaction".into(),
        key: RowKey::of(&[u8::MAX; KEY_BYTES]),
    };
    let blame = Blame { awaited: lock.clone(), blocker: party.clone(), root: Some(party.clone()) };
    assert!(encode(&blame).len() <= MAX_BLAME);
    let queued = QueuedRequest {
        pid: i32::MAX,
        role: u32::MAX,
        application_name: text(MAX_LABEL),
        query: statement.clone(),
        mode: LockMode::AccessExclusive,
        waited: u64::MAX,
    };
    let incident = Incident {
        id: u64::MAX,
        started_at: i64::MIN,
        last_seen: i64::MIN,
        ended_at: Some(i64::MIN),
        peak_waiters: usize::MAX,
        total_wait: u64::MAX,
        root_changes: u64::MAX,
        culprit: Culprit { lock: Some(lock), party, queued: Some(queued) },
        is_ended_by_timeout: true,
    };
    let (culprit, most) = (incident.culprit.clone(), u64::MAX);
    assert_eq!(Place::of(&incident).unwrap().record(), Some(incident));
    let for_rows = (0..8).map(|n| ((id, id - n), most)).collect();
    let cause = Cause {
        id: most,
        incident_id: Some(most),
        started_at: i64::MIN,
        last_seen: i64::MIN,
        longest_wait: most,
        waiting: Waiting { total: most, peak_waiters: usize::MAX, for_rows },
        description: CauseDescription {
            culprit,
            waiter: (id, statement),
            ..CauseDescription::default()
        },
        ..Cause::default()
    };
    assert!(encode(&cause).len() <= MAX_CAUSE);
}

#[test]
fn text_is_clipped_between_characters() {
    assert_eq!(clip("aéé", 4), "aé");
}
