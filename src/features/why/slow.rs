//! Where the time goes when nobody is in the way. It reads no file, since the disk may be the trouble.

use pglockext_core::saved::StatementKey;

use super::screen::Screen;
use crate::pg::clock;
use crate::sql::error::Result;
use crate::store::sampled::{WAITS, WaitKey};
use crate::store::{cells, statements};

const SHOWN: usize = 6;
/// Fewer active sessions than this, on average, make no picture.
const QUIET: f64 = 0.01;
const SMALLEST_SHARE: f64 = 0.02;

/// `passing` describes a wait that will be over in a moment.
pub fn tell(screen: &mut Screen, passing: Option<String>) -> Result<()> {
    let now = clock::now();
    let mut waits: Vec<_> =
        WAITS.rows()?.iter().map(|it| (it.sessions_lately(now), it.key)).collect();
    waits.sort_by(|a, b| b.0.total_cmp(&a.0));
    let total: f64 = waits.iter().map(|&(sessions, _)| sessions).sum();
    if total < QUIET {
        screen.say("Nobody is stuck, and next to nothing has run in the last minute.", 1);
    } else {
        screen.say("Nobody is stuck. In the last minute, active sessions spent their time on:", 1);
        let large =
            waits.iter().take(SHOWN).filter(|&&(sessions, _)| sessions >= SMALLEST_SHARE * total);
        large.for_each(|&(sessions, key)| share(screen, sessions / total, key));
    }
    if let Some(passing) = passing {
        screen.say(&format!("For a moment only: {passing}"), 2);
    }
    if total >= QUIET {
        screen.gap();
        screen.say("What to change, if there is a known cure:", 1);
        screen.say("SELECT finding, subject, remedy FROM pglockext.advice;", 1);
    }
    Ok(())
}

fn share(
    screen: &mut Screen,
    share: f64,
    WaitKey { userid, dbid, queryid, relation, event }: WaitKey,
) {
    let wait =
        event.reported().map_or("CPU".to_owned(), |(class, event)| format!("{class}:{event}"));
    let name = (relation.1 != 0).then(|| screen.names.relation(relation.0, relation.1)).flatten();
    let place = name.map(|name| format!(" on {name}")).unwrap_or_default();
    screen.item(&format!("{:3.0}% {wait}{place}", 100.0 * share), 1);
    let key = StatementKey { userid, dbid, queryid, toplevel: true };
    let text = (queryid != 0).then(|| statements::example(key)).flatten();
    let text = text.as_ref().map(cells::decode);
    let names = screen.names;
    screen.query("     in", userid, names.viewer().example(userid, text.as_deref()).as_deref());
}
