//! What a lock is on, and in which mode.

use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::{Oid, RelationKey, TransactionId};

/// Lower OIDs are those of the server's own objects.
pub const FIRST_USER_OID: Oid = 16384;

/// The server's `LOCKTAG`, field for field.
#[repr(C)]
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    FromBytes,
    IntoBytes,
    Immutable,
    serde::Serialize,
    serde::Deserialize,
)]
pub struct LockTag {
    pub field1: u32,
    pub field2: u32,
    pub field3: u32,
    pub field4: u16,
    pub kind: u8,
    pub method: u8,
}

const DEFAULT_METHOD: u8 = 1;

impl LockTag {
    /// Stands for what a deferrable transaction waits for. The server has no such lock.
    pub const SAFE_SNAPSHOT: Self =
        Self { field1: 0, field2: 0, field3: 0, field4: 0, kind: u8::MAX, method: 0 };

    /// The tag of a whole relation. A shared catalog has `dbid` 0.
    pub const fn relation(dbid: Oid, relid: Oid) -> Self {
        Self::new(LockType::Relation, dbid, relid, 0, 0)
    }

    pub const fn tuple(dbid: Oid, relid: Oid, block: u32, offset: u16) -> Self {
        Self::new(LockType::Tuple, dbid, relid, block, offset)
    }

    pub const fn transaction(xid: TransactionId) -> Self {
        Self::new(LockType::Transaction, xid, 0, 0, 0)
    }

    const fn new(kind: LockType, field1: u32, field2: u32, field3: u32, field4: u16) -> Self {
        Self { field1, field2, field3, field4, kind: kind as u8, method: DEFAULT_METHOD }
    }

    #[inline]
    pub fn to_words(self) -> [u64; 2] {
        zerocopy::transmute!(self)
    }

    /// A hash of this tag and a mode, several times cheaper than the server's.
    #[inline]
    pub fn hash_with(self, mode: u32) -> u32 {
        let [low, high] = self.to_words();
        let sum = low.wrapping_add(high).wrapping_add(mode.into());
        // A product's best bits are its highest, and hash tables use the lowest.
        sum.wrapping_mul(0x9E37_79B9_7F4A_7C15).swap_bytes() as u32
    }

    /// `None` for a type that this release does not know.
    pub fn lock_type(&self) -> Option<LockType> {
        LockType::ALL.get(usize::from(self.kind)).copied()
    }

    #[inline]
    pub const fn is(&self, kind: LockType) -> bool {
        self.kind == kind as u8
    }

    /// Whether this request is how a parallel apply worker sleeps until its leader has more changes.
    #[inline]
    pub const fn is_idle_wait(&self, mode: LockMode) -> bool {
        self.is(LockType::ApplyTransaction)
            && self.field4 == 0
            && matches!(mode, LockMode::AccessShare)
    }

    /// The database and relation of a lock on a relation or on a part of one.
    pub fn relation_key(&self) -> Option<RelationKey> {
        use LockType::{Extend, Page, Relation, Tuple};
        matches!(self.lock_type()?, Relation | Extend | Page | Tuple)
            .then_some((self.field1, self.field2))
    }

    /// Whether a backend of database `dbid` may take this lock by the fast path.
    #[inline]
    pub const fn is_fastpath_eligible(&self, mode: LockMode, dbid: Oid) -> bool {
        self.is_local_relation()
            && self.field1 == dbid
            && (mode as u8) < LockMode::ShareUpdateExclusive as u8
    }

    /// Whether this lock raises a strong-lock counter.
    pub const fn is_strong(&self, mode: LockMode) -> bool {
        self.is_local_relation() && mode.bit() & LockMode::STRONG != 0
    }

    #[inline]
    const fn is_local_relation(&self) -> bool {
        self.is(LockType::Relation) && self.method == DEFAULT_METHOD && self.field1 != 0
    }
}

/// The server's `LockTagType`, whose numbers are the same from 14 to 18.
#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum LockType {
    Relation,
    Extend,
    FrozenId,
    Page,
    Tuple,
    Transaction,
    VirtualXid,
    SpecToken,
    Object,
    UserLock,
    Advisory,
    ApplyTransaction,
}

impl LockType {
    pub const ALL: [Self; 12] = [
        Self::Relation,
        Self::Extend,
        Self::FrozenId,
        Self::Page,
        Self::Tuple,
        Self::Transaction,
        Self::VirtualXid,
        Self::SpecToken,
        Self::Object,
        Self::UserLock,
        Self::Advisory,
        Self::ApplyTransaction,
    ];

    /// As in `pg_locks.locktype`.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Relation => "relation",
            Self::Extend => "extend",
            Self::FrozenId => "frozenid",
            Self::Page => "page",
            Self::Tuple => "tuple",
            Self::Transaction => "transactionid",
            Self::VirtualXid => "virtualxid",
            Self::SpecToken => "spectoken",
            Self::Object => "object",
            Self::UserLock => "userlock",
            Self::Advisory => "advisory",
            Self::ApplyTransaction => "applytransaction",
        }
    }
}

/// The server's `LOCKMODE`.
#[repr(u8)]
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize,
)]
pub enum LockMode {
    AccessShare = 1,
    RowShare,
    RowExclusive,
    ShareUpdateExclusive,
    Share,
    ShareRowExclusive,
    Exclusive,
    AccessExclusive,
}

