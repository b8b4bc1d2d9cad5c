//! Lock diagnostics for PostgreSQL. This file is start-up and wiring alone.

mod capture;
mod graph;
mod lookup;
mod pg;
mod sampler;
mod sql;
mod store;

mod features {
    pub mod advice;
    pub mod explain;
    pub mod history;
    pub mod live;
    pub mod load;
    pub mod malloc;
    pub mod row_queue;
    pub mod stats;
}

pgrx::pg_module_magic!();

#[allow(unsafe_code)]
#[pgrx::pg_guard]
pub extern "C-unwind" fn _PG_init() {
    features::explain::init();
    if pg::startup::is_preloading() {
        store::settings::define();
        store::request();
        capture::install();
        store::history::init();
        sampler::register();
        features::row_queue::init();
        features::load::init();
        pg::startup::reserve_setting_prefix();
        store::segment::install();
    }
}
