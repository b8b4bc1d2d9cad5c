//! A record in a file. Each can be found, checked and read without any other.

use std::ops::Range;

use pglockext_core::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;
use zerocopy::little_endian::{I64, U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// It is not UTF-8, so no user's text has it.
const MAGIC: [u8; 4] = [0xFF, 0xC0, b'L', b'X'];
/// Where the bytes that the checksum covers begin.
const CHECKED: usize = 8;
pub const HEAD: usize = size_of::<Head>();

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Head {
    magic: [u8; 4],
    checksum: U32,
    length: U32,
    id: U64,
    start: I64,
    end: I64,
    weight: U64,
}

/// What a reader can choose a record by, without decoding it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RecordStamp {
    pub id: u64,
    pub start: Timestamp,
    pub end: Timestamp,
    /// The waiting that it stands for.
    pub weight: u64,
}

impl RecordStamp {
    pub fn overlaps(&self, span: &Range<Timestamp>) -> bool {
        self.start < span.end && self.end >= span.start
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stored {
    pub stamp: RecordStamp,
    pub body: Vec<u8>,
}

impl Stored {
    /// In MessagePack, where a struct can gain a last field that has `#[serde(default)]`.
    pub fn new(stamp: RecordStamp, value: &impl Serialize) -> Self {
        // Writing our types to a vector cannot fail.
        Self { stamp, body: rmp_serde::to_vec(value).unwrap_or_default() }
    }

    pub fn value<T: DeserializeOwned>(&self) -> Option<T> {
        rmp_serde::from_slice(&self.body).ok()
    }
}

pub fn encode(records: &[Stored]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for Stored { stamp, body } in records {
        let mut head = Head {
            magic: MAGIC,
            checksum: 0.into(),
            length: (body.len() as u32).into(),
            id: stamp.id.into(),
            start: stamp.start.into(),
            end: stamp.end.into(),
            weight: stamp.weight.into(),
        };
        head.checksum = crc32fast::hash(&[&head.as_bytes()[CHECKED..], body].concat()).into();
        bytes.extend(head.as_bytes());
        bytes.extend(body);
    }
    bytes
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Damage {
    pub records: u64,
    /// Whether the last of them reaches the end of the file, as one that is being written does.
    pub is_at_end: bool,
}

/// The intact records that are `wanted`. After a damaged one it goes on at the next magic number.
pub fn decode(mut bytes: &[u8], wanted: impl Fn(&RecordStamp) -> bool) -> (Vec<Stored>, Damage) {
    let (mut records, mut damage) = (Vec::new(), Damage::default());
    while !bytes.is_empty() {
        let length = if let Some((stamp, body)) = first_record(bytes) {
            records.extend(wanted(&stamp).then(|| Stored { stamp, body: body.to_vec() }));
            HEAD + body.len()
        } else {
            let next = bytes[1..].windows(MAGIC.len()).position(|window| window == MAGIC);
            damage = Damage { records: damage.records + 1, is_at_end: next.is_none() };
            next.map_or(bytes.len(), |next| next + 1)
        };
        bytes = &bytes[length..];
    }
    (records, damage)
}

fn first_record(bytes: &[u8]) -> Option<(RecordStamp, &[u8])> {
    let (head, rest) = Head::read_from_prefix(bytes).ok()?;
    let body = rest.get(..head.length.get() as usize).filter(|_| head.magic == MAGIC)?;
    let (id, weight) = (head.id.get(), head.weight.get());
    let stamp = RecordStamp { id, start: head.start.get(), end: head.end.get(), weight };
    (head.checksum == crc32fast::hash(&bytes[CHECKED..HEAD + body.len()])).then_some((stamp, body))
}
