//! Who may see query text, client addresses and the names of other databases' relations.

use std::cell::RefCell;
use std::collections::HashMap;

use crate::pg::{process, roles};

/// What pg_stat_activity shows in place of a query that the reader may not see.
pub const HIDDEN_QUERY: &str = "<insufficient privilege>";

/// The reader of a view. Where membership cannot be checked without waiting, the answer is no.
pub struct Viewer {
    sees_all: bool,
    roles: RefCell<HashMap<u32, bool>>,
}

impl Viewer {
    pub fn current() -> Self {
        let sees_all =
            roles::has_privileges_of(roles::READ_ALL_STATS).unwrap_or_else(roles::was_superuser);
        Self { sees_all, roles: RefCell::new(HashMap::from([(process::user(), true)])) }
    }

    /// For our own background work, whose results are filtered when they are read.
    pub fn unrestricted() -> Self {
        Self { sees_all: true, roles: RefCell::default() }
    }

    /// Whether the reader has `pg_read_all_stats`.
    pub fn sees_all(&self) -> bool {
        self.sees_all
    }

    /// Whether the reader may see the queries and client address of `role`.
    pub fn sees_role(&self, role: u32) -> bool {
        let is_member = || role != 0 && roles::has_privileges_of(role) == Some(true);
        self.sees_all || *self.roles.borrow_mut().entry(role).or_insert_with(is_member)
    }

    /// A query of `role`, or the words that stand for a hidden one.
    pub fn query<'a>(&self, role: u32, query: Option<&'a str>) -> Option<&'a str> {
        if self.sees_role(role) { query } else { Some(HIDDEN_QUERY) }
    }
}
