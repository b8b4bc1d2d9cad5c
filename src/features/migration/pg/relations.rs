//! What the catalogs and this backend's counters say of a relation.

use std::ptr::null_mut;

use pglockext_core::Oid;
use pglockext_core::tag::FIRST_USER_OID;
use pglockext_migration::safer::TableTraits;
use pgrx::pg_sys;

use crate::pg::{catalog, dry_run, process, text};

const SHARE: i32 = pg_sys::AccessShareLock as i32;

/// Its `relkind`; 0 if there is no such relation.
pub fn kind(relid: Oid) -> u8 {
    // SAFETY: a transaction is open, here and in the functions below.
    unsafe { pg_sys::get_rel_relkind(relid.into()) as u8 }
}

/// Reads a catalog, with the current command's own changes. `key` is an index, and the column and
/// value to find by it.
///
/// # Safety
/// `T` is the fixed part of the catalog's rows.
unsafe fn scan<T>(catalog: pg_sys::Oid, key: Option<(Oid, u32, Oid)>, mut visit: impl FnMut(&T)) {
    // SAFETY: the caller's promise. After an error, the rollback ends the scan.
    unsafe {
        let (mut entry, (index, column, value)) =
            (pg_sys::ScanKeyData::default(), key.unwrap_or((0, 1, 0)));
        let equal = pg_sys::BTEqualStrategyNumber as _;
        pg_sys::ScanKeyInit(&mut entry, column as _, equal, pg_sys::F_OIDEQ.into(), value.into());
        let (table, snapshot) =
            (pg_sys::table_open(catalog, SHARE), &raw mut pg_sys::SnapshotSelfData);
        let keyed = key.is_some();
        let scan = pg_sys::systable_beginscan(
            table,
            index.into(),
            keyed,
            snapshot,
            keyed.into(),
            &mut entry,
        );
        while let Some(tuple) = pg_sys::systable_getnext(scan).as_mut() {
            visit(&*pg_sys::GETSTRUCT(tuple).cast());
        }
        pg_sys::systable_endscan(scan);
        pg_sys::table_close(table, SHARE);
    }
}

/// The users' tables and materialized views, of one schema or of all.
pub fn tables(schema: Option<pg_sys::Oid>) -> Vec<Oid> {
    let mut tables = Vec::new();
    let visit = |row: &pg_sys::FormData_pg_class| {
        let is_wanted =
            row.oid.to_u32() >= FIRST_USER_OID && schema.is_none_or(|it| it == row.relnamespace);
        if is_wanted && b"rm".contains(&(row.relkind as u8)) {
            tables.push(row.oid.to_u32());
        }
    };
    // SAFETY: that is the type of its rows.
    unsafe { scan(pg_sys::RelationRelationId, None, visit) };
    tables
}

fn quoted(name: &pg_sys::NameData) -> String {
    text::quote_identifier(&text::decode_local(&catalog::name_bytes(name)))
}

/// The quoted name of a relation that is just being made.
pub fn new_name(relid: Oid) -> Option<String> {
    let (mut name, key) = (None, (pg_sys::ClassOidIndexId, pg_sys::Anum_pg_class_oid, relid));
    let visit = |row: &pg_sys::FormData_pg_class| name = Some(quoted(&row.relname));
    // SAFETY: that is the type of its rows.
    unsafe { scan(pg_sys::RelationRelationId, Some(key), visit) };
    name
}

/// The same for a constraint, unless it is a `NOT NULL`, which has a row from 18 on.
pub fn new_constraint_name(constraint: Oid) -> Option<String> {
    let (mut name, key) =
        (None, (pg_sys::ConstraintOidIndexId, pg_sys::Anum_pg_constraint_oid, constraint));
    let visit = |row: &pg_sys::FormData_pg_constraint| {
        name = (row.contype as u8 != b'n').then(|| quoted(&row.conname));
    };
    // SAFETY: that is the type of its rows.
    unsafe { scan(pg_sys::ConstraintRelationId, Some(key), visit) };
    name
}

/// Whether the current user may reindex the table, or vacuum it.
pub fn may_maintain(relid: Oid, is_vacuum: bool) -> bool {
    // SAFETY: a transaction is open. The checks raise an error if the object has gone.
    unsafe {
        let (table, database, user) =
            (relid.into(), process::database().into(), process::user().into());
        #[cfg(any(feature = "pg14", feature = "pg15"))]
        let (owns_table, owns_database) = (
            pg_sys::pg_class_ownercheck(table, user),
            pg_sys::pg_database_ownercheck(database, user),
        );
        #[cfg(not(any(feature = "pg14", feature = "pg15")))]
        let (owns_table, owns_database) = (
            pg_sys::object_ownercheck(pg_sys::RelationRelationId, table, user),
            pg_sys::object_ownercheck(pg_sys::DatabaseRelationId, database, user),
        );
        #[cfg(any(feature = "pg17", feature = "pg18"))]
        let owns_table = owns_table
            || pg_sys::pg_class_aclcheck(table, user, pg_sys::ACL_MAINTAIN as _)
                == pg_sys::AclResult::ACLCHECK_OK;
        owns_table || (is_vacuum && owns_database)
    }
}

/// `None` unless it is an index, which may be one that is just being made.
pub fn indexed_table(index: Oid) -> Option<Oid> {
    let (mut table, key) =
        (None, (pg_sys::IndexRelidIndexId, pg_sys::Anum_pg_index_indexrelid, index));
    let visit = |row: &pg_sys::FormData_pg_index| table = Some(row.indrelid.to_u32());
    // SAFETY: that is the type of its rows.
    unsafe { scan(pg_sys::IndexRelationId, Some(key), visit) };
    table
}

