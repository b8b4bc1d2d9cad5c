//! A row's key in words, for a reader who could have selected it.

use std::ffi::c_char;

use pglockext_core::Oid;
use pglockext_core::row_key::{self, KeyColumn, RowKey};
use pgrx::pg_sys::{self, AclResult::ACLCHECK_OK, SysCacheIdentifier as Cache};

use super::catalog::{self, Catalog, Catalogs};
use super::{awaited_key, process, text};

/// pg_attribute's index by name, pg_type, pg_proc, pg_enum and pg_range; and pg_language, for a
/// range's own functions.
#[rustfmt::skip]
const TYPES: &[Catalog] = &[
    (2658, false), (1247, false), (2703, false), (1255, false), (2690, false), (3501, false), (3502, false),
    (3541, false), (3542, false), (2228, false), (2612, false), (2682, false),
];

/// Their output functions look names up, and would wait for a lock on any catalog.
#[rustfmt::skip]
const NAMING_TYPES: &[pg_sys::Oid] = &[
    pg_sys::ACLITEMOID, pg_sys::REGCLASSOID, pg_sys::REGCOLLATIONOID, pg_sys::REGCONFIGOID,
    pg_sys::REGDICTIONARYOID, pg_sys::REGNAMESPACEOID, pg_sys::REGOPERATOROID, pg_sys::REGOPEROID,
    pg_sys::REGPROCEDUREOID, pg_sys::REGPROCOID, pg_sys::REGROLEOID, pg_sys::REGTYPEOID,
];

/// As the server's errors write it. `relid` is of this database.
pub fn describe(relid: Oid, key: &RowKey) -> Option<String> {
    let open =
        Catalogs::try_open(&[catalog::RELATION_LINEAGE, catalog::MEMBERSHIPS, TYPES].concat())?;
    let (mut columns, order) =
        (Vec::from_iter(key.columns()), awaited_key::columns_of(&open, key.index()));
    columns
        .sort_by_key(|column| order.and_then(|it| it.iter().position(|&it| it == column.number)));
    let names: Vec<_> = columns.iter().map(|column| name(relid, column)).collect::<Option<_>>()?;
    // A partition is usually read through its parent.
    [relid, open.root(relid)].into_iter().find(|&table| may_read(&open, table, &names))?;
    let values: Vec<_> = columns.iter().map(value).collect::<Option<_>>()?;
    let names: Vec<_> = names.iter().map(|name| text::quote_identifier(name)).collect();
    Some(format!("({})=({})", names.join(", "), values.join(", ")))
}

/// `None` if the column has been dropped, or has another type now.
fn name(relid: Oid, column: &KeyColumn) -> Option<String> {
    // SAFETY: pg_attribute is locked, and neither function raises for a missing column.
    unsafe {
        (pg_sys::get_atttype(relid.into(), column.number).to_u32() == column.sql_type)
            .then_some(())?;
        text::from_c_string(pg_sys::get_attname(relid.into(), column.number, true))
    }
}

fn may_read(open: &Catalogs, table: Oid, columns: &[String]) -> bool {
    let Some(facts) = open.relation(table) else { return false };
    let (table, user, mut is_missing) = (table.into(), process::user().into(), false);
    let (select, usage) = (pg_sys::ACL_SELECT.into(), pg_sys::ACL_USAGE.into());
    // SAFETY: the catalogs that these read are locked, and the table and its schema are in their caches.
    unsafe {
        #[cfg(any(feature = "pg14", feature = "pg15"))]
        let of_schema = pg_sys::pg_namespace_aclcheck(facts.namespace.into(), user, usage);
        #[cfg(not(any(feature = "pg14", feature = "pg15")))]
        let of_schema = pg_sys::object_aclcheck(
            pg_sys::NamespaceRelationId,
            facts.namespace.into(),
            user,
            usage,
        );
        let of_table = pg_sys::pg_class_aclcheck_ext(table, user, select, &mut is_missing);
        let may_read_column = |name: &String| {
            let number = pg_sys::get_attnum(table, text::to_c_string(name).as_ptr());
            number != 0
                && pg_sys::pg_attribute_aclcheck_ext(table, number, user, select, &mut is_missing)
                    == ACLCHECK_OK
        };
        of_schema == ACLCHECK_OK
            && (of_table == ACLCHECK_OK || columns.iter().all(may_read_column))
            && pg_sys::check_enable_rls(table, pg_sys::InvalidOid, true)
                != pg_sys::CheckEnableRlsResult::RLS_ENABLED as i32
    }
}

/// Whether a type's values are laid out as they always were, and are written without a wait. A composite
/// type's fields can change while no column has it, and its output function would wait for a lock on it.
fn is_safe_to_write(mut sql_type: Oid) -> bool {
    let read = |row: &pg_sys::FormData_pg_type| (row.typtype as u8, row.typbasetype, row.typelem);
    while !NAMING_TYPES.contains(&sql_type.into()) {
        // SAFETY: the cache holds rows of pg_type. pg_range is locked, and a missing row gives 0.
        let inner = unsafe {
            match catalog::cached(Cache::TYPEOID, sql_type, read) {
                Some((pg_sys::TYPTYPE_BASE | pg_sys::TYPTYPE_ENUM, _, pg_sys::InvalidOid)) => {
                    return true;
                }
                Some((pg_sys::TYPTYPE_BASE, _, element)) => element,
                Some((pg_sys::TYPTYPE_DOMAIN, base, _)) => base,
                Some((pg_sys::TYPTYPE_RANGE, ..)) => pg_sys::get_range_subtype(sql_type.into()),
                Some((pg_sys::TYPTYPE_MULTIRANGE, ..)) => {
                    pg_sys::get_multirange_range(sql_type.into())
                }
                _ => return false,
            }
        };
        sql_type = inner.to_u32();
    }
    false
}

fn value(column: &KeyColumn) -> Option<String> {
    is_safe_to_write(column.sql_type).then_some(())?;
    let read = |row: &pg_sys::FormData_pg_type| (row.typlen, row.typbyval, row.typoutput);
    // SAFETY: the cache holds rows of pg_type.
    let (length, is_by_value, output) =
        unsafe { catalog::cached(Cache::TYPEOID, column.sql_type, read) }?;
    let bytes =
        row_key::value_at(column.bytes, length).filter(|it| it.len() == column.bytes.len())?;
    // The server wants a value aligned, and one that is passed by value extended by its sign.
    let mut aligned = [0_i64; row_key::KEY_BYTES / 8];
    zerocopy::IntoBytes::as_mut_bytes(&mut aligned[..])
        .get_mut(..bytes.len())?
        .copy_from_slice(bytes);
    let spare = 64_usize.saturating_sub(8 * bytes.len());
    let datum = if is_by_value {
        (aligned[0] << spare >> spare).into()
    } else {
        aligned.as_ptr().cast::<c_char>().into()
    };
    // SAFETY: the bytes were copied whole from a column of this type, whose layout is still the same.
    unsafe { text::from_c_string(pg_sys::OidOutputFunctionCall(output, datum)) }
}
