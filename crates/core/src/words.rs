//! What a lock is on, in words.

use crate::tag::{AwaitedRow, LockTag, LockType, RowOperation};
use crate::{Oid, RelationKey};

const DATABASE_CLASS: Oid = 1262;
pub const SUBSCRIPTION_CLASS: Oid = 6100;

/// What a wait on a transaction is about. The lock's tag does not say.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub enum About {
    Row {
        dbid: Oid,
        relid: Oid,
        block: u32,
        offset: u16,
    },
    /// A key that the other transaction is inserting or deleting, in this index or table.
    UniqueKey {
        dbid: Oid,
        relid: Oid,
    },
    /// A relation as a whole, such as the table of a concurrent index build.
    Relation {
        dbid: Oid,
        relid: Oid,
    },
}

impl About {
    pub fn relation_key(self) -> RelationKey {
        match self {
            Self::Row { dbid, relid, .. }
            | Self::UniqueKey { dbid, relid }
            | Self::Relation { dbid, relid } => (dbid, relid),
        }
    }
}

impl From<AwaitedRow> for About {
    fn from(AwaitedRow { operation, dbid, relid, block, offset, .. }: AwaitedRow) -> Self {
        match operation {
            // The ctid can be that of the waiter's own new row, which would mislead.
            RowOperation::InsertIndex => Self::UniqueKey { dbid, relid },
            _ => Self::Row { dbid, relid, block, offset },
        }
    }
}

/// A source of names, each quoted where needed. Where it has none, the OID is shown.
pub trait Naming {
    fn relation(&self, dbid: Oid, relid: Oid) -> Option<String>;
    fn database(&self, dbid: Oid) -> Option<String>;
    /// The name of row `objid` of the catalog `classid`.
    fn object(&self, dbid: Oid, classid: Oid, objid: Oid) -> Option<String>;
}

/// As `pg_locks.database`: 0 for what all databases share, and `None` for a transaction.
pub fn database_of(tag: &LockTag) -> Option<Oid> {
    use LockType::{SpecToken, Transaction, VirtualXid};
    let is_transaction = matches!(tag.lock_type(), Some(Transaction | VirtualXid | SpecToken));
    (!is_transaction && *tag != LockTag::SAFE_SNAPSHOT).then_some(tag.field1)
}

/// The value of the column `object`.
pub fn object(tag: &LockTag, about: Option<About>, names: &impl Naming) -> String {
    let relation = |dbid, relid| {
        names.relation(dbid, relid).unwrap_or_else(|| format!("relation with OID {relid}"))
    };
    let row = |dbid, relid, block, offset| match offset {
        0 => format!("a row of {}", relation(dbid, relid)),
        _ => format!("row ({block},{offset}) of {}", relation(dbid, relid)),
    };
    match about {
        Some(About::Row { dbid, relid, block, offset }) => return row(dbid, relid, block, offset),
        Some(About::UniqueKey { dbid, relid }) => {
            return format!("unique key of {}", relation(dbid, relid));
        }
        Some(About::Relation { .. }) | None => {}
    }
    let &LockTag { field1: a, field2: b, field3: c, field4: d, .. } = tag;
    match tag.lock_type() {
        Some(LockType::Relation) => named("relation", names.relation(a, b), b),
        Some(LockType::Extend) => format!("extension of {}", relation(a, b)),
        Some(LockType::FrozenId) => {
            format!("frozen XID of {}", named("database", names.database(a), a))
        }
        Some(LockType::Page) => format!("page {c} of {}", relation(a, b)),
        Some(LockType::Tuple) => row(a, b, c, d),
        Some(LockType::Transaction) => format!("transaction {a}"),
        Some(LockType::VirtualXid) => format!("virtual transaction {}/{b}", a as i32),
        Some(LockType::SpecToken) => format!("speculative insertion {b} of transaction {a}"),
        Some(LockType::Object) => catalog_object(tag, names),
        Some(LockType::UserLock) => format!("user lock ({b}, {c}, {d})"),
        Some(LockType::Advisory) => advisory_key(tag),
        Some(LockType::ApplyTransaction) => {
            let part = if d == 0 { "stream of remote transaction" } else { "remote transaction" };
            let name = names.object(0, SUBSCRIPTION_CLASS, b);
            format!("{part} {c} of {}", named("subscription", name, b))
        }
        None if *tag == LockTag::SAFE_SNAPSHOT => "a safe snapshot".into(),
        None => format!("lock ({a}, {b}, {c}, {d}) of type {}", tag.kind),
    }
}

fn named(kind: &str, name: Option<String>, oid: Oid) -> String {
    name.map_or_else(|| format!("{kind} with OID {oid}"), |name| format!("{kind} {name}"))
}

/// The key as it was passed to `pg_advisory_lock`, whose arguments are signed.
fn advisory_key(&LockTag { field2: high, field3: low, field4: form, .. }: &LockTag) -> String {
    match form {
        1 => format!("advisory key {}", (u64::from(high) << 32 | u64::from(low)) as i64),
        2 => format!("advisory key ({}, {})", high as i32, low as i32),
        _ => format!("advisory key ({high}, {low}) of an extension's space {form}"),
    }
}

