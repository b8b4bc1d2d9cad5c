//! The story of a holder for which nobody waits, because everybody gives up.

use super::screen::Screen;
use super::unblock;
use crate::graph::refusals::RefusedKey;
use crate::graph::{BlockerKind, words};

pub fn tell(screen: &mut Screen, key: &RefusedKey, all: &[RefusedKey]) {
    let Some(holder) = &key.holder else { return };
    let who = words::capitalized(&words::who(&holder.actor, screen.names));
    let object = key.describe(screen.names).object;
    let requests = words::count(key.counts.count as usize, "request");
    screen.say(&format!("{who} holds {object}. Nobody waits, but {requests} for that gave up."), 3);
    let state = match holder.kind {
        BlockerKind::Active | BlockerKind::Committing => "in one statement",
        _ => "idle",
    };
    let still_for = words::duration(holder.still_for.unwrap_or(0));
    screen.say(&format!("It has been {state} for {still_for}."), 1);
    screen.holder(&holder.actor, holder.lock_query.as_ref());
    if all.len() > 1 {
        screen.say(
            &format!("{}: see pglockext.refusals.", words::count(all.len() - 1, "other stuck key")),
            1,
        );
    }
    screen.gap();
    if !key.remedy().is_some_and(|remedy| unblock::offer(screen, &remedy)) {
        screen.say("No signal frees it: end its transaction, or release the lock.", 1);
    }
}
