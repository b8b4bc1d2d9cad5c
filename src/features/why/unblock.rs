//! A short name for a remedy. `unblock()` finds the remedy again and runs its SQL, with all its guards.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use super::screen::Screen;
use crate::graph::remedy::Remedy;
use crate::graph::{Actors, Blocker, Snapshot, refusals};
use crate::lookup::privileges::Viewer;
use crate::pg::{report, spi};
use crate::sql::error::{Error, Result};
use crate::sql::{Args, sql_value};

const TOKEN_LENGTH: usize = 16;

sql_value!(pglockext_unblock, unblock);

/// The SQL has each target's pid and the start of its session and transaction, so the token does too.
fn token(sql: &str) -> String {
    format!("{:0TOKEN_LENGTH$x}", BuildHasherDefault::<DefaultHasher>::new().hash_one(sql))
}

/// Ends the screen with the remedy's cost and its call. False if the reader cannot be given one.
pub fn offer(screen: &mut Screen, remedy: &Remedy) -> bool {
    let (Some(sql), Some(step)) = (remedy.sql(screen.names.viewer()), remedy.steps.first()) else {
        return false;
    };
    screen.say(&format!("What to do: {}", remedy.risk(screen.names)), 6);
    screen.say(&format!("SELECT pglockext.unblock({}, '{}');", step.pid, token(&sql)), 1);
    true
}

fn unblock(args: &Args) -> Result<bool> {
    let (pid, given) = (args.required::<i32>("pid")?, args.required::<String>("token")?);
    let wanted = given.trim().to_ascii_lowercase();
    if wanted.len() != TOKEN_LENGTH || !wanted.bytes().all(|it| it.is_ascii_hexdigit()) {
        let hint = "Paste the last line of pglockext.why() whole.";
        return Err(Error::invalid_argument("token", format_args!("\"{given}\""), hint));
    }
    let (snapshot, viewer) = (Snapshot::take(), Viewer::current());
    let of_roots =
        Blocker::all(&snapshot, &Actors::default()).into_iter().filter_map(|it| it.remedy);
    let of_holders = std::iter::once_with(refusals::stuck).flatten().filter_map(|it| it.remedy());
    let remedies = of_roots.chain(of_holders).filter(|it| it.pids().first() == Some(&pid));
    let sql = remedies.filter_map(|it| it.sql(&viewer)).find(|sql| token(sql) == wanted);
    let is_done = sql.is_some_and(|sql| spi::first_column(&sql).iter().any(|it| it == "t"));
    if !is_done {
        report::notice(
            "nobody was signalled, since things have changed: run pglockext.why() again",
        );
    }
    Ok(is_done)
}
