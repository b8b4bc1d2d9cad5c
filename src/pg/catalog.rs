//! Catalog reads that never wait and never fail for want of room in the lock table.
//!
//! A cache miss opens a catalog and its index. [`Catalogs`] try-locks those first, so that the
//! miss finds its locks already held.

use pglockext_core::Oid;
use pglockext_core::tag::{LockMode, LockTag};
use pgrx::pg_sys::{self, SysCacheIdentifier as Cache};

use super::buffers::RelationFile;
use super::local::locals;
use super::process;

/// A catalog or catalog index, and whether all databases share it.
pub type Catalog = (u32, bool);

/// pg_class and pg_attribute with their indexes, which rebuild the description of any catalog.
const BOOTSTRAP: &[Catalog] = &[(1259, false), (2662, false), (1249, false), (2659, false)];
/// pg_namespace.
pub const RELATION_NAMES: &[Catalog] = &[(2615, false), (2685, false)];
/// pg_namespace, pg_index and pg_inherits; and pg_am, pg_opclass and pg_amproc, which describe an
/// index that the backend has not opened before.
#[rustfmt::skip]
pub const RELATION_LINEAGE: &[Catalog] = &[
    (2615, false), (2685, false), (2610, false), (2679, false), (2611, false), (2680, false),
    (2601, false), (2652, false), (2616, false), (2687, false), (2603, false), (2655, false),
];
/// pg_index and pg_partitioned_table, and every index that the planner opens to query them,
/// pg_class and pg_attribute.
#[rustfmt::skip]
pub const TABLE_DESIGN: &[Catalog] = &[
    (2610, false), (2678, false), (2679, false), (3350, false), (3351, false),
    (2663, false), (3455, false), (2658, false),
    (2601, false), (2652, false), (2616, false), (2687, false), (2603, false), (2655, false),
];
/// The index of pg_class by file, and what describes it.
#[rustfmt::skip]
pub const FILES: &[Catalog] = &[
    (BY_FILE, false), (2610, false), (2679, false),
    (2601, false), (2652, false), (2616, false), (2687, false), (2603, false), (2655, false),
];
const BY_FILE: Oid = 3455;
/// pg_database.
pub const DATABASES: &[Catalog] = &[(1262, true), (2672, true)];
/// pg_authid.
pub const ROLES: &[Catalog] = &[(1260, true), (2677, true)];
/// pg_authid, pg_auth_members, and pg_database for its owner.
pub const MEMBERSHIPS: &[Catalog] =
    &[(1260, true), (2677, true), (1261, true), (2695, true), (1262, true), (2672, true)];

/// Partition trees are far shallower; the bound only guards against a damaged catalog.
const MAX_LINEAGE: usize = 64;

locals! {
    static OPEN_PROBES: u32 = 0;
    static AROUND_PROBES: fn(bool) = |_| {};
}

/// Has `callback` told whether the locks that are taken or released next are ours. The hook leaves
/// those out of its counts.
pub fn around_probes(callback: fn(bool)) {
    AROUND_PROBES.set(callback);
}

/// Locks on some catalogs, released on drop. Keep it for a few lookups, not for a whole view.
pub struct Catalogs {
    held: Vec<(LockTag, LockMode)>,
}

/// What pg_class and pg_namespace say of a relation. Names are in this database's encoding.
pub struct RelationFacts {
    pub namespace: Oid,
    pub schema: Vec<u8>,
    pub name: Vec<u8>,
    pub kind: u8,
    pub is_temporary: bool,
}

impl Catalogs {
    /// `None` if one of them is locked, the lock table is full, or no catalog can be read now.
    pub fn try_open(catalogs: &[Catalog]) -> Option<Self> {
        let database = process::database();
        let tag = |&(relid, is_shared): &Catalog| {
            LockTag::relation(if is_shared { 0 } else { database }, relid)
        };
        let tags = BOOTSTRAP.iter().chain(catalogs).map(tag);
        (database != 0).then(|| Self::try_lock(tags, LockMode::AccessShare))?
    }

    /// Holds any lock in the same way, uncounted.
    pub fn try_hold(tag: LockTag, mode: LockMode) -> Option<Self> {
        Self::try_lock([tag], mode)
    }

    fn try_lock(tags: impl IntoIterator<Item = LockTag>, mode: LockMode) -> Option<Self> {
        if !process::in_live_transaction() {
            return None;
        }
        AROUND_PROBES.get()(true);
        OPEN_PROBES.set(OPEN_PROBES.get() + 1);
        let mut open = Self { held: Vec::new() };
        for tag in tags {
            try_acquire(&tag, mode).then(|| open.held.push((tag, mode)))?;
        }
        Some(open)
    }

