//! Says who stood in the way of a lock request that gave up.

use pglockext_core::tag::{LockMode, LockTag};

use crate::lookup::describe::Described;
use crate::lookup::gids::Gids;
use crate::lookup::names::Names;
use crate::pg::activity::Activity;
use crate::pg::lock_status::{self, Owner};
use crate::pg::{process, text};

const MOST_NAMED: usize = 5;

/// Lines for an error's detail. They reach the server's log, so they quote no query.
pub fn detail(tag: &LockTag, mode: LockMode) -> String {
    let mut others = Vec::new();
    for entry in lock_status::entries() {
        if entry.tag == *tag && entry.owner.pid != Some(process::pid()) {
            let conflicting = entry.modes().filter(|&(other, _)| other.conflicts_with(mode));
            let worst = conflicting.max_by_key(|&(other, granted)| (granted, other));
            others.extend(worst.map(|(other, granted)| (!granted, entry.owner, other)));
        }
    }
    others.sort_unstable();
    let wanted = Described::new(tag, mode, None, &Names::for_current_user());
    let mut lines = vec![format!("The statement needs {} on {}.", wanted.mode, wanted.object)];
    let gids = Gids::read();
    for (waits, owner, other) in others.iter().take(MOST_NAMED) {
        let verb = if *waits { "is waiting for" } else { "holds" };
        lines.push(format!("{} {verb} {} on it.", who(owner, &gids), other.name()));
    }
    match others.len() {
        0 => lines.push("Whoever was in the way has gone since.".into()),
        1..=MOST_NAMED => {}
        count => lines.push(format!("{} more are in the way.", count - MOST_NAMED)),
    }
    lines.join("\n")
}

fn who(owner: &Owner, gids: &Gids) -> String {
    let Some(pid) = owner.pid else {
        let gid = gids.of_owner(owner).map(|gid| text::quote_literal(&gid));
        return gid
            .map_or("A prepared transaction".into(), |gid| format!("Prepared transaction {gid}"));
    };
    match owner.proc.and_then(|proc| Activity::read(proc, pid)?.state) {
        Some(state) => format!("Process {pid} ({})", state.name()),
        None => format!("Process {pid}"),
    }
}
