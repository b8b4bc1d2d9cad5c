//! Where the server's hooks and callbacks lead. `request` has those of the lock table.

use pglockext_core::Oid;

use super::statement::{self, HookScope};
use super::{attach, footprints, naming, reliance, renames, transaction};
use crate::pg::activity;
use crate::pg::catalog::NewRelation;
use crate::pg::coarse_scans::CoarseScan;
use crate::pg::lifecycle::BackendObserver;
use crate::pg::object_access::{Change, ObjectObserver};
use crate::pg::protocol::MayRaise;
use crate::pg::query_hooks::StatementObserver;
use crate::pg::statement::{Source, Stage};
use crate::pg::transaction_events::TransactionObserver;
use crate::store::footprints::Step;

pub struct Hooks;

impl StatementObserver for Hooks {
    type Scope = HookScope;

    #[inline(always)]
    fn analyzed(frame: MayRaise, source: &Source<'_>) {
        statement::analyzed(frame, source);
    }

    #[inline(always)]
    fn enter(frame: MayRaise, source: &Source<'_>, stage: Stage) -> HookScope {
        if stage == Stage::Utility {
            footprints::name_may_change();
        }
        statement::enter(frame, source, stage)
    }

    #[inline(always)]
    fn goes_on(queryid: i64) -> Option<HookScope> {
        statement::goes_on(queryid).then_some(HookScope::Top)
    }

    #[inline(always)]
    fn leave(frame: MayRaise, scope: HookScope, stage: Stage) {
        statement::leave(frame, scope, stage);
    }

    #[inline(always)]
    fn is_running() -> bool {
        statement::is_running()
    }

    fn serializable() -> impl Fn(u32, CoarseScan) {
        let scans = attach::backend().map(|backend| &backend.slot.scans);
        scans.inspect(|scans| scans.begin(activity::own_local_xid()));
        footprints::add_once(Step::Began, 0);
        move |relid, scan| {
            scans.inspect(|scans| scans.add(relid, scan));
            let is_whole = matches!(scan, CoarseScan::Relation);
            footprints::add_once(
                if is_whole { Step::ScannedTable } else { Step::ScannedPages },
                relid,
            );
        }
    }

    fn writes(relid: u32, only_inserts: bool) {
        footprints::add_once(if only_inserts { Step::Inserted } else { Step::Wrote }, relid);
    }

    fn committed_prepared(frame: MayRaise) {
        renames::committed_prepared(frame);
    }
}

impl TransactionObserver for Hooks {
    #[inline(always)]
    fn committing(frame: MayRaise) {
        transaction::committing(frame);
        reliance::finishing(frame, false);
    }

    #[inline(always)]
    fn committed(frame: MayRaise) {
        transaction::committed(frame);
    }

    fn preparing(frame: MayRaise) {
        transaction::preparing(frame);
        reliance::finishing(frame, true);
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

impl ObjectObserver for Hooks {
    fn created(relid: Oid, relation: &NewRelation) {
        naming::created(relid, relation);
    }

    fn dropping(frame: MayRaise, relid: Oid) {
        renames::dropping(frame, relid);
    }

    fn changed(change: Change) {
        renames::changed(change);
    }
}

impl BackendObserver for Hooks {
    fn between_transactions(frame: MayRaise) {
        attach::between_transactions(frame);
    }

    fn exiting(frame: MayRaise) {
        attach::detach(frame);
    }
}
