//! `check_migration()`: tries a script, rolls it back, and says what it would do to traffic.
//!
//! `rehearsal` follows the script's transactions and hands each statement to `attempt`, which runs
//! it and notes its locks and work. Meanwhile `pg::guards` refuses what a rollback cannot undo, and
//! `pg::watchdog` cancels it when time is up or somebody waits. `findings` then makes the rows.

mod attempt;
mod findings;
mod pg;
mod rehearsal;
mod sightings;

use pglockext_core::script_text;
use pglockext_migration::split;

use crate::pg::clock;
use crate::sql::error::{Code, Error, Result};
use crate::sql::{Args, Interval, Rows, sql_rows};

const MAX_BYTES: usize = 8 << 20;
const MAX_STATEMENTS: usize = 50_000;

/// Nothing is installed outside a call.
pub fn init() {}

sql_rows!(pglockext_check_migration, check_migration);

fn check_migration(args: &Args, rows: &mut Rows) -> Result<()> {
    crate::store::status::get()?;
    let Interval(limit) = args.required("time_limit")?;
    if limit <= 0 {
        let value = args.shown("time_limit");
        return Err(Error::invalid_argument("time_limit", value, "Use a positive interval."));
    }
    let deadline = clock::now().saturating_add(limit);
    let too_long = |message, hint| Error::new(Code::ERRCODE_PROGRAM_LIMIT_EXCEEDED, message, hint);
    let script: String = args.required("script")?;
    let script = script_text::read(&script, MAX_BYTES)
        .map_err(|long| too_long(long.to_string(), long.hint()))?;
    let pieces: Vec<_> = split::pieces(&script).take(MAX_STATEMENTS + 1).collect();
    if pieces.len() > MAX_STATEMENTS {
        let hint = format!("The limit is {MAX_STATEMENTS} statements.");
        return Err(too_long("script has too many statements".into(), hint));
    }
    let steps = rehearsal::of(&pieces, args.required("autocommit")?, deadline)?;
    findings::push(&pieces, &steps, deadline, rows)
}
