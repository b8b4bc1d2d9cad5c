//! Which relation a file belongs to, for files whose pages have been waited for. The sampler is in no
//! database, so it leaves a question here, and a backend of that database answers it.

use pglockext_core::Oid;
use zerocopy::FromZeros;

use super::segment::Locked;
use crate::pg::buffers::RelationFile;

const PLACES: usize = 2048;

#[derive(Clone, Copy, FromZeros)]
struct Known {
    file: RelationFile,
    /// 0 while the question is open.
    relid: Oid,
    /// Whether a backend has looked, and found no such file.
    is_missing: bool,
}

/// A file's number gives its place, and it pushes out whatever was there.
static FILES: Locked<Known> = Locked::new(c"pglockext_files");

pub fn request() {
    FILES.request(|| PLACES);
}

fn place(file: RelationFile) -> usize {
    file.number.wrapping_add(file.dbid.wrapping_mul(61)) as usize % PLACES
}

pub fn owner(file: RelationFile) -> Option<Oid> {
    let known = *FILES.read().ok()?.get(place(file))?;
    Some(known.relid).filter(|&relid| known.file == file && relid != 0)
}

/// For the sampler, which does not wait. Without `relid`, it opens the question.
pub fn try_note(file: RelationFile, relid: Option<Oid>) {
    if let Some(mut files) = FILES.try_write() {
        files[place(file)] = Known { file, relid: relid.unwrap_or(0), is_missing: false };
    }
}

pub fn open_questions(dbid: Oid) -> Vec<RelationFile> {
    let Ok(files) = FILES.read() else { return Vec::new() };
    let is_open = |it: &&Known| it.file.number != 0 && it.relid == 0 && !it.is_missing;
    files.iter().filter(is_open).map(|it| it.file).filter(|file| file.dbid == dbid).collect()
}

pub fn answer(file: RelationFile, relid: Option<Oid>) {
    if let Ok(mut files) = FILES.write() {
        files[place(file)] = Known { file, relid: relid.unwrap_or(0), is_missing: relid.is_none() };
    }
}
