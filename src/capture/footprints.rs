//! Publishes this backend's [`Footprints`](crate::store::footprints::Footprints). Safe in lock callbacks.

use super::attach::{self, Backend};
use super::{locals, statement};
use crate::pg::{activity, process};
use crate::store::footprints::{ApplicationName, Footprint, Step};

const ROOM: usize = 32;

locals! {
    /// Where the application's name was when it was last compared with [`NAME`]; 0 to compare it again.
    static NAME_ADDRESS: usize = 0;
    static NAME: Option<ApplicationName> = None;
    /// The local ID of the latest serializable transaction, and its first steps, not to repeat them.
    static TRANSACTION: u32 = 0;
    static SEEN: [(Step, u32); ROOM] = (Step::Began, 0);
    static SEEN_COUNT: usize = 0;
}

/// A pooler sets the name for each of its clients, and the new one can get an old one's address.
#[inline(always)]
pub fn name_may_change() {
    NAME_ADDRESS.set(0);
}

/// Inlined, it would make every unusual grant dearer.
#[inline(never)]
pub fn got_xid(backend: Backend, xid: u32) {
    add(backend, Step::GotXid, xid);
}

#[inline(always)]
fn add(backend: Backend, step: Step, object: u32) {
    if NAME_ADDRESS.get() != process::application_name_address() {
        publish_name(backend);
    }
    let key = statement::current_key();
    let footprint = Footprint { step, object, userid: key.userid, queryid: key.queryid };
    backend.slot.footprints.add(activity::own_local_xid(), footprint);
}

#[inline(never)]
fn publish_name(backend: Backend) {
    NAME_ADDRESS.set(process::application_name_address());
    if !NAME.get().is_some_and(|name| process::has_application_name(&name)) {
        let name = process::application_name();
        NAME.set(Some(name));
        backend.slot.footprints.set_owner(process::pid(), process::login_role(), name);
    }
}

/// For a serializable transaction.
pub fn add_once(step: Step, relid: u32) {
    if TRANSACTION.replace(activity::own_local_xid()) != activity::own_local_xid() {
        SEEN_COUNT.set(0);
    }
    let is_new = !SEEN.iter().take(SEEN_COUNT.get()).any(|seen| seen.get() == (step, relid));
    if let Some(backend) = attach::backend().filter(|_| is_new) {
        SEEN.get(SEEN_COUNT.get()).inspect(|free| free.set((step, relid)));
        SEEN_COUNT.set(SEEN_COUNT.get() + 1);
        add(backend, step, relid);
    }
}
