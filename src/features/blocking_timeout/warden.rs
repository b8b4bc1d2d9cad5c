//! The sampler's side: it times each hold-up, and complains to a blocker that is past its timeout.
//! Times are in microseconds.

use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;

use pglockext_core::tag::{LockTag, LockType};

use super::complaint::{self, Complaint};
use super::hold_ups::{self, HoldUp};
use super::pg::Proof;
use crate::graph::{Actors, Wait, party, words};
use crate::lookup::names::Names;
use crate::lookup::privileges::Viewer;
use crate::pg::clock::{self, Timestamp};
use crate::pg::wait_queues::{Process, WaitQueues};
use crate::pg::{activity, report, signal, sleepers};
use crate::sampler::Consumer;
use crate::store::blocking::{self, Manners};
use crate::store::slot;

/// The longest between two looks, and so about the latest that a timeout is noticed.
const PERIOD: u64 = 30_000;
/// The soonest that a complaint is repeated.
const RETRY: u64 = 2_000;

/// A blocker, a lock, and the blocker's transaction if it may have passed the waiter.
type Key = (Process, LockTag, u32);

/// A blocker that has been past its timeout, for as long as anybody waits behind it.
#[derive(Default)]
struct Case {
    is_logged: bool,
    /// The first complaint, or the cancel that followed it.
    warned_at: Option<Timestamp>,
}

#[derive(Default)]
pub struct Warden {
    /// When the queues were last copied, and since when each blocker had then been in the way.
    copied_at: Timestamp,
    in_way_since: HashMap<Key, Timestamp>,
    cases: HashMap<Process, Case>,
}

impl Consumer for Warden {
    fn patrol(&mut self) -> Option<u64> {
        complaint::is_in_use().then(|| match self.time_to_spare() {
            0 => self.inspect(),
            spare => spare,
        })
    }
}

impl Warden {
    /// How long nobody can be due, by a look that takes no lock.
    fn time_to_spare(&mut self) -> u64 {
        let sleepers = sleepers::sleepers();
        let timeouts = slot::used().filter(|it| it.pid.load(Relaxed) != 0);
        let timeouts = timeouts.map(|it| it.manners.timeout.load(Relaxed)).filter(|&it| it > 0);
        let Some(shortest) = (!sleepers.is_empty()).then(|| timeouts.min()).flatten() else {
            self.cases.clear();
            return PERIOD;
        };
        // Those who pass a waiter must be seen arriving.
        if !self.cases.is_empty() || sleepers.iter().any(|it| blocking::is_low(it.process)) {
            return 0;
        }
        let oldest = sleepers.iter().map(|it| it.since).filter(|&since| since != 0).min();
        let age = oldest.map_or(0, |oldest| clock::elapsed(oldest, clock::now()));
        (u64::from(shortest) * 1000).saturating_sub(age).min(PERIOD)
    }

    /// Returns the time until the next look.
    fn inspect(&mut self) -> u64 {
        let previous = std::mem::replace(&mut self.copied_at, clock::now());
        let hold_ups = hold_ups::find(&WaitQueues::copy());
        let (known, now) = (std::mem::take(&mut self.in_way_since), clock::now());
        let mut longest: HashMap<Process, (Timestamp, HoldUp)> = HashMap::new();
        for hold_up in hold_ups {
            let since = self.time(&hold_up, &known, previous, now);
            let kept = longest.entry(hold_up.blocker).or_insert((since, hold_up));
            *kept = if since < kept.0 { (since, hold_up) } else { *kept };
        }
        self.cases.retain(|blocker, _| longest.contains_key(blocker));
        let pauses = longest.values().map(|(since, hold_up)| {
            match hold_up.timeout.saturating_sub(clock::elapsed(*since, now)) {
                0 => self.complain(hold_up, *since, now).unwrap_or(PERIOD),
                left => left,
            }
        });
        pauses.fold(PERIOD, u64::min)
    }

