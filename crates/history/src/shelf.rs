//! A fixed number of places for incidents, which change while they last.
//!
//! A busy night must not push out its one outage. So when all places are taken, the incident with
//! the least waiting among the older half of those that have ended makes room.

use zerocopy::FromZeros;

use crate::records::{self, Incident, MAX_INCIDENT};

#[derive(Clone, FromZeros)]
pub struct Place {
    /// 0 if the place is free.
    id: u64,
    total_wait: u64,
    has_ended: bool,
    bytes: [u8; MAX_INCIDENT],
}

impl Place {
    /// `None` if the record is too long, which clipped texts rule out.
    pub fn of(incident: &Incident) -> Option<Self> {
        let mut bytes = [0; MAX_INCIDENT];
        postcard::to_slice(incident, &mut bytes).ok()?;
        let has_ended = incident.ended_at.is_some();
        Some(Self { id: incident.id, total_wait: incident.total_wait, has_ended, bytes })
    }

    pub fn incident(&self) -> Option<Incident> {
        records::decode(&self.bytes).filter(|_| self.is_taken())
    }

    pub fn is_taken(&self) -> bool {
        self.id != 0
    }

    pub fn clear(&mut self) {
        self.id = 0;
    }
}

/// Adds or replaces an incident. False if every place holds one that still lasts.
pub fn put(places: &mut [Place], new: &Place) -> bool {
    let with_id = |id| places.iter().position(|place| place.id == id);
    let position = with_id(new.id).or_else(|| with_id(0)).or_else(|| least_useful(places));
    position.map(|position| places[position].clone_from(new)).is_some()
}

fn least_useful(places: &[Place]) -> Option<usize> {
    let mut ended: Vec<_> = (0..places.len()).filter(|&index| places[index].has_ended).collect();
    ended.sort_unstable_by_key(|&index| places[index].id);
    ended.truncate(ended.len().div_ceil(2));
    ended.into_iter().min_by_key(|&index| places[index].total_wait)
}
