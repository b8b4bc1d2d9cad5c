//! What another transaction has changed in the catalogs.

use std::cell::RefCell;

use pglockext_core::Oid;
use pgrx::pg_sys;

use super::process;

#[derive(Clone, Copy)]
pub enum Invalidated {
    Relation(Oid),
    /// A schema, or more than the server could tell.
    Unknown,
}

thread_local! {
    static RECEIVED: RefCell<Vec<Invalidated>> = const { RefCell::new(Vec::new()) };
}

/// Accepts pending invalidations, as the next lock would, and returns those about names.
pub fn receive() -> Vec<Invalidated> {
    #[pgrx::pg_guard]
    unsafe extern "C-unwind" fn accept(message: *mut pg_sys::SharedInvalidationMessage) {
        // SAFETY: the server passes a message, whose first byte says which member it is.
        unsafe {
            let (id, relation) = (i32::from((*message).id), (*message).rc);
            if id == pg_sys::SHAREDINVALRELCACHE_ID && relation.dbId.to_u32() == process::database()
            {
                RECEIVED.with_borrow_mut(|all| {
                    all.push(Invalidated::Relation(relation.relId.to_u32()))
                });
            } else if id == pg_sys::SysCacheIdentifier::NAMESPACEOID as i32 {
                RECEIVED.with_borrow_mut(|all| all.push(Invalidated::Unknown));
            }
            pg_sys::LocalExecuteInvalidationMessage(message);
        }
    }

    #[pgrx::pg_guard]
    unsafe extern "C-unwind" fn overflowed() {
        RECEIVED.with_borrow_mut(|all| all.push(Invalidated::Unknown));
        // SAFETY: this is what the server itself does when it has missed messages.
        unsafe { pg_sys::InvalidateSystemCaches() };
    }

    // SAFETY: both callbacks do what those of `AcceptInvalidationMessages` do.
    unsafe { pg_sys::ReceiveSharedInvalidMessages(Some(accept), Some(overflowed)) };
    RECEIVED.take()
}
