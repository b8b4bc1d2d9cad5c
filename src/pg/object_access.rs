//! The server's hook for catalog changes.
//!
//! While one is installed, the server calls it for each function in each query, and bypasses its
//! cache of search paths. So ours is there only for the length of a utility statement.

use std::ffi::{c_int, c_void};

use pglockext_core::Oid;
use pgrx::pg_sys::{self, ObjectAccessType as Access, object_access_hook_type};

use super::catalog::NewRelation;
use super::local::locals;
use super::process::global;
use super::protocol::MayRaise;

const PG_INHERITS: Oid = 2611;

/// A catalog change that alters a name, or what a relation belongs to.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Change {
    Relation(Oid),
    Schema(Oid),
    /// Any name in this database may have changed.
    Unknown,
    Database(Oid),
    /// This relation was attached to a parent, or detached.
    Parent(Oid),
    DroppedRelation(Oid),
    DroppedDatabase(Oid),
}

pub trait ObjectObserver {
    fn created(relid: Oid, relation: &NewRelation);
    /// The relation is still in the catalog.
    fn dropping(frame: MayRaise, relid: Oid);
    fn changed(change: Change);
}

locals! {
    static PREVIOUS: object_access_hook_type = None;
    /// Ours, while it is in the chain.
    static INSTALLED: object_access_hook_type = None;
}

pub fn watch<O: ObjectObserver>() {
    // It stays in the chain if the statement failed, or another library has chained onto it.
    if INSTALLED.get().is_none() {
        INSTALLED.set(Some(accessed::<O>));
        PREVIOUS.set(global!(object_access_hook));
        // SAFETY: a backend has one thread, and the hook is not running.
        unsafe { pg_sys::object_access_hook = INSTALLED.get() };
    }
}

pub fn stop_watching() {
    let both = global!(object_access_hook).zip(INSTALLED.get());
    if both.is_some_and(|(first, ours)| std::ptr::fn_addr_eq(first, ours)) {
        // SAFETY: as in `watch`.
        unsafe { pg_sys::object_access_hook = PREVIOUS.get() };
        INSTALLED.set(None);
    }
}

unsafe extern "C-unwind" fn accessed<O: ObjectObserver>(
    access: Access::Type,
    class: pg_sys::Oid,
    object: pg_sys::Oid,
    column: c_int,
    argument: *mut c_void,
) {
    if let Some(previous) = PREVIOUS.get() {
        // SAFETY: the arguments go on unchanged.
        unsafe { previous(access, class, object, column, argument) };
    }
    // SAFETY: the server calls this frame.
    let (frame, object) = (unsafe { MayRaise::new() }, object.to_u32());
    match (access, class) {
        _ if column != 0 => {}
        (Access::OAT_POST_CREATE, pg_sys::RelationRelationId) => {
            O::created(object, &frame.guarded(|| NewRelation::read(object)))
        }
        (Access::OAT_DROP, pg_sys::RelationRelationId) => O::dropping(frame, object),
        (Access::OAT_DROP, pg_sys::DatabaseRelationId) => {
            O::changed(Change::DroppedDatabase(object))
        }
        (Access::OAT_POST_ALTER, pg_sys::RelationRelationId) => {
            O::changed(Change::Relation(object))
        }
        (Access::OAT_POST_ALTER, pg_sys::NamespaceRelationId) => O::changed(Change::Schema(object)),
        (Access::OAT_POST_ALTER, pg_sys::DatabaseRelationId) => {
            O::changed(Change::Database(object))
        }
        (Access::OAT_POST_ALTER, _) if class.to_u32() == PG_INHERITS => {
            O::changed(Change::Parent(object))
        }
        _ => {}
    }
}
