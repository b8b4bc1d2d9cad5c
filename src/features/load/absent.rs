//! Stands in for the load generators in a build without them. The SQL objects stay the same, so a
//! dump or an upgrade works between the two builds.

use crate::sql::error::{Code, Error, Result};
use crate::sql::{Args, Rows, sql_rows, sql_value};

pub fn init() {}

fn refuse(_: &Args) -> Result<()> {
    Err(Error::new(
        Code::ERRCODE_FEATURE_NOT_SUPPORTED,
        "this build of pglockext has no load generators",
        "Install one that was built with the Cargo feature \"load\".",
    ))
}

fn refuse_rows(args: &Args, _: &mut Rows) -> Result<()> {
    refuse(args)
}

fn no_rows(_: &Args, _: &mut Rows) -> Result<()> {
    Ok(())
}

sql_rows!(pglockext_load_runs, no_rows);
sql_rows!(pglockext_load_indexes, refuse_rows);
sql_rows!(pglockext_load_partitions, refuse_rows);
sql_rows!(pglockext_load_starjoin, refuse_rows);
sql_rows!(pglockext_load_strong_locks, refuse_rows);
sql_rows!(pglockext_load_hot_rows, refuse_rows);
sql_rows!(pglockext_load_ddl_queue, refuse_rows);
sql_rows!(pglockext_load_deadlocks, refuse_rows);
sql_rows!(pglockext_load_frozenid, refuse_rows);
sql_rows!(pglockext_load_ssi, refuse_rows);
sql_rows!(pglockext_load_script, refuse_rows);
sql_value!(pglockext_load_wait, refuse);
sql_value!(pglockext_load_cancel, refuse);
