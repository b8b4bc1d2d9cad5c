//! Who may see query text, client addresses and the names of other databases' relations.

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use pglockext_core::Oid;
use pglockext_core::sql_text::{self, Comments, tags};

use crate::pg::{process, roles};
use crate::store::settings;

/// What pg_stat_activity shows in place of a query that the reader may not see.
pub const HIDDEN_QUERY: &str = "<insufficient privilege>";

static IS_FOR_OTHERS: AtomicBool = AtomicBool::new(false);

/// While it lives, what the views show is to be passed on, so queries lose their constants and comments.
pub struct ForOthers(bool);

impl ForOthers {
    pub fn begin() -> Self {
        Self(IS_FOR_OTHERS.swap(!settings::keeps_constants(), Relaxed))
    }

    pub fn text(query: &str) -> Cow<'_, str> {
        Self::kept(query).unwrap_or_default()
    }

    pub fn is_on() -> bool {
        IS_FOR_OTHERS.load(Relaxed)
    }

    fn kept(query: &str) -> Option<Cow<'_, str>> {
        if !Self::is_on() {
            return Some(query.into());
        }
        settings::saves_text().then(|| normalized(query, Comments::Drop))
    }
}

impl Drop for ForOthers {
    fn drop(&mut self) {
        IS_FOR_OTHERS.store(self.0, Relaxed);
    }
}

fn normalized(query: &str, comments: Comments) -> Cow<'_, str> {
    String::from_utf8_lossy(&sql_text::normalize(query.as_bytes(), comments)).into_owned().into()
}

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
    pub fn sees_role(&self, role: Oid) -> bool {
        let is_member = || role != 0 && roles::has_privileges_of(role) == Some(true);
        self.sees_all || *self.roles.borrow_mut().entry(role).or_insert_with(is_member)
    }

    /// A query of `role`, or the words that stand for a hidden one.
    pub fn query<'a>(&self, role: Oid, query: Option<&'a str>) -> Option<Cow<'a, str>> {
        if self.sees_role(role) {
            query.and_then(ForOthers::kept)
        } else {
            Some(HIDDEN_QUERY.into())
        }
    }

    /// The tags of a query of `role`, as JSON.
    pub fn tags(&self, role: Oid, query: Option<&str>) -> Option<String> {
        serde_json::to_string(&tags::of(&self.query(role, query)?)?).ok()
    }

    /// As [`Self::query`], for text that stands for many executions.
    pub fn example<'a>(&self, role: Oid, query: Option<&'a str>) -> Option<Cow<'a, str>> {
        match query {
            _ if !settings::saves_text() => self.query(role, None),
            Some(query) if self.sees_role(role) && !settings::keeps_constants() => {
                Some(normalized(&ForOthers::text(query), Comments::Keep).into_owned().into())
            }
            _ => self.query(role, query),
        }
    }
}
