//! Names of databases, for readers that cannot reach pg_database, and after a drop.

use pglockext_core::Oid;
use pglockext_core::saved::Text;
use zerocopy::FromZeros;

use super::cells::FixedName;
use super::segment::Locked;
use crate::pg::clock;

const MAX_DATABASES: usize = 1024;

#[derive(FromZeros)]
struct Database {
    dbid: Oid,
    is_dropped: bool,
    published_at: clock::Timestamp,
    name: FixedName,
}

static DATABASES: Locked<Database> = Locked::new(c"pglockext_databases");

pub fn request() {
    DATABASES.request(|| MAX_DATABASES);
}

pub fn name(dbid: Oid) -> Option<Text> {
    DATABASES.read().ok()?.iter().find(|database| database.dbid == dbid)?.name.get()
}

/// When all places are taken, the oldest name goes: if possible, that of a dropped database.
pub fn publish(dbid: Oid, name: &Text) {
    let Ok(mut databases) = DATABASES.write() else { return };
    let worth = |it: &Database| (it.dbid != dbid, it.dbid != 0, !it.is_dropped, it.published_at);
    if let Some(database) = databases.iter_mut().min_by_key(|it| worth(it)) {
        (database.dbid, database.is_dropped, database.published_at) = (dbid, false, clock::now());
        database.name.restore(name);
    }
}

pub fn dropped(dbid: Oid) {
    let Ok(mut databases) = DATABASES.write() else { return };
    databases.iter_mut().filter(|it| it.dbid == dbid).for_each(|it| it.is_dropped = true);
}

pub fn is_dropped(dbid: Oid) -> bool {
    DATABASES.read().is_ok_and(|all| all.iter().any(|it| it.dbid == dbid && it.is_dropped))
}

pub fn all() -> Vec<(u32, Text)> {
    let Ok(databases) = DATABASES.read() else { return Vec::new() };
    databases.iter().filter_map(|database| Some((database.dbid, database.name.get()?))).collect()
}
