//! `max_locks_per_transaction` is one setting for the whole server, so all findings name one value.

use crate::evidence::{Evidence, Server};

/// The value that serves every finding: the largest that any of them needs.
#[derive(Clone, Copy)]
pub(crate) struct Size(u32);

impl Size {
    pub fn for_all(evidence: &Evidence, needed: impl Iterator<Item = u32>) -> Self {
        Self(needed.chain(for_lock_table(evidence)).max().unwrap_or_default())
    }

    pub fn advice(self) -> String {
        format!("set max_locks_per_transaction to {} and restart, standbys first.", self.0)
    }

    pub fn sql(self) -> String {
        format!("ALTER SYSTEM SET max_locks_per_transaction = {};", self.0)
    }
}

/// Leaves the table at most half full at the highest load that was seen.
fn for_lock_table(evidence: &Evidence) -> Option<u32> {
    let table = &evidence.lock_table;
    let now = table.is_nearly_full().then_some(table.used_percent);
    let percent = table.failures.iter().map(|it| it.peak_percent.max(100.0)).chain(now);
    let wanted = f64::from(evidence.server.max_locks_per_transaction) * percent.reduce(f64::max)?;
    ((wanted / 50.0) as u32).checked_next_power_of_two()
}

impl Server {
    /// The sentence that offers more slots, where this version can have them.
    pub(crate) fn more_slots(&self, size: Option<Size>) -> String {
        match size {
            _ if self.major < 18 => {
                " This version always has 16 slots; PostgreSQL 18 can have more.".to_owned()
            }
            Some(size) => format!(" Or {}", size.advice()),
            None => String::new(),
        }
    }
}
