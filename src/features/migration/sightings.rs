//! What the guards have seen, of the statement on trial and of the script so far.

use std::cell::RefCell;
use std::collections::HashSet;

use pglockext_core::Oid;
use pglockext_migration::safer::ChosenNames;

use crate::pg::local::Local;

#[derive(Default)]
pub struct StatementSightings {
    /// Why it was stopped, as a clause.
    pub refusal: Option<String>,
    pub skipped_query: bool,
    pub locks_rows: bool,
    pub reindexes: bool,
    pub moves_storage: bool,
    /// Tables of which a query may read any number of rows.
    pub searched: HashSet<Oid>,
    pub rewritten: HashSet<Oid>,
    pub truncated: HashSet<Oid>,
    pub names: ChosenNames,
}

#[derive(Default)]
pub struct ScriptSightings {
    pub statement: StatementSightings,
    pub created: HashSet<Oid>,
    /// New tables that would hold rows from old ones.
    pub filled: HashSet<Oid>,
    pub redefined_functions: HashSet<Oid>,
}

static SEEN: Local<RefCell<Option<ScriptSightings>>> = Local::new(RefCell::new(None));

/// `change` must not call the server, whose hooks would come back here.
pub fn with<T>(change: impl FnOnce(&mut ScriptSightings) -> T) -> T {
    change(SEEN.borrow_mut().get_or_insert_default())
}

pub fn forget() {
    SEEN.take();
}

pub fn is_new(relid: Oid) -> bool {
    with(|seen| seen.created.contains(&relid))
}

/// Whether work on it would take no time on any server.
pub fn is_new_and_empty(relid: Oid) -> bool {
    with(|seen| seen.created.contains(&relid) && !seen.filled.contains(&relid))
}
