//! Names of databases, for readers that cannot reach pg_database, and after a drop.

use pglockext_core::saved::Text;
use zerocopy::FromZeros;

use super::cells::FixedName;
use super::segment::Locked;
use crate::pg::clock;

const MAX_DATABASES: usize = 1024;

#[derive(FromZeros)]
struct Database {
    dbid: u32,
    published_at: clock::Timestamp,
    name: FixedName,
}

static DATABASES: Locked<Database> = Locked::new(c"pglockext_databases");

pub fn request() {
    DATABASES.request(|| MAX_DATABASES);
}

pub fn name(dbid: u32) -> Option<Text> {
    DATABASES.read().ok()?.iter().find(|database| database.dbid == dbid)?.name.get()
}

/// When all places are taken, the name that was published first goes.
pub fn publish(dbid: u32, name: &Text) {
    let Ok(mut databases) = DATABASES.write() else { return };
    let place = databases.iter_mut().min_by_key(|it| (it.dbid != dbid, it.published_at));
    if let Some(database) = place {
        (database.dbid, database.published_at) = (dbid, clock::now());
        database.name.restore(name);
    }
}

pub fn all() -> Vec<(u32, Text)> {
    let Ok(databases) = DATABASES.read() else { return Vec::new() };
    databases.iter().filter_map(|database| Some((database.dbid, database.name.get()?))).collect()
}
