//! What backends share.
//!
//! The locking protocol:
//! - A backend counts in its own [`slot::Slot`] and publishes its locks in its own
//!   [`holdings::Holdings`]. It is their only writer, and takes no lock to write them.
//! - [`table::Table`] finds the entry of a statement or relation without a lock. Its LWLock is taken
//!   to add, describe or evict an entry, to fold a backend's cache into the totals, and to read.
//! - [`lock_stats`] has an LWLock, taken when a backend exits and to read.
//! - None of these locks is taken while another is held, nor held across anything that can wait.
//!
//! A debug build checks the first rule with `Slot::is_own`, and the last in `pg::protocol`. The
//! structures that need no lock are in `pglockext_lockfree`.

pub mod blocking;
pub mod cells;
pub mod databases;
pub mod doings;
pub mod files;
pub mod footprints;
pub mod frozen_xids;
pub mod history;
pub mod holdings;
pub mod lock_stats;
pub mod lock_table;
pub mod milestones;
pub mod published;
pub mod refusals;
pub mod relations;
pub mod row_keys;
pub mod row_queues;
pub mod sampled;
pub mod save;
pub mod scans;
pub mod segment;
pub mod settings;
pub mod slot;
pub mod statements;
pub mod status;
pub mod table;
pub mod undurable;
pub mod wakeups;

use pglockext_core::Oid;

use crate::sql::error::Result;

pub fn request() {
    settings::define();
    status::request();
    slot::request();
    holdings::request();
    wakeups::request();
    undurable::request();
    lock_stats::request();
    lock_table::request();
    frozen_xids::request();
    databases::request();
    refusals::request();
    statements::request();
    relations::request();
    sampled::request();
    files::request();
    row_keys::request();
    segment::after_creation(save::restore);
    history::init();
}

/// What was counted in this database stays, until its room is needed.
pub fn database_dropped(dbid: Oid) {
    databases::dropped(dbid);
    lock_stats::database_dropped(dbid);
    statements::TABLE.mark_obsolete(|key| statements::statement_key(key).dbid == dbid);
    relations::TABLE.mark_obsolete(|key| relations::split(key).0 == dbid);
}

/// Lets what was counted before the previous call expire from the recent counts, which advice reads.
pub fn age_counts() {
    statements::TABLE.age_counts();
    relations::TABLE.age_counts();
    frozen_xids::age_counts();
    sampled::WAITS.age();
    sampled::PAGES.age();
}

/// Zeroes every statistic. Names and query text stay, since live locks still refer to them.
pub fn reset_statistics() -> Result<()> {
    lock_stats::reset()?;
    lock_table::reset();
    refusals::reset();
    frozen_xids::reset()?;
    statements::TABLE.reset()?;
    relations::TABLE.reset()?;
    sampled::WAITS.reset()?;
    sampled::PAGES.reset()?;
    row_keys::reset();
    status::get()?.reset();
    Ok(())
}
