//! Lock diagnostics for PostgreSQL. This file is start-up and wiring alone.
//!
//! Events go one way: `hook`, then `shmem`, then `views`. See docs/architecture.md.

mod activity;
mod advice;
mod describe;
mod error;
mod explain;
mod gids;
mod graph;
mod history;
mod hook;
mod load;
mod names;
mod pg;
mod privileges;
mod report;
mod row_queue;
mod sampler;
mod select;
mod settings;
mod shmem;
mod sql;
mod views;

pgrx::pg_module_magic!();

#[allow(unsafe_code)]
#[pgrx::pg_guard]
pub extern "C-unwind" fn _PG_init() {
    explain::init();
    if pg::startup::is_preloading() {
        settings::define();
        shmem::request();
        hook::install();
        history::init();
        sampler::register();
        row_queue::init();
        load::init();
        pg::startup::reserve_setting_prefix();
        shmem::segment::install();
    }
}
