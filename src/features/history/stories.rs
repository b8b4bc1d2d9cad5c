//! Keeps what the transaction of each incident's root has done.

use std::collections::{HashMap, HashSet};

use pglockext_history::records::{Incident, RootStory};

use crate::pg::clock::Timestamp;
use crate::sampler::picture::Picture;
use crate::store::history::log;

/// Only the roots of so many pile-ups, the largest, are read in one sample.
const MOST_READ: usize = 16;

/// By the id of the pile-up.
#[derive(Default)]
pub struct Stories(HashMap<u64, Followed>);

#[derive(Default)]
struct Followed {
    /// Of the latest root, and the one before. A root is known as the culprit only once it has been seen.
    recent: [Option<RootStory>; 2],
    of_culprit: Option<RootStory>,
    is_written: bool,
    /// A root at work changes all the time, so it is written ever more rarely.
    not_before: Timestamp,
}

impl Stories {
    /// `pile_ups` has the id of each root's, and whether it is an incident.
    pub fn observe<'a>(
        &mut self,
        picture: &Picture,
        pile_ups: &[(u64, bool)],
        incidents: impl Iterator<Item = &'a Incident>,
    ) {
        for (group, &(id, is_incident)) in pile_ups.iter().enumerate().take(MOST_READ) {
            if is_incident || !self.0.contains_key(&id) {
                let recent = &mut self.0.entry(id).or_default().recent;
                if let Some(story) = picture.story(group, id) {
                    *recent = [recent[1].take(), Some(story)];
                }
            }
        }
        let mut open: HashSet<_> = pile_ups.iter().map(|&(id, _)| id).collect();
        for incident in incidents {
            self.0.get_mut(&incident.id).into_iter().for_each(|it| it.follow(incident));
            // It ends a moment after its waiters have gone, and its last story is written then.
            open.extend(incident.ended_at.is_none().then_some(incident.id));
        }
        self.0.retain(|id, _| open.contains(id));
    }
}

impl Followed {
    fn follow(&mut self, incident: &Incident) {
        let latest = self.recent.iter().flatten().rfind(|it| it.is_of(&incident.culprit.party));
        if let Some(story) = latest {
            let is_known =
                |it: RootStory| (it.pid, &it.statements) == (story.pid, &story.statements);
            let is_running = story.statements.iter().any(|it| it.is_running);
            self.is_written &=
                self.of_culprit.replace(story.clone()).is_some_and(is_known) && !is_running;
        }
        let is_due = incident.ended_at.is_some() || incident.last_seen >= self.not_before;
        if let Some(story) = self.of_culprit.as_ref().filter(|_| is_due && !self.is_written) {
            log::add_story(story);
            self.is_written = true;
            self.not_before = incident.last_seen + (incident.last_seen - incident.started_at);
        }
    }
}
