//! A row's primary key as the table stores it. Only a reader with the catalog can put it into words.

use serde::{Deserialize, Serialize};

use crate::Oid;

/// The most bytes of a key: 4, and for each column 7 and its value.
pub const KEY_BYTES: usize = 184;
const COLUMN_HEADER: usize = 7;

/// The OID of the key's index, and then each column's number, type, length and bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "Vec<u8>", try_from = "Vec<u8>")]
pub struct RowKey {
    length: usize,
    bytes: [u8; KEY_BYTES],
}

/// What a table's description says of a column.
#[derive(Clone, Copy, Debug)]
pub struct ColumnLayout {
    pub sql_type: Oid,
    /// -1 for a varlena.
    pub length: i16,
    pub alignment: usize,
    pub is_in_key: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KeyColumn<'a> {
    pub number: i16,
    pub sql_type: Oid,
    pub bytes: &'a [u8],
}

impl RowKey {
    /// From a heap tuple, whatever its bytes are; `None` if the key is too long, or is stored outside
    /// it. `columns` must go as far as the key's last. It neither allocates nor panics.
    pub fn extract(
        tuple: &[u8],
        index: Oid,
        columns: impl Iterator<Item = ColumnLayout>,
    ) -> Option<Self> {
        const HEADER: usize = 23;
        let (&[.., count_low, count_high, flags, _, data_at], nulls) =
            tuple.split_first_chunk::<HEADER>()?;
        let stored = usize::from(u16::from_le_bytes([count_low, count_high]) & 0x07FF);
        let is_null = |at: usize| {
            flags & 1 != 0 && nulls.get(at / 8).is_none_or(|it| it >> (at % 8) & 1 == 0)
        };
        let (mut key, mut offset) = (Self::of(&index.to_le_bytes())?, usize::from(data_at));
        for (at, column) in columns.enumerate().filter(|_| cfg!(target_endian = "little")) {
            if at >= stored || is_null(at) {
                (!column.is_in_key).then_some(())?;
                continue;
            }
            // A varlena with a header of one byte is not aligned, and padding is zero.
            if column.length != -1 || *tuple.get(offset)? == 0 {
                offset = offset.checked_next_multiple_of(column.alignment)?;
            }
            let value = value_at(tuple.get(offset..)?, column.length)?;
            offset += value.len();
            if column.is_in_key {
                (column.length != -1 || value.first() != Some(&EXTERNAL)).then_some(())?;
                key.push(&i16::try_from(at + 1).ok()?.to_le_bytes())?;
                key.push(&column.sql_type.to_le_bytes())?;
                key.push(&[value.len().try_into().ok()?])?;
                key.push(value)?;
            }
        }
        key.columns().next().is_some().then_some(key)
    }

    /// From [`Self::bytes`].
    pub fn of(bytes: &[u8]) -> Option<Self> {
        let mut key = Self { length: 0, bytes: [0; KEY_BYTES] };
        key.push(bytes).filter(|()| !bytes.is_empty()).map(|()| key)
    }

    fn push(&mut self, bytes: &[u8]) -> Option<()> {
        self.bytes.get_mut(self.length..)?.get_mut(..bytes.len())?.copy_from_slice(bytes);
        self.length += bytes.len();
        Some(())
    }

    pub fn bytes(&self) -> &[u8] {
        self.bytes.get(..self.length).unwrap_or_default()
    }

    pub fn index(&self) -> Oid {
        self.bytes.first_chunk().map_or(0, |&bytes| Oid::from_le_bytes(bytes))
    }

    /// In the order of the table.
    pub fn columns(&self) -> impl Iterator<Item = KeyColumn<'_>> {
        let mut rest = self.bytes().get(size_of::<Oid>()..).unwrap_or_default();
        std::iter::from_fn(move || {
            let (&[n0, n1, t0, t1, t2, t3, length], after) =
                rest.split_first_chunk::<COLUMN_HEADER>()?;
            let bytes;
            (bytes, rest) = after.split_at_checked(length.into())?;
            let (number, sql_type) =
                (i16::from_le_bytes([n0, n1]), Oid::from_le_bytes([t0, t1, t2, t3]));
            Some(KeyColumn { number, sql_type, bytes })
        })
    }
}

/// The first byte of a pointer to a value in the TOAST table, which has 18.
const EXTERNAL: u8 = 1;

/// The value that `bytes` start with, in a column of this `attlen`.
pub fn value_at(bytes: &[u8], length: i16) -> Option<&[u8]> {
    let size = match (length, bytes.first()?) {
        (1.., _) => length.unsigned_abs().into(),
        (-1, &EXTERNAL) => 18,
        (-1, first) if first & 1 == 1 => usize::from(first >> 1),
        (-1, _) => {
            Some(u32::from_le_bytes(*bytes.first_chunk()?) as usize >> 2).filter(|&it| it >= 4)?
        }
        _ => return None,
    };
    bytes.get(..size)
}

impl From<RowKey> for Vec<u8> {
    fn from(key: RowKey) -> Self {
        key.bytes().into()
    }
}

impl TryFrom<Vec<u8>> for RowKey {
    type Error = &'static str;

    fn try_from(bytes: Vec<u8>) -> Result<Self, Self::Error> {
        Self::of(&bytes).ok_or("not a row's key")
    }
}
