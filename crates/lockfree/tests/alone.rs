//! Each structure without a race.

#![cfg(not(feature = "loom"))]

use std::cell::Cell;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use pglockext_core::tag::{AwaitedRow, LockMode, LockTag, RowOperation};
use pglockext_lockfree::awaited_row::PublishedRow;
use pglockext_lockfree::cache::{Cache, EXECUTIONS, Increments};
use pglockext_lockfree::change_count::ChangeCount;
use pglockext_lockfree::directory::{Directory, EntryKey, Head};
use pglockext_lockfree::holdings::{HeldLock, Holdings, NO_RECORD, home_of};
use pglockext_lockfree::lock_counts::BackendLocks;
use pglockext_lockfree::mailbox::Mailbox;
use pglockext_lockfree::note::{Note, PileUpRef};
use pglockext_lockfree::release::LastRelease;
use pglockext_lockfree::text_area::TextArea;
use pglockext_lockfree::wakeup::{SleepSighting, Stamp};
use zerocopy::FromZeros;

#[test]
fn a_text_area_acts_as_an_array_of_bytes_that_is_written_in_words() {
    let (area, mut array) = (TextArea::<3>::new_zeroed(), [0_u8; 24]);
    for start in (0..=32).step_by(8) {
        for length in 0..26 {
            let text: Vec<u8> =
                (0..length).map(|at| (start * 31 + length * 7 + at) as u8).collect();
            area.write(start, &text);
            array.get_mut(start..start + length.next_multiple_of(8)).unwrap_or_default().fill(0);
            let place = array.get_mut(start..start + length).unwrap_or_default();
            place.copy_from_slice(&text[..place.len()]);
            assert_eq!(area.read(start..start + length, &mut [0; 30]), place);
            assert_eq!(area.read(0..24, &mut [0; 30]), array);
        }
    }
    assert_eq!(area.read(3..20, &mut [0; 5]), &array[3..8]);
}

#[test]
fn a_reader_gives_up_on_a_writer_that_died_and_the_next_writer_mends_that() {
    let changes = ChangeCount::new_zeroed();
    assert!(std::panic::catch_unwind(|| changes.write(|| panic!("killed"))).is_err());
    assert_eq!(changes.read(|| 1), None);
    changes.write(|| {});
    assert_eq!(changes.read(|| 1), Some(1));
}

#[test]
fn an_awaited_row_is_kept_whole_and_only_for_its_transaction() {
    let (shared, most) = (PublishedRow::new_zeroed(), u32::MAX);
    let row = AwaitedRow {
        operation: RowOperation::RecheckExclusion,
        dbid: most,
        relid: most - 1,
        block: most - 2,
        offset: u16::MAX,
        multixact: None,
    };
    shared.publish(most, Some(&row));
    assert_eq!((shared.read(most), shared.read(1)), (Some(row), None));
    shared.publish(most, None);
    assert_eq!((shared.read(most), shared.read(0)), (None, None));
}

#[test]
fn a_prepared_transaction_gets_the_locks_and_their_statements() {
    let [backend, prepared] = [(); 2].map(|()| Holdings::new_box_zeroed().unwrap());
    let (mode, tag) = (LockMode::Share, |relid| LockTag::relation(5, relid));
    let hold = |holdings: &Holdings, relid, record, flags| {
        let home = home_of(tag(relid).hash_with(mode as u32));
        holdings.locks[home + 1].set(tag(relid), mode as u8, record, flags);
    };
    hold(&prepared, 9, 0, 0);
    hold(&backend, 1, 0, HeldLock::SESSION);
    hold(&backend, 2, 1, 0);
    backend.records.iter().zip(1..).for_each(|(record, n)| record.serial.store(n, Relaxed));
    backend.records[1].text_start.store(8, Relaxed);
    backend.records[1].text_end.store(14, Relaxed);
    // One that is out of use, and ends inside that text.
    backend.records[3].text_end.store(10, Relaxed);
    backend.text.write(8, b"LOCK t");
    backend.current.store(2, Relaxed);

    prepared.copy_from(&backend, 777);

    assert!(prepared.find(tag(9), mode).is_none());
    assert!(prepared.find(tag(2), LockMode::Exclusive).is_none());
    assert_eq!(prepared.find(tag(2), mode).unwrap().record.load(Relaxed), 1);
    assert_eq!((prepared.owner.load(Relaxed), prepared.current.load(Relaxed)), (777, NO_RECORD));
    let mut text = [0; 6];
    let first = prepared.read_record(|| prepared.first_record(), &mut text).unwrap();
    assert_eq!((first.serial, first.is_current, &text), (2, false, b"LOCK t"));
}

#[test]
fn a_backend_counts_from_zero_after_a_reset() {
    let locks = BackendLocks::new_box_zeroed().unwrap();
    let cell = locks.cell(0, 8).unwrap();
    cell.held_for(5);
    cell.held_for(3);
    assert_eq!((locks.current_sum().total_hold, locks.current_sum().max_hold), (8, 5));
    locks.reset();
    assert_eq!((locks.current().count(), locks.sum().total_hold), (0, 8));
    locks.restart();
    cell.held_for(1);
    assert_eq!(locks.current_sum().total_hold, 1);
    assert!(locks.cell(200, 1).is_none() && locks.cell(0, 0).is_none());
}

