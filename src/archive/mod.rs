//! The history on disk: the worker that writes it, and reading it together with what memory has.
//!
//! Sessions and the sampler only add to shared memory, so no disk can stall them. The format is in
//! `pglockext_archive`. Nothing here applies a reader's privileges.

pub mod feeds;
mod lasting;
pub mod lifecycle;
pub mod past;
mod pg;
mod recorder;
mod settings;
pub mod status;
mod worker;
mod writer;

use std::path::Path;

pub use recorder::TimelineRecorder;

/// Under the data directory. pg_basebackup and pg_rewind copy nothing whose name begins with
/// `pgsql_tmp`, and the server empties only the folders of that name that it has made itself.
fn path() -> &'static Path {
    Path::new("pglockext/pgsql_tmp_history")
}

pub fn init() {
    settings::define();
    status::request();
    feeds::add_own();
    crate::store::segment::after_creation(lifecycle::start);
    worker::register();
}