/// The sequential scans that this backend has begun and not yet reported. A rollback keeps them.
pub fn scans(relid: Oid) -> u64 {
    // SAFETY: the function takes an OID and returns a bigint.
    unsafe { call(pg_sys::F_PG_STAT_GET_XACT_NUMSCANS, relid) }
}

/// # Safety
/// `function` takes an OID and returns a bigint.
unsafe fn call(function: Oid, relid: Oid) -> u64 {
    // SAFETY: the caller's promise.
    unsafe { pg_sys::OidFunctionCall1Coll(function.into(), pg_sys::InvalidOid, relid.into()) }
        .value() as u64
}

/// The table, and its partitions at all levels. Takes no lock on them.
pub fn with_partitions(relid: Oid) -> Vec<Oid> {
    if kind(relid) != pg_sys::RELKIND_PARTITIONED_TABLE {
        return vec![relid];
    }
    // SAFETY: the result is a list of OIDs that has at least the table.
    unsafe {
        let list = &*pg_sys::find_all_inheritors(relid.into(), 0, null_mut());
        (0..list.length as usize).map(|at| (*list.elements.add(at)).oid_value.to_u32()).collect()
    }
}

pub fn has_default_partition(relid: Oid) -> bool {
    unsafe extern "C-unwind" {
        fn get_default_partition_oid(parent: pg_sys::Oid) -> pg_sys::Oid;
    }
    // SAFETY: any OID will do, and the boundary turns an error into a panic.
    unsafe { pg_sys::ffi::pg_guard_ffi_boundary(|| get_default_partition_oid(relid.into())) }
        .to_u32()
        != 0
}

/// With its indexes and without its partitions. `None` rather than wait for a lock.
pub fn size(relid: Oid) -> Option<u64> {
    let size = dry_run::rolled_back(|| {
        dry_run::set_lock_timeout(1);
        // SAFETY: the function takes an OID, and returns a bigint for a relation that exists.
        unsafe {
            (pg_sys::ConditionalLockRelationOid(relid.into(), SHARE) && kind(relid) != 0)
                .then(|| call(pg_sys::F_PG_TOTAL_RELATION_SIZE, relid))
        }
    });
    size.unwrap_or_else(
        |mut error| if error.sqlstate() == "55P03" { None } else { error.rethrow() },
    )
}

pub fn traits(relid: Oid) -> TableTraits {
    let quoted = |name| {
        // SAFETY: the server's lookups return null or a terminated string.
        unsafe { text::from_c_string(name) }.map(|name| text::quote_identifier(&name))
    };
    let named = |&partition: &Oid| {
        (kind(partition) == pg_sys::RELKIND_RELATION).then_some(())?;
        // SAFETY: a transaction is open.
        unsafe {
            let schema = pg_sys::get_namespace_name(pg_sys::get_rel_namespace(partition.into()));
            Some((partition, quoted(schema)?, quoted(pg_sys::get_rel_name(partition.into()))?))
        }
    };
    let mut unique = Vec::new();
    let key = (pg_sys::IndexIndrelidIndexId, pg_sys::Anum_pg_index_indrelid, relid);
    let visit = |row: &pg_sys::FormData_pg_index| {
        // SAFETY: the row has a number for each of its columns; 0 stands for an expression.
        let columns = unsafe {
            std::slice::from_raw_parts(row.indkey.values.as_ptr(), row.indnatts as usize)
        };
        if row.indisunique && row.indisvalid && !columns.contains(&0) {
            unique.push(row.indexrelid);
        }
    };
    // SAFETY: that is the type of its rows.
    unsafe { scan(pg_sys::IndexRelationId, Some(key), visit) };
    let is_partitioned = kind(relid) == pg_sys::RELKIND_PARTITIONED_TABLE;
    TableTraits {
        relid,
        is_partitioned,
        partition_column: is_partitioned.then(|| partition_column(relid)).flatten(),
        has_default_partition: has_default_partition(relid),
        partitions: with_partitions(relid)[1..]
            .iter()
            .map(named)
            .collect::<Option<_>>()
            .unwrap_or_default(),
        has_unique_index: unique.into_iter().any(covers_all_rows),
    }
}

/// The quoted name of the key, if that is one column and the table is no partition itself.
fn partition_column(relid: Oid) -> Option<String> {
    // SAFETY: the tuple is read before it is released, and has a number for each of its columns.
    unsafe {
        let tuple =
            pg_sys::SearchSysCache1(pg_sys::SysCacheIdentifier::PARTRELID as _, relid.into());
        let row =
            &*pg_sys::GETSTRUCT(tuple.as_mut()?).cast::<pg_sys::FormData_pg_partitioned_table>();
        let column = (row.partnatts == 1).then(|| *row.partattrs.values.as_ptr());
        pg_sys::ReleaseSysCache(tuple);
        let column = column.filter(|_| !pg_sys::get_rel_relispartition(relid.into()))?;
        let name = text::from_c_string(pg_sys::get_attname(relid.into(), column, true))?;
        Some(text::quote_identifier(&name))
    }
}

fn covers_all_rows(index: pg_sys::Oid) -> bool {
    // SAFETY: the tuple is read before it is released.
    unsafe {
        let tuple =
            pg_sys::SearchSysCache1(pg_sys::SysCacheIdentifier::INDEXRELID as _, index.into());
        tuple.as_mut().is_some_and(|tuple| {
            let has_none =
                pg_sys::heap_attisnull(tuple, pg_sys::Anum_pg_index_indpred as _, null_mut());
            pg_sys::ReleaseSysCache(tuple);
            has_none
        })
    }
}
