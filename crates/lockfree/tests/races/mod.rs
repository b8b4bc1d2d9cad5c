//! What each structure promises a reader while a writer is at work.

use std::cell::Cell;
use std::sync::Arc;

use pglockext_core::tag::{AwaitedRow, LockMode, LockTag, RowOperation};
use pglockext_lockfree::atomic::{AtomicU32, Ordering::Relaxed};
use pglockext_lockfree::awaited_row::PublishedRow;
use pglockext_lockfree::cache::Cache;
use pglockext_lockfree::count::Count;
use pglockext_lockfree::directory::{Directory, EntryKey, Head};
use pglockext_lockfree::holdings::{HeldLock, Holdings};
use pglockext_lockfree::lock_counts::BackendLocks;
use pglockext_lockfree::mailbox::Mailbox;
use pglockext_lockfree::note::{Note, PileUpRef};
use pglockext_lockfree::release::LastRelease;
use pglockext_lockfree::wakeup::SleepSighting;
use zerocopy::FromZeros;

use super::{check, thread};

/// Runs `before`, then `one` beside `other`, then `after`.
fn race<T: FromZeros + Send + Sync + 'static>(
    before: fn(&T),
    [one, other]: [fn(&T); 2],
    after: fn(&T),
) {
    let shared = Arc::<T>::from(T::new_box_zeroed().unwrap());
    before(&shared);
    let threads = [one, other].map(|work| {
        let shared = Arc::clone(&shared);
        thread::spawn(move || work(&shared))
    });
    threads.into_iter().for_each(|thread| thread.join().unwrap());
    after(&shared);
}

fn nothing<T>(_: &T) {}

#[test]
fn no_addition_and_no_maximum_is_lost() {
    fn count<const N: u64>([sum, max]: &[Count; 2]) {
        sum.add(N);
        max.raise_to(N);
    }
    check(|| {
        race(nothing, [count::<3>, count::<4>], |[sum, max]| {
            assert_eq!((sum.get(), max.get()), (7, 4))
        })
    });
}

#[test]
fn an_awaited_row_is_never_a_mix_of_two() {
    fn row(n: u32) -> AwaitedRow {
        let operation = RowOperation::Update;
        AwaitedRow { operation, dbid: n, relid: n, block: n, offset: n as u16, multixact: Some(n) }
    }
    check(|| {
        race::<PublishedRow>(
            |shared| shared.publish(9, Some(&row(1))),
            [
                |shared| shared.publish(9, Some(&row(2))),
                |shared| assert!([None, Some(row(1)), Some(row(2))].contains(&shared.read(9))),
            ],
            |shared| assert_eq!(shared.read(9), Some(row(2))),
        )
    });
}

#[test]
fn a_note_is_of_the_wait_that_asks_for_it() {
    const NEW: PileUpRef = PileUpRef { id: 2, needed: 2 };
    fn copy(note: &Note<2>) -> Option<(PileUpRef, usize, [u64; 2])> {
        let buffer = [Cell::new(0), Cell::new(0)];
        note.copy(20, &buffer)
            .map(|(pile_up, length)| (pile_up, length, buffer.map(Cell::into_inner)))
    }
    check(|| {
        race::<Note<2>>(
            |note| note.write(10, PileUpRef { id: 1, needed: 1 }, Some(&[1])),
            [
                |note| note.write(20, NEW, Some(&[2, 2])),
                |note| assert!(copy(note).is_none_or(|copy| copy == (NEW, 2, [2, 2]))),
            ],
            |note| assert!(copy(note).is_some()),
        )
    });
}

#[test]
fn a_statement_is_read_with_its_own_text() {
    fn name(holdings: &Holdings, text: &[u8]) {
        holdings.changes.write(|| {
            holdings.records[0].queryid.store(text[0].into(), Relaxed);
            holdings.records[0].text_end.store(text.len() as u16, Relaxed);
            holdings.text.write(0, text);
        });
    }
    fn read(holdings: &Holdings) {
        let mut buffer = [0; 16];
        if let Some(record) = holdings.read_record(|| Some(0), &mut buffer) {
            let read = (record.key.queryid as u8, &buffer[..record.text_length]);
            assert!(matches!(read, (b'L', b"LOCK t") | (b'S', b"SELECT 12")), "{read:?}");
        }
    }
    check(|| race(|it| name(it, b"LOCK t"), [|it| name(it, b"SELECT 12"), read], read));
}

#[test]
fn a_lock_that_is_seen_has_its_tag_and_its_record() {
    const TAG: LockTag = LockTag::relation(5, 16384);
    check(|| {
        race::<HeldLock>(
            nothing,
            [
                |lock| lock.set(TAG, LockMode::Share as u8, 7, 0),
                |lock| {
                    if let Some(seen) = lock.get() {
                        assert_eq!((seen, lock.record.load(Relaxed)), ((TAG, LockMode::Share), 7));
                    }
                },
            ],
            |lock| assert!(lock.get().is_some()),
        )
    });
}