fn catalog_object(tag: &LockTag, names: &impl Naming) -> String {
    let &LockTag { field1: dbid, field2: classid, field3: objid, field4: part, .. } = tag;
    let whole = match (classid, class_noun(classid)) {
        // The server serialises NOTIFY by locking a database that cannot exist.
        (DATABASE_CLASS, _) if objid == 0 => return "NOTIFY queue".into(),
        (DATABASE_CLASS, _) => named("database", names.database(objid), objid),
        (_, Some(noun)) => named(noun, names.object(dbid, classid, objid), objid),
        (_, None) => {
            let catalog = names.relation(dbid, classid);
            format!("object {objid} of {}", named("catalog", catalog, classid))
        }
    };
    if part == 0 { whole } else { format!("part {part} of {whole}") }
}

/// What the rows of a catalog are. Catalogs keep their OIDs in every version.
fn class_noun(classid: Oid) -> Option<&'static str> {
    Some(match classid {
        826 => "default privileges",
        1213 => "tablespace",
        1247 => "type",
        1255 => "function",
        1259 => "relation",
        1260 => "role",
        1261 => "role membership",
        1417 => "server",
        1418 => "user mapping",
        2328 => "foreign-data wrapper",
        2601 => "access method",
        2602 => "operator of a family",
        2603 => "function of a family",
        2604 => "column default",
        2605 => "cast",
        2606 => "constraint",
        2607 => "conversion",
        2612 => "language",
        2613 => "large object",
        2615 => "schema",
        2616 => "operator class",
        2617 => "operator",
        2618 => "rule",
        2620 => "trigger",
        2753 => "operator family",
        3079 => "extension",
        3256 => "policy",
        3381 => "statistics object",
        3456 => "collation",
        3466 => "event trigger",
        3576 => "transform",
        3600 => "text search dictionary",
        3601 => "text search parser",
        3602 => "text search configuration",
        3764 => "text search template",
        6000 => "replication origin",
        SUBSCRIPTION_CLASS => "subscription",
        6104 => "publication",
        6106 => "publication of a table",
        6237 => "publication of a schema",
        6243 => "privileges of a setting",
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Knows database 5 and, in it, the objects with OID 100.
    struct Shop;

    impl Naming for Shop {
        fn relation(&self, dbid: Oid, relid: Oid) -> Option<String> {
            ((dbid, relid) == (5, 100)).then(|| "public.acct".into())
        }

        fn database(&self, dbid: Oid) -> Option<String> {
            (dbid == 5).then(|| "shop".into())
        }

        fn object(&self, _: u32, _: u32, objid: Oid) -> Option<String> {
            (objid == 100).then(|| "sales".into())
        }
    }

    fn words(kind: LockType, [field1, field2, field3, field4]: [u32; 4]) -> String {
        let (field4, kind) = (field4 as u16, kind as u8);
        object(&LockTag { field1, field2, field3, field4, kind, method: 1 }, None, &Shop)
    }

    #[test]
    fn every_lock_type_has_words() {
        let expected = [
            ([5, 100, 0, 0], "relation public.acct"),
            ([5, 100, 0, 0], "extension of public.acct"),
            ([5, 0, 0, 0], "frozen XID of database shop"),
            ([5, 100, 7, 0], "page 7 of public.acct"),
            ([5, 100, 0, 1], "row (0,1) of public.acct"),
            ([731, 0, 0, 0], "transaction 731"),
            ([u32::MAX, 9, 0, 0], "virtual transaction -1/9"),
            ([731, 2, 0, 0], "speculative insertion 2 of transaction 731"),
            ([5, 2615, 100, 0], "schema sales"),
            ([5, 1, 2, 3], "user lock (1, 2, 3)"),
            ([5, u32::MAX, u32::MAX - 1, 1], "advisory key -2"),
            ([5, 100, 731, 1], "remote transaction 731 of subscription sales"),
        ];
        assert_eq!(expected.len(), LockType::ALL.len());
        for (kind, (fields, text)) in LockType::ALL.into_iter().zip(expected) {
            assert_eq!(words(kind, fields), text);
        }
    }

    #[test]
    fn special_tags_are_recognised() {
        assert_eq!(words(LockType::Object, [0, 1262, 0, 0]), "NOTIFY queue");
        assert_eq!(words(LockType::Object, [0, 1262, 5, 0]), "database shop");
        assert_eq!(words(LockType::Advisory, [5, 5, u32::MAX, 2]), "advisory key (5, -1)");
        assert_eq!(words(LockType::Advisory, [5, 1, 0, 1]), "advisory key 4294967296");
    }

    #[test]
    fn an_oid_stands_for_a_missing_name() {
        assert_eq!(words(LockType::Relation, [6, 100, 0, 0]), "relation with OID 100");
        assert_eq!(words(LockType::Tuple, [6, 100, 3, 4]), "row (3,4) of relation with OID 100");
        assert_eq!(words(LockType::Object, [5, 1247, 7, 0]), "type with OID 7");
        assert_eq!(words(LockType::Object, [5, 9, 7, 0]), "object 7 of catalog with OID 9");
    }

    #[test]
    fn a_wait_on_a_transaction_is_told_by_what_it_is_about() {
        let about = |operation| {
            let row =
                AwaitedRow { operation, dbid: 5, relid: 100, block: 0, offset: 1, multixact: None };
            object(&LockTag::transaction(731), Some(row.into()), &Shop)
        };
        assert_eq!(about(RowOperation::Update), "row (0,1) of public.acct");
        assert_eq!(about(RowOperation::InsertIndex), "unique key of public.acct");
    }
}