    /// Since when the blocker has been in the waiter's way. In a queue that is from the start of
    /// the wait, unless a copy since then has shown otherwise.
    fn time(
        &mut self,
        &HoldUp { blocker, tag, waiter, .. }: &HoldUp,
        known: &HashMap<Key, Timestamp>,
        previous: Timestamp,
        now: Timestamp,
    ) -> Timestamp {
        let may_have_passed = tag.is(LockType::Relation) && blocking::is_low(waiter.process);
        let transaction = may_have_passed.then(|| activity::local_xid(blocker.proc, blocker.pid));
        let key = (blocker, tag, transaction.unwrap_or(0));
        // A sampler that is new or late has missed the arrival of those who passed.
        let is_unwatched = may_have_passed && clock::elapsed(waiter.since, now) > 2 * PERIOD;
        let first_seen = if waiter.since > previous && !is_unwatched { waiter.since } else { now };
        let since = self.in_way_since.entry(key).or_insert(*known.get(&key).unwrap_or(&first_seen));
        waiter.since.max(*since)
    }

    /// Returns when to ask again, if that is sooner than usual.
    fn complain(&mut self, hold_up: &HoldUp, since: Timestamp, now: Timestamp) -> Option<u64> {
        let &HoldUp { blocker, timeout, tag, hold, waiter } = hold_up;
        let manners = Manners::of(blocker)?;
        let proof = Proof { waiter: waiter.process, wait: waiter.since, hold };
        let is_committing = match activity::local_xid(blocker.proc, blocker.pid) {
            // A commit that has released its locks early still has those of its session.
            0 => !tag.is(LockType::Advisory) || activity::awaits_standby(blocker.proc, blocker.pid),
            transaction => transaction == manners.committing.load(Relaxed),
        };
        if is_committing {
            return None;
        } else if !proof.still_waits() {
            return Some(RETRY);
        }
        let case = self.cases.entry(blocker).or_default();
        let stopped_at = blocking::stopped_at(blocker);
        // It has let everybody through, and now blocks anew.
        if case.warned_at.take_if(|&mut at| at < since).is_some() && stopped_at.is_some() {
            case.is_logged = false;
        }
        let detail = detail(hold_up, clock::elapsed(since, now));
        if !std::mem::replace(&mut case.is_logged, true) {
            report::log_with_detail(&log_line(hold_up), &detail);
        }
        if manners.only_logs.load(Relaxed) {
            return None;
        }
        let warned_at = *case.warned_at.get_or_insert(now);
        let canceled_at = stopped_at.filter(|&at| at >= warned_at);
        let waited = clock::elapsed(canceled_at.unwrap_or(warned_at), now);
        let grace = complaint::grace(timeout);
        if canceled_at.is_some() && waited < grace {
            return Some(grace - waited);
        }
        complaint::post(blocker.proc, &Complaint { pid: blocker.pid, since, proof }, &detail);
        signal::send(blocker.pid);
        // The blocker refuses while it holds an LWLock, and a cancel can come too late for its statement.
        let asked_for = waited.checked_sub(grace).unwrap_or(waited);
        Some(RETRY.max(asked_for / 4))
    }
}

fn log_line(hold_up: &HoldUp) -> String {
    let blocker = party::waiter(&Actors::default().read(hold_up.blocker));
    let application = blocker.application_name.filter(|name| !name.is_empty());
    let line = format!(
        "pglockext: process {}{} has reached its blocking timeout of {} ms",
        hold_up.blocker.pid,
        application.map(|name| format!(" (application \"{name}\")")).unwrap_or_default(),
        hold_up.timeout / 1000,
    );
    line.replace(char::is_control, " ")
}

/// It has no query text, and stays on one line.
fn detail(hold_up: &HoldUp, micros: u64) -> String {
    let wait = Wait::in_lock_manager(hold_up.tag, &hold_up.waiter, Some(hold_up.blocker));
    let lock = words::lock(&wait.describe(&Names::new(Viewer::unrestricted())));
    let (waiter, blocker) = (hold_up.waiter.leader.pid, hold_up.blocker.pid);
    let detail = format!(
        "Process {waiter} has waited {} ms behind process {blocker} for {lock}.",
        micros / 1000
    );
    detail.replace(char::is_control, " ")
}