#[test]
fn a_note_that_does_not_fit_is_not_cut_short() {
    let (note, pile_up) = (Note::<4>::new_zeroed(), PileUpRef { id: 1, needed: 50 });
    let buffer = [const { Cell::new(0) }; 3];
    note.write(10, PileUpRef::default(), Some(&[7, 8, 9]));
    note.write(11, pile_up, None);
    assert_eq!(note.copy(12, &buffer), None);
    assert_eq!(note.copy(11, &buffer[..2]), Some((pile_up, 0)));
    assert_eq!(note.copy(11, &buffer), Some((pile_up, 3)));
    assert_eq!(buffer.map(Cell::into_inner), [7, 8, 9]);
    assert_eq!((pile_up.incident_id(49), pile_up.incident_id(50)), (None, Some(1)));
}

#[test]
fn only_a_conflicting_release_of_the_same_lock_ends_a_wait() {
    let (all, tag) = ([LastRelease::new_zeroed()], LockTag::relation(5, 1));
    let release = LastRelease::of(&all, tag).unwrap();
    release.note(tag, LockMode::RowExclusive, i32::MAX, 10);
    assert_eq!(release.ender(tag, LockMode::Share, 10), Some(i32::MAX));
    assert_eq!(release.ender(tag, LockMode::Share, 11), None);
    assert_eq!(release.ender(tag, LockMode::AccessShare, 10), None);
    assert_eq!(release.ender(LockTag::relation(5, 2), LockMode::Share, 10), None);
    assert!(LastRelease::of(&[], tag).is_none());
}

#[test]
fn a_release_dates_a_grant_only_if_the_sampler_agrees() {
    let (stamp, seen) = (Stamp::new_zeroed(), SleepSighting::new_zeroed());
    stamp.set(7, 14);
    assert_eq!((stamp.get(7), stamp.get(8)), (Some(14), None));
    let granted = |released| seen.granted_at(Some(released), 10, 30);
    assert_eq!([9, 14, 31].map(granted), [30, 14, 30]);
    seen.saw_asleep(15);
    assert_eq!([14, 25].map(granted), [30, 25]);
    seen.saw_awake(20);
    assert_eq!([14, 18, 25].map(granted), [20, 18, 20]);
}

#[test]
fn a_value_too_large_leaves_the_mailbox_empty() {
    let mailbox = Mailbox::new_zeroed();
    mailbox.put(&"x".repeat(1000));
    assert_eq!(mailbox.get::<String>(), None);
}

fn key(n: usize) -> EntryKey {
    EntryKey { first: n as u64 % 3, second: n as u64, kind: 1 }
}

fn with_full_directory(test: impl FnOnce(Directory<'_>)) {
    let (index, heads) = <([AtomicU32; 16], [Head; 12])>::new_zeroed();
    let directory = Directory { index: &index, heads: &heads, first_is_whole_key: false };
    (0..12).for_each(|n| directory.insert(n, key(n)));
    test(directory);
}

#[test]
fn a_crowded_directory_finds_its_keys_and_no_others() {
    with_full_directory(|directory| {
        let position = |n| directory.find(key(n)).map(|entry| entry.position as usize);
        assert!((0..24).all(|n| position(n) == (n < 12).then_some(n)));
        assert!((0..12).any(|n| directory.find_at_home(key(n)).is_none()));
        let handle = directory.find(key(4)).unwrap();
        directory.heads.iter().step_by(2).for_each(Head::evict);
        directory.rebuild();
        assert!(!handle.is_current());
        assert!((0..12).all(|n| position(n) == (n % 2 == 1).then_some(n)));
    });
}

#[test]
fn a_cache_refuses_what_it_cannot_hold_and_keeps_the_rest() {
    with_full_directory(|directory| {
        let cache = Cache::<2>::new_zeroed();
        let (cells, entry) = (cache.cells(), |n| directory.find(key(n)).unwrap());
        let most =
            (1..31).fold(Increments::one(0), |sum, _| sum.plus(sum).plus(Increments::one(0)));
        assert!(cells.add(entry(0), most) && cells.add_one(entry(2), EXECUTIONS));
        assert!(!cells.add_one(entry(0), 0) && !cells.add(entry(0), Increments::one(0)));
        assert!(!cells.add_one(entry(1), 0));
        let counts = || cells.counts(directory.heads).collect::<Vec<_>>();
        assert_eq!(counts(), [(0, most), (2, Increments::one(EXECUTIONS))]);
        assert_eq!(most.columns().collect::<Vec<_>>(), [i32::MAX as u32, 0, 0, 0, 0, 0]);
        cells.clear();
        assert!(cells.add_one(entry(1), 3));
        assert_eq!(counts(), [(1, Increments::one(3))]);
    });
}
