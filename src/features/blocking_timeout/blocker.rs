//! The blocker's side: it checks a complaint, stops itself, and words the error.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicI64};

use pglockext_core::counters::Outcome;

use super::{complaint, pg};
use crate::capture;
use crate::pg::protocol::MayRaise;
use crate::pg::signal::InSignalHandler;
use crate::pg::transaction_events::TransactionObserver;
use crate::pg::waiting::OpenReport;
use crate::pg::{activity, clock, process};
use crate::store::blocking::Manners;

/// The start of the client's message that is being cancelled. The server drops a cancel that comes
/// too late for it, and the next is somebody else's.
static CANCELED_MESSAGE: AtomicI64 = AtomicI64::new(0);
/// When it accepted the first complaint of the latest hold-up. Its grace starts here and not in the
/// sampler, since on a busy machine a blocker may not run for longer than that.
static WARNED_AT: AtomicI64 = AtomicI64::new(0);
static IS_ENDING: AtomicBool = AtomicBool::new(false);

pub fn on_signal(handler: InSignalHandler) {
    let Some(own) = Manners::own().filter(|_| !process::is_exiting()) else { return };
    let Some(complaint) = complaint::take() else { return };
    let (timeout, now) = (u64::from(own.timeout.load(Relaxed)) * 1000, clock::now());
    let is_due = timeout > 0
        && !own.only_logs.load(Relaxed)
        && clock::elapsed(complaint.since, now) >= timeout;
    let (transaction, is_idle) = (activity::own_local_xid(), pg::is_idle(handler));
    // A cancel that reached a commit's wait for a standby would make it report success too soon.
    // Where it is refused here, the sampler asks again.
    let is_finishing = pg::holds_off_interrupts(handler)
        || (!is_idle && (transaction == 0 || transaction == own.committing.load(SeqCst)));
    if !is_due || is_finishing || !complaint.proof.holds_against_self(handler) {
        return;
    }
    capture::watch_next_error();
    if WARNED_AT.load(Relaxed) < complaint.since {
        WARNED_AT.store(now, Relaxed);
    }
    if is_idle || clock::elapsed(WARNED_AT.load(Relaxed), now) >= complaint::grace(timeout) {
        IS_ENDING.store(true, SeqCst);
        pg::end_session(handler);
    } else {
        CANCELED_MESSAGE.store(clock::message_start(), SeqCst);
        pg::cancel_statement(handler);
    }
}

fn is_canceled() -> bool {
    CANCELED_MESSAGE.load(SeqCst) == clock::message_start()
}

/// From here on nothing is accepted, and what was accepted fails the transaction while it still can.
pub fn begin_commit(frame: MayRaise) {
    Manners::own().inspect(|own| own.committing.store(activity::own_local_xid(), SeqCst));
    if is_canceled() || IS_ENDING.load(SeqCst) {
        pg::serve_interrupts(frame);
    }
}

pub struct Commits;

impl TransactionObserver for Commits {
    fn committing(frame: MayRaise) {
        begin_commit(frame);
    }

    fn preparing(frame: MayRaise) {
        begin_commit(frame);
    }
}

pub fn reword(outcome: Outcome, report: &OpenReport) {
    let message = match outcome {
        Outcome::Canceled if is_canceled() => "canceling statement due to blocking timeout",
        Outcome::Terminated if IS_ENDING.swap(false, SeqCst) => {
            "terminating connection due to blocking timeout"
        }
        _ => return,
    };
    CANCELED_MESSAGE.store(0, SeqCst);
    Manners::own().inspect(|own| own.note_stop());
    report.frame().guarded(|| report.reword(message, &complaint::detail().unwrap_or_default()));
}