#[test]
fn counts_from_before_a_reset_do_not_come_back() {
    fn grants(locks: &BackendLocks) -> &Count {
        &locks.cell(0, 1).unwrap().counters.grants[0]
    }
    check(|| {
        race::<BackendLocks>(
            |locks| {
                grants(locks).set(100);
                locks.reset();
            },
            [
                |locks| {
                    locks.restart();
                    grants(locks).add_own(1);
                },
                |locks| assert!(!locks.is_current() || grants(locks).get() <= 1),
            ],
            |locks| assert!(locks.is_current() && grants(locks).get() == 1),
        )
    });
}

#[test]
fn a_release_from_before_the_wait_is_not_its_end() {
    const TAG: LockTag = LockTag::transaction(700);
    check(|| {
        race::<LastRelease>(
            |release| release.note(TAG, LockMode::Exclusive, 1, 10),
            [
                |release| release.note(TAG, LockMode::Exclusive, 2, 30),
                |release| assert_ne!(release.ender(TAG, LockMode::Share, 20), Some(1)),
            ],
            |release| assert_eq!(release.ender(TAG, LockMode::Share, 20), Some(2)),
        )
    });
}

#[test]
fn a_grant_lies_within_its_wait_whatever_the_sampler_is_writing() {
    check(|| {
        race::<SleepSighting>(
            |seen| {
                seen.saw_asleep(3);
                seen.saw_awake(4);
            },
            [
                |seen| {
                    seen.saw_asleep(12);
                    seen.saw_awake(15);
                },
                |seen| assert!([15, 20].contains(&seen.granted_at(Some(5), 10, 20))),
            ],
            |seen| assert_eq!(seen.granted_at(None, 10, 20), 15),
        )
    });
}

#[test]
fn a_mailbox_is_empty_or_whole() {
    check(|| {
        race::<Mailbox>(
            nothing,
            [
                |mailbox| mailbox.put(&[1_u8, 2]),
                |mailbox| assert!(mailbox.get::<[u8; 2]>().is_none_or(|value| value == [1, 2])),
            ],
            |mailbox| assert_eq!(mailbox.get(), Some([1_u8, 2])),
        )
    });
}

/// One entry, so that each new key takes the place of the last.
#[derive(FromZeros)]
struct Table {
    index: [AtomicU32; 2],
    heads: [Head; 1],
    cache: Cache<2>,
}

const OLD: EntryKey = EntryKey { first: 1, second: 1, kind: 1 };
const NEW: EntryKey = EntryKey { first: 1, second: 2, kind: 1 };

impl Table {
    fn directory(&self) -> Directory<'_> {
        Directory { index: &self.index, heads: &self.heads, first_is_whole_key: false }
    }

    fn enter(&self, key: EntryKey) {
        self.heads[0].evict();
        self.directory().rebuild();
        self.heads[0].next_generation();
        self.directory().insert(0, key);
    }

    fn count(&self, key: EntryKey) {
        self.directory().find(key).map(|entry| self.cache.cells().add_one(entry, 0));
    }

    fn total(&self) -> u32 {
        self.cache.cells().counts(&self.heads).map(|(_, counts)| counts.get(0)).sum()
    }
}

#[test]
fn what_is_cached_for_an_evicted_key_does_not_count_for_its_successor() {
    check(|| {
        race::<Table>(
            |table| table.enter(OLD),
            [|table| table.enter(NEW), |table| table.count(OLD)],
            |table| {
                table.count(NEW);
                assert_eq!(table.total(), 1);
            },
        )
    });
}

#[test]
fn a_reused_cache_cell_does_not_show_its_old_counts() {
    check(|| {
        race::<Table>(
            |table| {
                table.enter(OLD);
                table.count(OLD);
                table.count(OLD);
                table.enter(NEW);
            },
            [|table| table.count(NEW), |table| assert!(table.total() <= 1)],
            |table| assert_eq!(table.total(), 1),
        )
    });
}

/// A statement has too many words for loom, which covers the change count in the races above.
#[cfg(not(feature = "loom"))]
#[test]
fn a_story_has_no_statement_of_another_transaction() {
    use pglockext_lockfree::story::{Story, StoryStep};

    fn begin(story: &Story, transaction: u32) {
        let (queryid, text) = (transaction.into(), &[transaction as u8][..]);
        story.begin(transaction, queryid);
        story.add(&StoryStep { seq: 1, queryid, serial: 0, started_at: 0, ended_at: 0, text });
    }
    fn is_own(story: &Story, transaction: u32) -> bool {
        let mut steps = story.read(transaction).into_iter().flat_map(|(_, steps)| steps);
        steps.all(|it| (it.queryid, it.text) == (transaction.into(), vec![transaction as u8]))
    }
    check(|| {
        race::<Story>(
            |story| begin(story, 1),
            [|story| begin(story, 2), |story| assert!(is_own(story, 1) && is_own(story, 2))],
            |story| assert_eq!(story.read(2).map(|(_, steps)| steps.len()), Some(1)),
        )
    });
}
