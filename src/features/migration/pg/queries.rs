//! The guards in the planner and the executor: they note what a query may read, and keep one that
//! writes from running. As in `guards`, an error may jump over these frames.

use std::ffi::c_int;
use std::ptr::null_mut;

use pgrx::pg_sys::{self, CommandDest, QueryDesc};

use super::guards::{self, check_not_foreign, guarded, refuse_function};
use super::hooks::{INFO, PATHS, RUN, START};
use crate::features::migration::sightings::{is_new_and_empty, with};
use crate::pg::stages::pointers;

/// A bit of `es_top_eflags` that the server does not use.
const NOT_TO_BE_RUN: c_int = 1 << 30;

/// Even planning may ask a foreign server.
pub unsafe extern "C-unwind" fn planning(
    root: *mut pg_sys::PlannerInfo,
    relid: pg_sys::Oid,
    is_parent: bool,
    relation: *mut pg_sys::RelOptInfo,
) {
    guarded(|| check_not_foreign(relid.to_u32()));
    if let Some(previous) = INFO.get().flatten() {
        // SAFETY: the arguments go on unchanged.
        unsafe { previous(root, relid, is_parent, relation) };
    }
}

/// The plan that wins depends on the table's size. Whether a unique key is given does not.
pub unsafe extern "C-unwind" fn planned(
    root: *mut pg_sys::PlannerInfo,
    relation: *mut pg_sys::RelOptInfo,
    index: pg_sys::Index,
    entry: *mut pg_sys::RangeTblEntry,
) {
    // SAFETY: the planner passes valid nodes, and the query's range table has at least `entry`.
    unsafe {
        if let Some(previous) = PATHS.get().flatten() {
            previous(root, relation, index, entry);
        }
        guarded(|| {
            // The query that validates a foreign key names the referencing table first. The planner's
            // own array of entries has a null for each table that it has removed from a join.
            let first = (*(*(*(*root).parse).rtable).elements).ptr_value;
            let first = (*first.cast::<pg_sys::RangeTblEntry>()).relid.to_u32();
            let finds_nothing = guards::is_altering_table() && is_new_and_empty(first);
            let none = null_mut();
            if (*entry).rtekind == pg_sys::RTEKind::RTE_RELATION
                && !(*entry).inh
                && !finds_nothing
                && !pg_sys::is_dummy_rel(relation)
                && !pg_sys::relation_has_unique_index_for(root, relation, none, none, none)
            {
                with(|seen| seen.statement.searched.insert((*entry).relid.to_u32()));
            }
        });
    }
}

pub unsafe extern "C-unwind" fn start(query: *mut QueryDesc, flags: c_int) {
    let Some(previous) = START.get().flatten() else { return };
    // SAFETY: the server passes a valid query, which has an executor state once it is started.
    unsafe {
        if !guards::is_on() {
            return previous(query, flags);
        }
        let plan = (*query).plannedstmt;
        guarded(|| {
            let entries = pointers::<pg_sys::RangeTblEntry>((*plan).rtable);
            entries.into_iter().for_each(|entry| check_not_foreign((*entry).relid.to_u32()));
        });
        // A parallel worker would have no guards.
        (*plan).parallelModeNeeded = false;
        let (has_lasting_call, unknown) = guards::calls_found_by(|| previous(query, flags));
        let writes = (*plan).commandType != pg_sys::CmdType::CMD_SELECT || (*plan).hasModifyingCTE;
        let receiver = (*query).dest.as_ref().map(|it| it.mydest);
        let fills_table =
            matches!(receiver, Some(CommandDest::DestIntoRel | CommandDest::DestTransientRel));
        // Such a function is the point of a plain query, and may lock anything.
        if let Some(function) = unknown.filter(|_| !writes && !fills_table) {
            guarded(|| refuse_function(function));
        }
        // A foreign key may be validated by locking one row after another.
        let locks_rows = (writes && (*plan).commandType != pg_sys::CmdType::CMD_INSERT)
            || (!(*plan).rowMarks.is_null() && !guards::is_altering_table());
        if has_lasting_call || writes || fills_table || locks_rows {
            (*(*query).estate).es_top_eflags |= NOT_TO_BE_RUN;
            // ExecutorFinish() would run the writes in WITH.
            (*(*query).estate).es_auxmodifytables = null_mut();
            guarded(|| {
                with(|seen| {
                    seen.statement.skipped_query = true;
                    seen.statement.locks_rows |= locks_rows;
                })
            });
        }
    }
}

pub unsafe extern "C-unwind" fn run(
    query: *mut QueryDesc,
    mut direction: pg_sys::ScanDirection::Type,
    count: u64,
    #[cfg(not(feature = "pg18"))] once: bool,
) {
    let Some(previous) = RUN.get().flatten() else { return };
    // SAFETY: the server passes a started query. Without a direction it runs no node of the plan,
    // and the receiver gets an empty result.
    unsafe {
        if (*(*query).estate).es_top_eflags & NOT_TO_BE_RUN != 0 {
            direction = pg_sys::ScanDirection::NoMovementScanDirection;
        }
        #[cfg(feature = "pg18")]
        previous(query, direction, count);
        #[cfg(not(feature = "pg18"))]
        previous(query, direction, count, once);
    }
}
