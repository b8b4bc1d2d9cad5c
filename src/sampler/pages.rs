//! Finds the pages that sessions wait for, at a cost that does not grow with `shared_buffers`.
//!
//! A hot page usually stays in its buffer, or is the latest of a growing table or index, which
//! gets the next buffer that the server hands out. So the search starts there.

use std::collections::VecDeque;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::pg::buffers::{self, Page, SharedBuffer};

const REMEMBERED: usize = 64;
/// How many buffers a search looks at: 128 MB of them.
const SEARCHED: usize = 16_384;
const STATEMENTS_PER_PAGE: usize = 64;

/// A session that waits for some page.
pub struct PageWaiter {
    pub queryid: i64,
    pub page: Option<Page>,
}

/// A buffer that has had waiters.
struct HotBuffer {
    number: usize,
    page: Page,
    statements: FxHashSet<i64>,
    /// At this tick: its pins that no known waiter accounts for, and whether a waiter has been woken.
    spare_pins: u32,
    has_woken: bool,
}

#[derive(Default)]
pub struct PageSearch {
    /// The latest first.
    hot: VecDeque<HotBuffer>,
    /// Where the search of all the rest goes on.
    sweep: usize,
}

impl PageSearch {
    /// Fills in the page of each of `waiters`, which are by `PGPROC` number, as far as it can.
    pub fn find(&mut self, waiters: &mut FxHashMap<usize, PageWaiter>) {
        self.hot.retain(|it| SharedBuffer::at(it.number).page() == it.page);
        let known: Vec<_> = self.hot.iter().map(|it| it.number).collect();
        known.iter().rev().for_each(|&number| self.visit(number, waiters));
        let count = buffers::count();
        let back = |from: usize, length: usize| (from + count - length % count) % count;
        let (near, sweep) = (SEARCHED / 4, SEARCHED / 2);
        let latest = known.iter().take(8).max().map_or(0, |&it| back(it, near / 16));
        let stretches = if count > SEARCHED {
            vec![(latest, near), (back(buffers::clock_hand(), near), near), (self.sweep, sweep)]
        } else {
            vec![(0, count)]
        };
        for (index, (first, length)) in stretches.into_iter().enumerate() {
            if waiters.values().all(|it| it.page.is_some()) {
                break;
            }
            let numbers = (first..count).chain(0..first).take(length);
            for number in buffers::awaited_among(numbers).filter(|it| !known.contains(it)) {
                self.visit(number, waiters);
            }
            self.sweep = if index == 2 { (first + length) % count } else { self.sweep };
        }
        waiters.values_mut().filter(|it| it.page.is_none()).for_each(|it| self.place_woken(it));
        self.hot.truncate(REMEMBERED);
    }

    fn visit(&mut self, number: usize, waiters: &mut FxHashMap<usize, PageWaiter>) {
        let buffer = SharedBuffer::at(number);
        let position = self.hot.iter().position(|it| it.number == number);
        let mut hot = position.and_then(|it| self.hot.remove(it)).unwrap_or_else(|| HotBuffer {
            number,
            page: buffer.page(),
            statements: FxHashSet::default(),
            spare_pins: 0,
            has_woken: false,
        });
        let (pins, mut queued) = (buffer.pins(), 0);
        for proc in buffer.waiters() {
            queued += 1;
            waiters.get_mut(&proc).into_iter().for_each(|waiter| hot.claim(waiter));
        }
        (hot.spare_pins, hot.has_woken) = (pins.saturating_sub(queued), buffer.has_woken());
        let is_awaited = queued > 0 || hot.has_woken;
        self.hot.insert(position.filter(|_| !is_awaited).unwrap_or(0), hot);
    }

    /// One that has been woken, and waits for a core, is in no queue, but it still pins its page. So
    /// that is a buffer with a pin to spare, which has just woken somebody, or else one that the same
    /// statement has waited for.
    fn place_woken(&mut self, waiter: &mut PageWaiter) {
        let is_known = |it: &HotBuffer| it.statements.contains(&waiter.queryid);
        let fitting =
            self.hot.iter_mut().filter(|it| it.spare_pins > 0 && (it.has_woken || is_known(it)));
        if let Some(hot) = fitting.max_by_key(|it| (it.has_woken, is_known(it), it.spare_pins)) {
            (hot.spare_pins, hot.has_woken) = (hot.spare_pins - 1, false);
            hot.claim(waiter);
        }
    }
}

impl HotBuffer {
    fn claim(&mut self, waiter: &mut PageWaiter) {
        waiter.page = Some(self.page);
        if self.statements.len() < STATEMENTS_PER_PAGE {
            self.statements.insert(waiter.queryid);
        }
    }
}
