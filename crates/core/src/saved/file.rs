//! The file has 8 bytes of magic, the format version and a CRC-32 of the rest (both little-endian),
//! then [`Saved`] in postcard's encoding.

use std::io::{self, BufRead, Read, Seek, SeekFrom};

use serde::de::DeserializeOwned;

use crate::RelationKey;

use super::{LockRow, RelationRow, Saved, StatementRow, Text};

const MAGIC: &[u8; 8] = b"PGLOCKXT";
pub const FORMAT_VERSION: u32 = 2;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unreadable {
    #[error("it is not a pglockext statistics file")]
    Foreign,
    #[error("its format version {0} is not known to this release")]
    Version(u32),
    #[error("it is truncated or corrupt")]
    Corrupt,
    #[error("it belongs to another cluster")]
    OtherCluster,
}

impl From<Unreadable> for io::Error {
    fn from(reason: Unreadable) -> Self {
        Self::other(reason)
    }
}

impl Saved {
    pub fn encode(&self) -> Result<Vec<u8>, postcard::Error> {
        let body = postcard::to_stdvec(self)?;
        let checksum = crc32fast::hash(&body);
        Ok([MAGIC, &FORMAT_VERSION.to_le_bytes()[..], &checksum.to_le_bytes(), &body].concat())
    }
}

pub(super) fn write_statements<S: serde::Serializer>(
    rows: &[StatementRow],
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(rows.iter().map(|row| (row, row.totals.root_blocking_time)))
}

/// What [`read`] hands over, in the order of the file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Part {
    Header { stats_reset: i64, evicted: u64, dropped: u64 },
    Database(u32, Text),
    Lock(LockRow),
    Statement(StatementRow),
    Relation(RelationRow),
}

/// Gives `take` each part of a file, once the whole is known to be good.
///
/// It holds one row at a time. The postmaster reads the file, and every backend inherits its heap:
/// freeing megabytes there would change how malloc behaves in all of them.
pub fn read(
    mut file: impl BufRead + Seek,
    system_identifier: u64,
    take: impl FnMut(Part),
) -> io::Result<()> {
    let (version, checksum) = read_preamble(&mut file)?;
    let body = SeekFrom::Start(file.stream_position()?);
    if checksum != checksum_of(&mut file)? {
        return Err(Unreadable::Corrupt.into());
    }
    file.seek(body)?;
    read_body(&mut file, version, system_identifier, drop)?;
    file.seek(body)?;
    Ok(read_body(&mut file, version, system_identifier, take)?)
}

/// Returns the version and the checksum.
fn read_preamble(file: &mut impl Read) -> io::Result<RelationKey> {
    let mut preamble = Vec::new();
    file.take(MAGIC.len() as u64 + 8).read_to_end(&mut preamble)?;
    let is_cut_short = MAGIC.starts_with(&preamble);
    let not_ours = if is_cut_short { Unreadable::Corrupt } else { Unreadable::Foreign };
    let rest = preamble.strip_prefix(MAGIC).ok_or(not_ours)?;
    let (version, rest) = rest.split_first_chunk().ok_or(Unreadable::Corrupt)?;
    match u32::from_le_bytes(*version) {
        version @ 1..=FORMAT_VERSION => {
            Ok((version, u32::from_le_bytes(*rest.first_chunk().ok_or(Unreadable::Corrupt)?)))
        }
        other => Err(Unreadable::Version(other).into()),
    }
}

fn checksum_of(file: &mut impl BufRead) -> io::Result<u32> {
    let mut hasher = crc32fast::Hasher::new();
    while let chunk @ [_, ..] = file.fill_buf()? {
        hasher.update(chunk);
        let length = chunk.len();
        file.consume(length);
    }
    Ok(hasher.finalize())
}

/// Follows the fields of [`Saved`]. postcard writes a list as its length and then its items.
fn read_body(
    file: &mut impl Read,
    version: u32,
    system_identifier: u64,
    mut take: impl FnMut(Part),
) -> Result<(), Unreadable> {
    let (owner, stats_reset, evicted, dropped): (u64, _, _, _) = next(file)?;
    if owner != system_identifier {
        return Err(Unreadable::OtherCluster);
    }
    take(Part::Header { stats_reset, evicted, dropped });
    list(file, |(dbid, name)| take(Part::Database(dbid, name)))?;
    list(file, |row| take(Part::Lock(row)))?;
    for _ in 0..next::<u64>(file)? {
        let mut row: StatementRow = next(file)?;
        row.totals.root_blocking_time = if version >= 2 { next(file)? } else { 0 };
        take(Part::Statement(row));
    }
    list(file, |row| take(Part::Relation(row)))
}

fn list<T: DeserializeOwned>(
    file: &mut impl Read,
    mut take: impl FnMut(T),
) -> Result<(), Unreadable> {
    (0..next::<u64>(file)?).try_for_each(|_| next(file).map(&mut take))
}

fn next<T: DeserializeOwned>(file: &mut impl Read) -> Result<T, Unreadable> {
    postcard::from_io((file, &mut [])).map(|(value, _)| value).map_err(|_| Unreadable::Corrupt)
}
