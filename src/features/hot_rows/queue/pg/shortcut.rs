//! Spares a locker its walk through the versions that were committed while it waited.
//!
//! The locker tries the version that its snapshot sees, finds it replaced, follows the row to its
//! end, and starts over from there. That walk takes a buffer lookup for each version, while all
//! behind it in the queue wait. So we walk, a page at a time, and hand it the last version that is
//! also replaced. It finds that one replaced just the same, and goes on as it would have.
//!
//! Our snapshot keeps that version from being pruned, since its replacement committed after it.

use pgrx::itemptr::item_pointer_set_all;
use pgrx::pg_sys::{self, Datum};

use super::key::ColumnSet;
use super::row::{ContendedRow, Ctid};
use super::target::Target;

/// Fewer versions are walked as fast as they are compared.
const MIN_SKIPPED: usize = 8;

/// A ctid that stands in for the one in the source's result, until the locker is done with the row.
#[derive(Default)]
pub struct Shortcut {
    ctid: pg_sys::ItemPointerData,
    /// Where it stands, and what stood there.
    replaced: Option<(*mut Datum, Datum)>,
}

impl Shortcut {
    /// # Safety
    /// `this` stays where it is until [`Self::undo`]. The target is the source's latest result.
    pub unsafe fn take(this: *mut Self, target: &Target) {
        // SAFETY: the caller's promise covers the target's pointers.
        unsafe {
            // MERGE tests its WHEN conditions on the version that it is given.
            if !target.is_merge
                && let Some((block, offset)) = find(&target.row)
            {
                item_pointer_set_all(&mut (*this).ctid, block, offset);
                let original = target.ctid_column.replace(Datum::from(&raw mut (*this).ctid));
                (*this).replaced = Some((target.ctid_column, original));
            }
        }
    }

    /// Some sources read their last result again, to compare it with the next.
    ///
    /// # Safety
    /// The query is still running.
    pub unsafe fn undo(this: *mut Self) {
        // SAFETY: a slot's array of values lasts as long as its query.
        unsafe {
            if let Some((column, original)) = (*this).replaced.take()
                && *column == Datum::from(&raw mut (*this).ctid)
            {
                *column = original;
            }
        }
    }
}

fn find(row: &ContendedRow) -> Option<Ctid> {
    let (mut last, mut passed) = (None, 0);
    row.look_passing(|ctid, header| {
        // The members of a multixact can make the locker wait even at a replaced version.
        if passed >= MIN_SKIPPED && u32::from(header.t_infomask) & pg_sys::HEAP_XMAX_IS_MULTI == 0 {
            last = Some(ctid);
        }
        passed += 1;
    });
    last.filter(|&last| updates_alike(row, last))
}

/// An UPDATE reads the version that it is given before it finds it replaced. It builds a new row
/// from it and checks that, which can raise, and picks its lock mode by comparing their keys. So
/// the two versions must have the same bytes in every key, and in the columns that it keeps.
fn updates_alike(row: &ContendedRow, later: Ctid) -> bool {
    let Some((table, state)) = row.setter else { return true };
    // SAFETY: both belong to the running query, which is about to ask for both sets itself.
    unsafe {
        let assigned = ColumnSet::assigned(table, state);
        let keys = ColumnSet::unique((*table).ri_RelationDesc);
        let are_alike = row.equals_version(later, |it| !assigned.has(it) || keys.has(it));
        keys.free();
        are_alike
    }
}