    /// Needs [`RELATION_NAMES`].
    pub fn relation(&self, relid: Oid) -> Option<RelationFacts> {
        let mut facts = self.class(relid, |class| RelationFacts {
            namespace: class.relnamespace.to_u32(),
            schema: Vec::new(),
            name: name_bytes(&class.relname),
            kind: class.relkind as u8,
            is_temporary: class.relpersistence as u8 == pg_sys::RELPERSISTENCE_TEMP,
        })?;
        facts.schema = self.schema(facts.namespace)?;
        Some(facts)
    }

    /// Needs [`RELATION_NAMES`].
    pub fn schema(&self, namespace: Oid) -> Option<Vec<u8>> {
        let read = |row: &pg_sys::FormData_pg_namespace| name_bytes(&row.nspname);
        // SAFETY: the cache holds rows of pg_namespace.
        unsafe { cached(Cache::NAMESPACEOID, namespace, read) }
    }

    /// The table of an index or TOAST table, then the top parent of a partition.
    /// Needs [`RELATION_LINEAGE`].
    pub fn root(&self, relid: Oid) -> Oid {
        std::iter::successors(Some(relid), |&child| self.parent(child))
            .take(MAX_LINEAGE)
            .last()
            .unwrap_or(relid)
    }

    /// The relation of this database that has a file. Needs [`FILES`]. The server's own function
    /// raises an error, in older minor releases, if a temporary relation has the same number.
    pub fn owner_of(&self, file: RelationFile) -> Option<Oid> {
        let is_default = file.tablespace == process::global!(MyDatabaseTableSpace).to_u32();
        let tablespace = if is_default { 0 } else { file.tablespace };
        let columns = [
            (pg_sys::Anum_pg_class_reltablespace, tablespace),
            (pg_sys::Anum_pg_class_relfilenode, file.number),
        ];
        // SAFETY: pg_class and the index are locked, and each row is read before the next is fetched.
        unsafe {
            let mut keys = columns.map(|(column, value)| {
                let mut key = pg_sys::ScanKeyData::default();
                let (equal, function) =
                    (pg_sys::BTEqualStrategyNumber as _, pg_sys::F_OIDEQ.into());
                pg_sys::ScanKeyInit(&mut key, column as _, equal, function, value.into());
                key
            });
            let class = pg_sys::table_open(pg_sys::RelationRelationId, pg_sys::NoLock as _);
            let snapshot = std::ptr::null_mut();
            let scan = pg_sys::systable_beginscan(
                class,
                BY_FILE.into(),
                true,
                snapshot,
                2,
                keys.as_mut_ptr(),
            );
            let mut rows = std::iter::from_fn(|| {
                let tuple = pg_sys::systable_getnext(scan);
                (!tuple.is_null())
                    .then(|| &*pg_sys::GETSTRUCT(tuple).cast::<pg_sys::FormData_pg_class>())
            });
            let shared = rows.find(|row| row.relpersistence as u8 != pg_sys::RELPERSISTENCE_TEMP);
            let relid = shared.map(|row| row.oid.to_u32());
            pg_sys::systable_endscan(scan);
            pg_sys::table_close(class, pg_sys::NoLock as _);
            relid
        }
    }

    /// Needs [`DATABASES`].
    pub fn database(&self, dbid: Oid) -> Option<Vec<u8>> {
        let read = |row: &pg_sys::FormData_pg_database| name_bytes(&row.datname);
        // SAFETY: the cache holds rows of pg_database.
        unsafe { cached(Cache::DATABASEOID, dbid, read) }
    }

    /// Needs [`ROLES`].
    pub fn role(&self, role: Oid) -> Option<Vec<u8>> {
        let read = |row: &pg_sys::FormData_pg_authid| name_bytes(&row.rolname);
        // SAFETY: the cache holds rows of pg_authid.
        unsafe { cached(Cache::AUTHOID, role, read) }
    }

    fn class<T>(
        &self,
        relid: Oid,
        read: impl FnOnce(&pg_sys::FormData_pg_class) -> T,
    ) -> Option<T> {
        // SAFETY: the cache holds rows of pg_class.
        unsafe { cached(Cache::RELOID, relid, read) }
    }

    fn parent(&self, relid: Oid) -> Option<Oid> {
        let (kind, is_partition, name) = self.class(relid, |class| {
            (class.relkind as u8, class.relispartition, name_bytes(&class.relname))
        })?;
        match kind {
            pg_sys::RELKIND_INDEX | pg_sys::RELKIND_PARTITIONED_INDEX => {
                let read = |row: &pg_sys::FormData_pg_index| row.indrelid.to_u32();
                // SAFETY: the cache holds rows of pg_index.
                unsafe { cached(Cache::INDEXRELID, relid, read) }
            }
            pg_sys::RELKIND_TOASTVALUE => {
                let owner = toast_owner(&name)?;
                self.class(owner, |class| class.reltoastrelid.to_u32() == relid)?.then_some(owner)
            }
            _ if is_partition => partition_parent(relid),
            _ => None,
        }
    }
}