impl LockMode {
    pub const ALL: [Self; 8] = [
        Self::AccessShare,
        Self::RowShare,
        Self::RowExclusive,
        Self::ShareUpdateExclusive,
        Self::Share,
        Self::ShareRowExclusive,
        Self::Exclusive,
        Self::AccessExclusive,
    ];

    /// The `LOCKMASK` of the modes that shut the fast path.
    pub const STRONG: u32 = Self::Share.bit()
        | Self::ShareRowExclusive.bit()
        | Self::Exclusive.bit()
        | Self::AccessExclusive.bit();

    #[inline]
    pub fn from_raw(mode: i32) -> Option<Self> {
        Some(match mode {
            1 => Self::AccessShare,
            2 => Self::RowShare,
            3 => Self::RowExclusive,
            4 => Self::ShareUpdateExclusive,
            5 => Self::Share,
            6 => Self::ShareRowExclusive,
            7 => Self::Exclusive,
            8 => Self::AccessExclusive,
            _ => return None,
        })
    }

    /// This mode's bit in a `LOCKMASK`.
    #[inline]
    pub const fn bit(self) -> u32 {
        1 << self as u8
    }

    /// The modes in a `LOCKMASK`, weakest first.
    pub fn in_mask(mask: u32) -> impl DoubleEndedIterator<Item = Self> {
        Self::ALL.into_iter().filter(move |mode| mask & mode.bit() != 0)
    }

    /// The `LOCKMASK` of the modes that conflict with this one.
    pub const fn conflicts(self) -> u32 {
        match self {
            Self::AccessShare => 0b1_0000_0000,
            Self::RowShare => 0b1_1000_0000,
            Self::RowExclusive => 0b1_1110_0000,
            Self::ShareUpdateExclusive => 0b1_1111_0000,
            Self::Share => 0b1_1101_1000,
            Self::ShareRowExclusive => 0b1_1111_1000,
            Self::Exclusive => 0b1_1111_1100,
            Self::AccessExclusive => 0b1_1111_1110,
        }
    }

    pub const fn conflicts_with(self, other: Self) -> bool {
        self.conflicts() & other.bit() != 0
    }

    /// As in `pg_locks.mode`.
    pub const fn name(self) -> &'static str {
        match self {
            Self::AccessShare => "AccessShareLock",
            Self::RowShare => "RowShareLock",
            Self::RowExclusive => "RowExclusiveLock",
            Self::ShareUpdateExclusive => "ShareUpdateExclusiveLock",
            Self::Share => "ShareLock",
            Self::ShareRowExclusive => "ShareRowExclusiveLock",
            Self::Exclusive => "ExclusiveLock",
            Self::AccessExclusive => "AccessExclusiveLock",
        }
    }
}

/// Why a backend waits for the transaction that touched a row: the server's `XLTW_Oper`.
#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RowOperation {
    Update = 1,
    Delete,
    Lock,
    LockUpdated,
    InsertIndex,
    InsertIndexUnique,
    FetchUpdated,
    RecheckExclusion,
}

impl RowOperation {
    pub fn from_raw(operation: u32) -> Option<Self> {
        Some(match operation {
            1 => Self::Update,
            2 => Self::Delete,
            3 => Self::Lock,
            4 => Self::LockUpdated,
            5 => Self::InsertIndex,
            6 => Self::InsertIndexUnique,
            7 => Self::FetchUpdated,
            8 => Self::RecheckExclusion,
            _ => return None,
        })
    }
}

/// The row that a wait on a transaction is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AwaitedRow {
    pub operation: RowOperation,
    /// 0 for a shared catalog.
    pub dbid: Oid,
    /// The table, or the index for [`RowOperation::InsertIndex`].
    pub relid: Oid,
    pub block: u32,
    pub offset: u16,
    /// The multixact in the row's `xmax`, if that is what the backend waits for.
    pub multixact: Option<u32>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn conflicts_are_symmetric() {
        for a in LockMode::ALL {
            for b in LockMode::ALL {
                assert_eq!(a.conflicts_with(b), b.conflicts_with(a), "{a:?} {b:?}");
            }
        }
    }

    #[test]
    fn strong_modes_are_those_that_conflict_with_an_eligible_one() {
        let tag = LockTag::relation(5, 16384);
        for mode in LockMode::ALL {
            let shuts = LockMode::ALL
                .into_iter()
                .any(|weak| tag.is_fastpath_eligible(weak, 5) && mode.conflicts_with(weak));
            assert_eq!(tag.is_strong(mode), shuts, "{mode:?}");
        }
    }

    #[test]
    fn the_hash_spreads_strided_oids() {
        for stride in [1, 3, 4, 8, 4096] {
            let mut buckets = [0; 1024];
            for i in 0..10_240 {
                buckets[LockTag::relation(5, 16384 + i * stride).hash_with(1) as usize % 1024] += 1;
            }
            assert!(buckets.iter().all(|&count| count <= 20), "stride {stride}");
        }
    }

    #[test]
    fn shared_catalogs_are_neither_eligible_nor_strong() {
        let tag = LockTag::relation(0, 1262);
        assert!(!tag.is_fastpath_eligible(LockMode::AccessShare, 0));
        assert!(!tag.is_strong(LockMode::AccessExclusive));
    }
}
