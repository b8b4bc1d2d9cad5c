//! From a file to its relation, by this database's catalog. It never waits for a table's lock.

use pglockext_core::Oid;

use crate::pg::buffers::RelationFile;
use crate::pg::catalog::{self, Catalogs};
use crate::pg::process;
use crate::store::files;

/// Answers what the sampler has asked about this database's files.
pub fn answer_questions() {
    let questions = files::open_questions(process::database());
    if let Some(open) = questions.first().and_then(|_| Catalogs::try_open(catalog::FILES)) {
        questions.into_iter().for_each(|file| files::answer(file, open.owner_of(file)));
    }
}

pub fn owner(file: RelationFile) -> Option<Oid> {
    let by_catalog = || Catalogs::try_open(catalog::FILES)?.owner_of(file);
    files::owner(file).or_else(|| (file.dbid == process::database()).then(by_catalog)?)
}
