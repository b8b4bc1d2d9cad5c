//! Where the server's hooks and callbacks lead. `request` has those of the lock table.

use super::statement::{self, Scope};
use super::{attach, naming, renames, transaction};
use crate::pg::activity;
use crate::pg::catalog::NewRelation;
use crate::pg::coarse_scans::CoarseScan;
use crate::pg::lifecycle::BackendObserver;
use crate::pg::object_access::{Change, ObjectObserver};
use crate::pg::protocol::MayRaise;
use crate::pg::query_hooks::StatementObserver;
use crate::pg::statement::{PreparedName, Source, Stage};
use crate::pg::transaction_events::TransactionObserver;

pub struct Capture;

impl StatementObserver for Capture {
    type Scope = Scope;

    #[inline(always)]
    fn analyzed(frame: MayRaise, source: &Source<'_>) {
        statement::analyzed(frame, source);
    }

    #[inline(always)]
    fn enter(frame: MayRaise, source: &Source<'_>, stage: Stage) -> Scope {
        statement::enter(frame, source, stage)
    }

    #[inline(always)]
    fn goes_on(queryid: i64) -> Option<Scope> {
        statement::goes_on(queryid).then_some(Scope::Top)
    }

    #[inline(always)]
    fn leave(frame: MayRaise, scope: Scope, stage: Stage) {
        statement::leave(frame, scope, stage);
    }

    fn is_running() -> bool {
        statement::is_running()
    }

    #[inline(always)]
    fn executing(name: PreparedName) {
        statement::executing(name);
    }

    fn serializable() -> impl Fn(u32, CoarseScan) {
        let scans = attach::backend().map(|backend| &backend.slot.scans);
        scans.inspect(|scans| scans.begin(activity::own_local_xid()));
        move |relid, scan| _ = scans.inspect(|scans| scans.add(relid, scan))
    }

    fn committed_prepared(frame: MayRaise) {
        renames::committed_prepared(frame);
    }
}

impl TransactionObserver for Capture {
    #[inline(always)]
    fn committing(frame: MayRaise) {
        transaction::committing(frame);
    }

    #[inline(always)]
    fn committed(frame: MayRaise) {
        transaction::committed(frame);
    }

    fn preparing(frame: MayRaise) {
        transaction::preparing(frame);
    }

    fn prepared(frame: MayRaise) {
        transaction::prepared(frame);
    }

    fn aborted(frame: MayRaise) {
        transaction::aborted(frame);
    }

    fn savepoint_started() {
        transaction::savepoint_started();
    }

    fn savepoint_committed() {
        transaction::savepoint_committed();
    }

    fn savepoint_aborted(frame: MayRaise, _id: u32) {
        transaction::savepoint_aborted(frame);
    }
}

impl ObjectObserver for Capture {
    fn created(relid: u32, relation: &NewRelation) {
        naming::created(relid, relation);
    }

    fn dropping(frame: MayRaise, relid: u32) {
        renames::dropping(frame, relid);
    }

    fn changed(change: Change) {
        renames::changed(change);
    }
}

impl BackendObserver for Capture {
    fn between_transactions(frame: MayRaise) {
        attach::between_transactions(frame);
    }

    fn exiting(frame: MayRaise) {
        attach::detach(frame);
    }
}
