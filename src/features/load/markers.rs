//! A file in the data directory for each scratch database, written before the database is created
//! and removed after it is dropped. No database is dropped without one.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use pglockext_core::Oid;

/// Relative to the data directory, in which every server process works.
const FOLDER: &str = "pglockext_scratch";
const NAME_PREFIX: &str = "pglockext_load_";

pub fn database_name(random: u64) -> String {
    format!("{NAME_PREFIX}{random:016x}")
}

pub struct Marker {
    pub name: String,
    /// The caller's database.
    pub origin: Option<u32>,
    /// Unknown if the server stopped during the creation.
    pub oid: Option<Oid>,
}

fn path(name: &str) -> PathBuf {
    Path::new(FOLDER).join(name)
}

/// Durably adds a line: first the origin, then the database's own OID.
pub fn append(name: &str, oid: Oid) -> io::Result<()> {
    fs::create_dir_all(FOLDER)?;
    let mut file = OpenOptions::new().create(true).append(true).open(path(name))?;
    file.write_all(format!("{oid}\n").as_bytes())?;
    file.sync_all()?;
    [FOLDER, "."].iter().try_for_each(|folder| File::open(folder)?.sync_all())
}

pub fn remove(name: &str) {
    // A marker that stays does no harm, and the folder stays while it has others.
    let _ = fs::remove_file(path(name)).and_then(|()| fs::remove_dir(FOLDER));
}

pub fn all() -> Vec<Marker> {
    let entries = fs::read_dir(FOLDER).into_iter().flatten().flatten();
    entries.filter_map(|entry| read(entry.file_name().into_string().ok()?)).collect()
}

fn read(name: String) -> Option<Marker> {
    let random = u64::from_str_radix(name.strip_prefix(NAME_PREFIX)?, 16).ok()?;
    let content = fs::read_to_string(path(&name)).ok()?;
    let mut oids = content.lines().map(|line| line.parse().ok());
    let (origin, oid) = (oids.next().flatten(), oids.next().flatten());
    (name == database_name(random)).then_some(Marker { name, origin, oid })
}
