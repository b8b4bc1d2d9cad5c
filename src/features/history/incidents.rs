//! Keeps the view `incidents` and the log up to date with the pile-ups.

use std::collections::HashSet;

use pglockext_core::counters::millis;
use pglockext_history::pile_ups::{PileUps, Sample};
use pglockext_history::records::{Culprit, Incident};

use super::stories::Stories;
use crate::lookup::describe::Described;
use crate::lookup::names::Names;
use crate::lookup::privileges::Viewer;
use crate::pg::clock::{self, Timestamp};
use crate::pg::wait_queues::Process;
use crate::pg::{report, text};
use crate::sampler::picture::Picture;
use crate::store::blocking;
use crate::store::history::notes::PileUpRef;
use crate::store::history::{count_dropped, log, settings};

pub struct Incidents {
    pile_ups: PileUps,
    /// Those that have ended since the last call of `publish`.
    ended: Vec<Incident>,
    /// The ids of those whose start is in the log, and whose end is not.
    logged: HashSet<u64>,
    history_began_at: Timestamp,
    stories: Stories,
}

impl Incidents {
    /// Takes over the incidents that an earlier sampler left open.
    pub fn resume() -> Self {
        let mut open = log::incidents().unwrap_or_default();
        open.retain(|incident| incident.ended_at.is_none());
        Self {
            logged: open.iter().filter(|_| settings::logs_incidents()).map(|it| it.id).collect(),
            pile_ups: PileUps::resume(open, log::last_pile_up()),
            ended: Vec::new(),
            stories: Stories::default(),
            history_began_at: log::began_at(),
        }
    }

    /// Returns the pile-up of each of the picture's roots.
    pub fn observe(&mut self, sample: &Sample, picture: &Picture) -> Vec<PileUpRef> {
        if std::mem::replace(&mut self.history_began_at, log::began_at()) != self.history_began_at {
            self.ended.extend(self.pile_ups.forget_past(sample));
        }
        self.pile_ups.note_stops(|it| blocking::stopped_at(Process { proc: it.proc, pid: it.pid }));
        let update =
            self.pile_ups.observe(sample, &picture.sightings(), |group| picture.culprit(group));
        log::set_last_pile_up(self.pile_ups.last_id());
        self.ended.extend(update.ended);
        self.stories.observe(
            picture,
            &update.ids,
            self.ended.iter().chain(self.pile_ups.incidents()),
        );
        let pile_up = |(id, is_incident)| PileUpRef {
            id,
            needed: if is_incident { 0 } else { sample.min_wait },
        };
        update.ids.into_iter().map(pile_up).collect()
    }

    pub fn publish(&mut self) {
        for incident in std::mem::take(&mut self.ended).iter().chain(self.pile_ups.incidents()) {
            if !log::put_incident(incident) && incident.ended_at.is_some() {
                count_dropped();
            }
            if settings::logs_incidents() && self.logged.insert(incident.id) {
                report::log(&started(incident), None);
            }
            if let Some(at) = incident.ended_at.filter(|_| self.logged.remove(&incident.id)) {
                report::log(&ended(incident, at), None);
            }
        }
    }

    pub fn next_deadline(&self, sample: &Sample) -> Option<Timestamp> {
        self.pile_ups.next_deadline(sample)
    }
}

fn started(incident: &Incident) -> String {
    let Incident { id, peak_waiters, culprit, .. } = incident;
    format!("pglockext incident {id} started: {peak_waiters} waiting behind {}", in_words(culprit))
}

fn ended(incident: &Incident, at: Timestamp) -> String {
    format!(
        "pglockext incident {} ended after {:.0} ms: up to {} waited, for {:.0} ms in all, behind {}",
        incident.id,
        millis(clock::elapsed(incident.started_at, at)),
        incident.peak_waiters,
        millis(incident.total_wait),
        in_words(&incident.culprit),
    )
}

/// Enough to find the root from a shell. It has no query text, and stays on one line.
fn in_words(Culprit { lock, party, .. }: &Culprit) -> String {
    let names = Names::new(Viewer::unrestricted());
    let mut words = match (party.pid, &party.gid) {
        (Some(pid), _) => format!("process {pid}"),
        (None, gid) => format!(
            "prepared transaction {}",
            text::quote_literal(gid.as_deref().unwrap_or_default())
        ),
    };
    let application = party.application_name.as_ref().filter(|name| !name.is_empty());
    let facts = [
        party.state.clone(),
        application.map(|name| format!("application \"{name}\"")),
        party.lock_query.queryid.map(|queryid| format!("lock_queryid {queryid}")),
    ];
    let facts: Vec<_> = facts.into_iter().flatten().collect();
    if !facts.is_empty() {
        words += &format!(" ({})", facts.join(", "));
    }
    if let Some(lock) = lock.as_ref().map(|it| Described::new(&it.tag, it.mode, it.about, &names)) {
        words += &format!(", holder of {} on {}", lock.mode, lock.object);
        words.extend(lock.datname.map(|name| format!(" in database \"{name}\"")));
    }
    words.replace(char::is_control, " ")
}
