//! Names of objects other than relations, read without waiting.

use pgrx::pg_sys::{self, AttrNumber, Datum, Oid};

use super::catalog::{self, Catalogs};

/// In this database's encoding.
pub struct ObjectName {
    pub schema: Option<Vec<u8>>,
    pub name: Vec<u8>,
}

/// The name in row `objid` of the catalog `classid`; `None` if it has none or cannot be read now.
pub fn name(classid: u32, objid: u32) -> Option<ObjectName> {
    let class = Oid::from(classid);
    // SAFETY: these read a static table, which the first call shows to have an entry for `class`.
    let (index, is_shared, name_column, schema_column) = unsafe {
        // A catalog without a cache is not described at log-in, and opening it reads several more.
        if !pg_sys::is_objectclass_supported(class) || pg_sys::get_object_catcache_oid(class) < 0 {
            return None;
        }
        (
            pg_sys::get_object_oid_index(class),
            pg_sys::IsSharedRelation(class),
            pg_sys::get_object_attnum_name(class),
            pg_sys::get_object_attnum_namespace(class),
        )
    };
    let own = [(classid, is_shared), (index.to_u32(), is_shared)];
    let catalogs = Catalogs::try_open(&[&own, catalog::RELATION_NAMES].concat())?;
    let (name, namespace) = scan(class, index, objid, name_column, schema_column)?;
    let schema = match namespace {
        Some(namespace) => Some(catalogs.schema(namespace)?),
        None => None,
    };
    Some(ObjectName { schema, name })
}

/// Scans by index, because the catalog's cache would also open its TOAST table.
fn scan(
    class: Oid,
    index: Oid,
    objid: u32,
    name_column: AttrNumber,
    schema_column: AttrNumber,
) -> Option<(Vec<u8>, Option<u32>)> {
    let (share, equal) = (pg_sys::AccessShareLock as _, pg_sys::BTEqualStrategyNumber as _);
    let mut key = pg_sys::ScanKeyData::default();
    // SAFETY: the catalog and its index are locked. The tuple is valid until the scan ends, both
    // arrays have an item for each of its columns, and the name column is of type `name`.
    unsafe {
        let oid_column = pg_sys::get_object_attnum_oid(class);
        pg_sys::ScanKeyInit(&mut key, oid_column, equal, pg_sys::F_OIDEQ.into(), objid.into());
        let table = pg_sys::table_open(class, share);
        let scan =
            pg_sys::systable_beginscan(table, index, true, std::ptr::null_mut(), 1, &mut key);
        let tuple = pg_sys::systable_getnext(scan);
        let count = (*(*table).rd_att).natts as usize;
        let (mut values, mut nulls) = (vec![Datum::from(0); count], vec![true; count]);
        if !tuple.is_null() {
            pg_sys::heap_deform_tuple(
                tuple,
                (*table).rd_att,
                values.as_mut_ptr(),
                nulls.as_mut_ptr(),
            );
        }
        let column = |number: AttrNumber| {
            let position = usize::try_from(number).ok()?.checked_sub(1)?;
            values.get(position).filter(|_| nulls.get(position) == Some(&false))
        };
        let name = column(name_column).map(|name| catalog::name_bytes(&*name.cast_mut_ptr()));
        let namespace = column(schema_column).map(|oid| oid.value() as u32);
        pg_sys::systable_endscan(scan);
        pg_sys::table_close(table, share);
        name.map(|name| (name, namespace))
    }
}
