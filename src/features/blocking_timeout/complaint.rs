//! What the sampler tells a blocker. It alone writes; nobody locks.

use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};

use pglockext_lockfree::change_count::ChangeCount;
use pglockext_lockfree::text_area::TextArea;
use zerocopy::FromZeros;

use super::pg::Proof;
use crate::pg::clock::Timestamp;
use crate::pg::process;
use crate::pg::wait_queues::Process;
use crate::store::segment::{Segment, SharedCell};

const DETAIL_BYTES: usize = 512;

#[derive(Clone, Copy)]
pub struct Complaint {
    pub pid: i32,
    /// Since when the blocker has been in the waiter's way.
    pub since: Timestamp,
    pub proof: Proof,
}

#[derive(FromZeros)]
struct Inbox {
    changes: ChangeCount,
    is_unread: AtomicBool,
    words: [AtomicU64; 5],
    detail_length: AtomicUsize,
    detail: TextArea<{ DETAIL_BYTES / 8 }>,
}

static INBOXES: Segment<Inbox> = Segment::new(c"pglockext complaints");
/// Whether any session has had a timeout since the server started.
static IS_IN_USE: SharedCell<AtomicBool> = SharedCell::new(c"pglockext blocking timeout");

pub fn request() {
    INBOXES.request(process::max_backends);
    IS_IN_USE.request();
}

pub fn is_in_use() -> bool {
    IS_IN_USE.get().is_some_and(|it| it.load(Relaxed))
}

/// True for the first caller.
pub fn begin_use() -> bool {
    !is_in_use() && IS_IN_USE.get().is_some_and(|it| !it.swap(true, Relaxed))
}

/// The microseconds that a cancel has to work. A rollback takes a moment, however short the timeout.
pub fn grace(timeout: u64) -> u64 {
    timeout.max(30_000)
}

/// Leaves it in the inbox of `PGPROC` number `proc`.
pub fn post(proc: usize, complaint: &Complaint, detail: &str) {
    let Some(inbox) = INBOXES.items().get(proc) else { return };
    let &Complaint { pid, since, proof: Proof { waiter, wait, hold } } = complaint;
    let pids = u64::from(pid.unsigned_abs()) << 32 | u64::from(waiter.pid.unsigned_abs());
    let words = [pids, since as u64, waiter.proc as u64, wait as u64, hold as u64];
    let detail = &detail.as_bytes()[..detail.floor_char_boundary(DETAIL_BYTES)];
    inbox.changes.write(|| {
        inbox.words.iter().zip(words).for_each(|(place, word)| place.store(word, Relaxed));
        inbox.detail_length.store(detail.len(), Relaxed);
        inbox.detail.write(0, detail);
    });
    inbox.is_unread.store(true, Relaxed);
}

fn own_inbox() -> Option<&'static Inbox> {
    INBOXES.items().get(process::my_number()?)
}

/// The complaint that has come for this process since the last call. Safe in a signal handler.
pub fn take() -> Option<Complaint> {
    let inbox = own_inbox().filter(|inbox| inbox.is_unread.swap(false, Relaxed))?;
    let [pids, since, proc, wait, hold] =
        inbox.changes.read(|| inbox.words.each_ref().map(|word| word.load(Relaxed)))?;
    let waiter = Process { proc: proc as usize, pid: pids as i32 };
    let proof = Proof { waiter, wait: wait as Timestamp, hold: hold as usize };
    let (pid, since) = ((pids >> 32) as i32, since as Timestamp);
    (pid == process::pid()).then_some(Complaint { pid, since, proof })
}

/// The words of the latest complaint about this process.
pub fn detail() -> Option<String> {
    let (inbox, mut buffer) = (own_inbox()?, [0; DETAIL_BYTES]);
    inbox.changes.read(|| {
        let bytes = inbox.detail.read(0..inbox.detail_length.load(Relaxed), &mut buffer);
        String::from_utf8_lossy(bytes).into_owned()
    })
}
