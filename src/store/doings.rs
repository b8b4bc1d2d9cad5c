//! What the sampler needs to know of a backend to place its time. Nothing is locked.

use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU32, AtomicU64, Ordering::Relaxed};

use pglockext_core::saved::StatementKey;
use pglockext_core::{Oid, RelationKey};
use pglockext_lockfree::change_count::ChangeCount;
use zerocopy::FromZeros;

use crate::pg::clock::Timestamp;

#[derive(FromZeros)]
pub struct Doings {
    /// The database and relation that the latest lock request is about, as the first word of a tag.
    pub requested: AtomicU64,
    /// The sampler sets it, to learn the id of the next statement that is named.
    pub is_asked: AtomicBool,
    /// With that: `files` has a question about its database.
    pub has_file_question: AtomicBool,
    /// Guards the answer, which the backend writes.
    changes: ChangeCount,
    message: AtomicI64,
    queryid: AtomicI64,
    userid: AtomicU32,
}

impl Doings {
    pub fn requested_relation(&self) -> Option<RelationKey> {
        let key: [Oid; 2] = zerocopy::transmute!(self.requested.load(Relaxed));
        (key[1] != 0).then_some(key.into())
    }

    pub fn answer(&self, message: Timestamp, key: StatementKey) {
        self.is_asked.store(false, Relaxed);
        self.changes.write(|| {
            self.message.store(message, Relaxed);
            self.queryid.store(key.queryid, Relaxed);
            self.userid.store(key.userid, Relaxed);
        });
    }

    /// The role and the query id, if the last question was answered during `message`.
    pub fn answer_in(&self, message: Timestamp) -> Option<(Oid, i64)> {
        let answer = || (self.userid.load(Relaxed), self.queryid.load(Relaxed));
        let is_current = || !self.is_asked.load(Relaxed) && self.message.load(Relaxed) == message;
        self.changes.read(|| is_current().then(answer))?
    }
}
