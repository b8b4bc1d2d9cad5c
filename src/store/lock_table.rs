//! The shared lock table's peak, and the requests that found it full.

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use pglockext_core::Oid;
use pglockext_core::saved::Text;
use pglockext_lockfree::count::Count;
use zerocopy::FromZeros;

use super::published::PublishedStatement;
use super::segment::{self, Locked, SharedCell};
use super::statements::Example;
use crate::pg::clock::{self, Timestamp};
use crate::pg::{lock_status, lock_table_fill, process, text};

#[derive(FromZeros)]
struct Pressure {
    peak: Count,
    failures: Count,
    failed_at: AtomicI64,
}

#[derive(FromZeros)]
struct LastFailure {
    pid: i32,
    role: Oid,
    queryid: i64,
    example: Example,
}

static PRESSURE: SharedCell<Pressure> = SharedCell::new(c"pglockext lock table");
static LAST: Locked<LastFailure> = Locked::new(c"pglockext_lock_table");

pub fn request() {
    PRESSURE.request();
    LAST.request(|| 1);
    segment::after_creation(lock_table_fill::attach);
}

/// Safe in lock callbacks.
pub fn note_peak() {
    if let (Some(pressure), Some(used)) = (PRESSURE.get(), lock_table_fill::used()) {
        pressure.peak.raise_to(used);
    }
}

/// Safe in lock callbacks. [`name_failure`] should follow.
pub fn count_failure() {
    note_peak();
    if let Some(pressure) = PRESSURE.get() {
        pressure.failures.add(1);
        pressure.failed_at.store(clock::now(), Relaxed);
    }
}

pub fn name_failure(statement: Option<PublishedStatement>) {
    let query = statement.as_ref().and_then(|it| it.text.as_deref()).unwrap_or_default();
    let failure = LastFailure {
        pid: process::pid(),
        role: process::login_role(),
        queryid: statement.as_ref().map_or(0, |it| it.key.queryid),
        example: Example::new(&text::encode(query)),
    };
    if let Some(last) = LAST.write().as_deref_mut().ok().and_then(<[_]>::first_mut) {
        *last = failure;
    }
}

pub fn reset() {
    PRESSURE.get().iter().flat_map(|it| [&it.peak, &it.failures]).for_each(|it| it.set(0));
}

pub struct History {
    pub peak_percent: Option<f64>,
    pub failures: u64,
    pub last: Option<LockTableFailure>,
}

pub struct LockTableFailure {
    pub at: Timestamp,
    pub pid: i32,
    pub role: Oid,
    pub queryid: Option<i64>,
    pub query: Option<Text>,
}

/// `None` without preloading.
pub fn history() -> Option<History> {
    note_peak();
    let (pressure, last) = (PRESSURE.get()?, LAST.read().ok()?);
    let percent = 100.0 * pressure.peak.get() as f64 / lock_status::nominal_capacity() as f64;
    let failures = pressure.failures.get();
    let last = last.first().filter(|_| failures > 0).map(|last| LockTableFailure {
        at: pressure.failed_at.load(Relaxed),
        pid: last.pid,
        role: last.role,
        queryid: Some(last.queryid).filter(|&id| id != 0),
        query: last.example.text.get(),
    });
    Some(History { peak_percent: lock_table_fill::used().map(|_| percent), failures, last })
}
