//! Where each active session's time goes: its wait event, its statement and the relation.

use std::sync::atomic::Ordering::Relaxed;

use pglockext_core::{Oid, RelationKey};
use rustc_hash::FxHashMap;

use super::backlog::Backlog;
use super::pages::{PageSearch, PageWaiter};
use super::spent::{Harvest, Spent};
use crate::pg::active::{self, ActiveSession};
use crate::pg::activity;
use crate::pg::buffers::{Page, RelationFile};
use crate::pg::clock::{self, Timestamp};
use crate::pg::wait_event::WaitEvent;
use crate::pg::wait_queues::Process;
use crate::store::doings::Doings;
use crate::store::row_queues::QueuedForRow;
use crate::store::{files, published, relations, slot};

/// In microseconds. A partition can be detached, and an OID used again.
const ROOT_LIFETIME: u64 = 10_000_000;

#[derive(Default)]
pub struct Timekeeper {
    backlogs: FxHashMap<Process, Backlog>,
    pages: PageSearch,
    roots: FxHashMap<RelationKey, Oid>,
    roots_since: Timestamp,
}

fn doings_of(process: Process) -> Option<&'static Doings> {
    let slot = slot::all().get(process.proc).filter(|it| it.pid.load(Relaxed) == process.pid);
    slot.map(|it| &it.doings)
}

impl Timekeeper {
    pub fn look(&mut self, at: Timestamp, micros: u64, queued: &[QueuedForRow]) -> Harvest {
        let mut harvest = Harvest::default();
        self.backlogs.retain(|&process, backlog| !backlog.take_answer(process, &mut harvest));
        let rows: FxHashMap<_, _> =
            queued.iter().map(|it| (it.waiter, it.row.relation_key())).collect();
        let mut seen: Vec<_> = active::sessions()
            .map(|session| {
                let backlog = self.backlogs.get(&session.process);
                let has_asked = backlog.is_some_and(|it| it.message == session.message);
                let (name, is_sure) = name_of(&session, has_asked);
                let (userid, queryid) = name.unwrap_or((session.userid, 0));
                let in_row_queue = rows.get(&session.process.proc).copied().flatten();
                let relation = in_row_queue.or_else(|| locked_relation(&session));
                let (dbid, event) = (session.dbid, session.event);
                (
                    session,
                    is_sure,
                    Spent { at, micros, userid, dbid, queryid, relation, event, page: None },
                )
            })
            .collect();
        self.add_relations(&mut seen, at);
        let mut earlier = std::mem::take(&mut self.backlogs);
        for (session, is_sure, spent) in seen {
            let mut backlog = earlier.remove(&session.process);
            if let Some(over) = backlog.take_if(|it| it.message != session.message || is_sure) {
                let name =
                    Some((spent.userid, spent.queryid)).filter(|_| over.message == session.message);
                over.close(session.process, name, &mut harvest);
            }
            if is_sure {
                harvest.spent.push(spent);
            } else {
                let mut backlog = backlog.unwrap_or_else(|| Backlog::new(session.message));
                backlog.add(spent, &mut harvest);
                self.backlogs.insert(session.process, backlog);
            }
        }
        earlier.into_iter().for_each(|(process, over)| over.close(process, None, &mut harvest));
        harvest
    }

    /// The part that takes time, after all sessions have been seen.
    fn add_relations(&mut self, seen: &mut [(ActiveSession, bool, Spent)], at: Timestamp) {
        let is_for_page = |it| it == WaitEvent::BUFFER_CONTENT || it == WaitEvent::BUFFER_PIN;
        let waiters = seen.iter().filter(|(session, ..)| is_for_page(session.event));
        let waiter = |it: &Spent| PageWaiter { queryid: it.queryid, page: None };
        let mut pages: FxHashMap<_, _> =
            waiters.map(|(it, _, spent)| (it.process.proc, waiter(spent))).collect();
        if !pages.is_empty() {
            self.pages.find(&mut pages);
        }
        if clock::elapsed(self.roots_since, at) >= ROOT_LIFETIME {
            (self.roots, self.roots_since) = (FxHashMap::default(), at);
        }
        let mut owners = FxHashMap::default();
        for (session, _, spent) in seen {
            if let Some(page @ Page { file, .. }) =
                pages.get(&session.process.proc).and_then(|it| it.page)
            {
                let owner = owners.entry(file).or_insert_with(|| owner(file, session.process));
                (spent.page, spent.relation) = (Some(page), owner.map(|relid| (file.dbid, relid)));
            } else if session.event == WaitEvent::LOCK_MANAGER {
                spent.relation = spent.relation.map(|key| (key.0, self.root(key)));
            }
        }
    }

    fn root(&mut self, key @ (dbid, relid): RelationKey) -> Oid {
        if let Some(&root) = self.roots.get(&key) {
            return root;
        }
        let root = relations::TABLE.describe(relations::key(dbid, relid), |it| Some(it.root));
        root.filter(|&root| root != 0).map_or(relid, |root| *self.roots.entry(key).or_insert(root))
    }
}

/// The role and the query id, and whether they are surely not the previous statement's. If not, it
/// asks the backend at once, since that may be a hundred statements further by the next tick.
/// Asking twice would hide an answer that has just come.
fn name_of(session: &ActiveSession, has_asked: bool) -> (Option<(Oid, i64)>, bool) {
    let Some(doings) = doings_of(session.process) else { return (None, true) };
    let name = published::current_name(session.process.proc);
    let is_sure = session.message == 0 || (name.is_some() && session.has_query_id);
    if !is_sure && !has_asked {
        doings.is_asked.store(true, Relaxed);
    }
    (name, is_sure)
}

fn locked_relation(session: &ActiveSession) -> Option<RelationKey> {
    let Process { proc, pid } = session.process;
    let requested = || doings_of(session.process)?.requested_relation();
    if session.event == WaitEvent::LOCK_MANAGER {
        let is_releasing = activity::local_xid(proc, pid) == 0;
        return if is_releasing { session.next_release() } else { requested() };
    }
    let awaited = || session.awaited_lock()?.relation_key();
    session.event.is_lock().then(|| awaited().or_else(requested))?
}

/// Until a relation is rewritten, its file has its OID. Otherwise only a backend can tell.
fn owner(file: RelationFile, waiter: Process) -> Option<Oid> {
    files::owner(file).or_else(|| {
        let relid =
            Some(file.number).filter(|&it| published::holds_relation(waiter.proc, file.dbid, it));
        files::try_note(file, relid);
        if let Some(doings) = doings_of(waiter).filter(|_| relid.is_none()) {
            doings.has_file_question.store(true, Relaxed);
            doings.is_asked.store(true, Relaxed);
        }
        relid
    })
}
