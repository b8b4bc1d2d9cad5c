//! Writes down the statements of this backend's transaction, once it has more than one.

use pglockext_lockfree::story::{STEP_TEXT, StoryStep};

use super::records;
use crate::capture::attach::Backend;
use crate::capture::locals;
use crate::pg::activity;
use crate::pg::clock::{self, Timestamp};
use crate::pg::statement::{Source, Stage, TextPart};
use crate::store::settings;

locals! {
    /// Whether the latest statement was written down.
    static IS_WRITTEN: bool = false;
    static LAST_END: Timestamp = 0;
}

/// A top-level statement starts. A first one keeps its text in its record for as long as it holds a
/// lock, which `BEGIN` does not.
#[inline(always)]
pub fn started(backend: Backend, source: &Source<'_>, stage: Stage) {
    let (story, transaction) = (&backend.slot.story, activity::own_local_xid());
    if story.is_of(transaction) {
        return write(backend, source.queryid, source.text, story.next_seq());
    }
    story.begin(transaction, source.queryid);
    if stage == Stage::Utility {
        write(backend, source.queryid, source.text, 1)
    } else {
        IS_WRITTEN.set(false)
    }
}

#[inline(never)]
fn write(backend: Backend, queryid: i64, text: TextPart<'_>, seq: u32) {
    IS_WRITTEN.set(true);
    // One message can bring several statements.
    let (started_at, serial) = (clock::message_start().max(LAST_END.get()), records::serial());
    text.with_comments(if settings::tracks_query_text() { STEP_TEXT } else { 0 }, |text| {
        backend.slot.story.add(&StoryStep { seq, queryid, serial, started_at, ended_at: 0, text });
    });
}

/// It can end again, after its triggers or another fetch.
#[inline(always)]
pub fn ended(backend: Backend) {
    #[inline(never)]
    fn note(backend: Backend) {
        LAST_END.set(clock::now());
        backend.slot.story.end(LAST_END.get());
    }
    if IS_WRITTEN.get() {
        note(backend);
    }
}

/// A savepoint or the transaction aborts, perhaps long after the latest statement.
pub fn failed(backend: Backend) {
    if backend.slot.story.is_running() {
        ended(backend);
    }
}