impl Drop for Catalogs {
    fn drop(&mut self) {
        // After an error, the abort releases them.
        if !std::thread::panicking() {
            for (tag, mode) in self.held.iter().rev() {
                // SAFETY: `LockTag` has the layout of `LOCKTAG`, and this owner took the lock.
                unsafe { pg_sys::LockRelease(std::ptr::from_ref(tag).cast(), *mode as i32, false) };
            }
        }
        OPEN_PROBES.set(OPEN_PROBES.get() - 1);
        AROUND_PROBES.get()(OPEN_PROBES.get() != 0);
    }
}

const _: () = assert!(size_of::<LockTag>() == size_of::<pg_sys::LOCKTAG>());

fn try_acquire(tag: &LockTag, mode: LockMode) -> bool {
    let (tag, local) = (std::ptr::from_ref(tag).cast(), std::ptr::null_mut());
    // SAFETY: `LockTag` has the layout of `LOCKTAG`. The flags ask for no wait and no error.
    let result = unsafe {
        #[cfg(feature = "pg18")]
        let result =
            pg_sys::LockAcquireExtended(tag, mode as i32, false, true, false, local, false);
        #[cfg(not(feature = "pg18"))]
        let result = pg_sys::LockAcquireExtended(tag, mode as i32, false, true, false, local);
        result
    };
    result != pg_sys::LockAcquireResult::LOCKACQUIRE_NOT_AVAIL
}

/// Reads the fixed part of the row with this OID.
///
/// # Safety
/// `Row` is the C struct of the cache's catalog.
pub(super) unsafe fn cached<Row, T>(
    cache: Cache::Type,
    oid: Oid,
    read: impl FnOnce(&Row) -> T,
) -> Option<T> {
    // SAFETY: the tuple is pinned until it is released, and starts with a `Row`. A backend's cache
    // entries may be invalidated wherever it could take a lock.
    unsafe {
        let tuple = pg_sys::SearchSysCache1(cache as _, oid.into());
        if tuple.is_null() {
            // The cache would remember the miss for good, and a monitor meets ever new dropped objects.
            let none = pg_sys::Datum::null();
            let hash = pg_sys::GetSysCacheHashValue(cache as _, oid.into(), none, none, none);
            pg_sys::SysCacheInvalidate(cache as _, hash);
            return None;
        }
        let value = read(&*pg_sys::GETSTRUCT(tuple).cast::<Row>());
        pg_sys::ReleaseSysCache(tuple);
        Some(value)
    }
}

/// The server names a TOAST table and its index after their owner, which spares a scan of pg_depend.
fn toast_owner(name: &[u8]) -> Option<Oid> {
    let name = name.strip_prefix(b"pg_toast_")?;
    str::from_utf8(name.strip_suffix(b"_index").unwrap_or(name)).ok()?.parse().ok()
}

/// A relation that is being created, and so is in the relation cache but not yet visible in pg_class.
#[derive(Default)]
pub struct NewRelation {
    pub is_temporary: bool,
    /// The table whose rows it is about to take.
    pub rewrites: Option<Oid>,
    /// For a TOAST table or its index.
    pub toast_owner: Option<Oid>,
}

impl NewRelation {
    /// For the creator, which holds its lock.
    pub fn read(relid: Oid) -> Self {
        // SAFETY: an entry of the relation cache has its row of pg_class, and is closed again.
        unsafe {
            let Some(relation) = pg_sys::RelationIdGetRelation(relid.into()).as_mut() else {
                return Self::default();
            };
            let class = &*relation.rd_rel;
            let is_toast = class.relnamespace.to_u32() == pg_sys::PG_TOAST_NAMESPACE;
            let new = Self {
                is_temporary: relation.rd_islocaltemp,
                rewrites: Some(class.relrewrite.to_u32()).filter(|&table| table != 0),
                toast_owner: is_toast.then(|| toast_owner(&name_bytes(&class.relname))).flatten(),
            };
            pg_sys::RelationClose(relation);
            new
        }
    }
}

fn partition_parent(relid: Oid) -> Option<Oid> {
    // SAFETY: pg_inherits and its index are locked. Unlike get_partition_parent(), this returns
    // an empty list if the partition was detached meanwhile.
    unsafe {
        let ancestors = pg_sys::get_partition_ancestors(relid.into());
        let parent = ancestors.as_ref().map(|list| (*list.elements).oid_value.to_u32());
        pg_sys::list_free(ancestors);
        parent
    }
}

pub fn name_bytes(name: &pg_sys::NameData) -> Vec<u8> {
    name.data.iter().map(|&byte| byte as u8).take_while(|&byte| byte != 0).collect()
}
