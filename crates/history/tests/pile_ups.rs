//! Which samples make one incident. Times here are in milliseconds.

use pglockext_core::tag::LockTag;
use pglockext_history::pile_ups::{Participant, PileUps, RootSighting, Sample};
use pglockext_history::records::{Culprit, Incident, Party};
use pglockext_history::tenure::Tenure;

const TICK: i64 = 50;

#[derive(Default)]
struct Film {
    pile_ups: PileUps,
    now: i64,
    ended: Vec<Incident>,
}

fn member(pid: i32) -> Participant {
    Participant { proc: pid as usize, pid, began: 0 }
}

/// `waiters` are pids, each with the start of its wait.
fn behind(root: i32, relid: u32, waiters: &[(i32, i64)]) -> RootSighting {
    let waiters = waiters.iter().map(|&(pid, since)| (member(pid), since * 1000)).collect();
    RootSighting { root: member(root), subject: LockTag::relation(1, relid), waiters }
}

impl Film {
    fn show(&mut self, ticks: usize, sightings: &[RootSighting]) -> &mut Self {
        for _ in 0..ticks {
            self.now += TICK;
            let (at, weight) = (self.now * 1000, TICK as u64 * 1000);
            let describe = |position: usize| {
                let party = Party { pid: Some(sightings[position].root.pid), ..Party::default() };
                Some((Culprit { party, ..Culprit::default() }, true))
            };
            let sample = Sample { at, weight, min_wait: 100_000, horizon: 0 };
            self.ended.extend(self.pile_ups.observe(&sample, sightings, describe).ended);
        }
        self
    }

    /// The root of each incident, once all have ended.
    fn roots(&mut self) -> Vec<i32> {
        self.show(100, &[]);
        assert_eq!(self.pile_ups.incidents().count(), 0);
        self.ended.iter().filter_map(|it| it.culprit.party.pid).collect()
    }
}

#[test]
fn an_incident_has_the_figures_of_its_samples() {
    let mut film = Film::default();
    film.show(2, &[behind(1, 7, &[(2, 10)])]).show(4, &[behind(1, 7, &[(2, 10), (3, 120)])]);
    assert_eq!(film.roots(), [1]);
    let it = &film.ended[0];
    assert_eq!((it.started_at, it.ended_at), (10_000, Some(350_000)));
    assert_eq!((it.peak_waiters, it.total_wait, it.root_changes), (2, 500_000, 0));
}

#[test]
fn only_a_wait_that_can_have_been_long_makes_an_incident() {
    assert_eq!(Film::default().show(1, &[behind(1, 7, &[(2, 20)])]).roots(), []);
    assert_eq!(Film::default().show(1, &[behind(1, 7, &[(2, 0)])]).roots(), [1]);
}

#[test]
fn strangers_on_the_same_table_are_another_incident() {
    let mut film = Film::default();
    film.show(4, &[behind(1, 7, &[(2, 0)])]).show(4, &[behind(3, 7, &[(4, 210)])]);
    assert_eq!(film.roots(), [1, 3]);
}

#[test]
fn a_waiter_that_goes_on_to_another_table_starts_another() {
    let mut film = Film::default();
    film.show(4, &[behind(1, 7, &[(2, 0)])]).show(4, &[behind(3, 8, &[(2, 210)])]);
    assert_eq!(film.roots(), [1, 3]);
}

#[test]
fn a_handover_goes_on_and_the_longest_root_is_blamed() {
    let mut film = Film::default();
    film.show(3, &[behind(1, 7, &[(2, 0), (3, 0)])]);
    film.show(20, &[behind(2, 7, &[(3, 160)])]).show(2, &[behind(3, 7, &[(4, 1160)])]);
    assert_eq!(film.roots(), [2]);
    assert_eq!(film.ended[0].root_changes, 2);
}

#[test]
fn the_moment_after_a_commit_ends_nothing() {
    let mut film = Film::default();
    film.show(4, &[behind(1, 7, &[(2, 0), (3, 0)])]).show(1, &[]);
    assert_eq!(film.show(3, &[behind(2, 7, &[(3, 260)])]).roots(), [1]);
}

#[test]
fn the_lines_for_several_versions_of_a_hot_row_are_no_flood() {
    let mut film = Film::default();
    film.show(3, &[behind(1, 7, &[(2, 0), (3, 0), (4, 0), (5, 0)])]);
    film.show(3, &[behind(2, 7, &[(3, 160)]), behind(4, 7, &[(5, 160)])]);
    for n in (10..1000).step_by(10) {
        let since = film.now;
        film.show(3, &[behind(n, 7, &[(n + 1, since)]), behind(n + 2, 7, &[(n + 3, since)])]);
        film.show(1, &[behind(n + 1, 7, &[(n + 3, since + 160)])]);
    }
    let incidents = film.roots().len();
    assert!(incidents <= 8, "{incidents} incidents for 200 roots");
    assert_eq!(film.ended.iter().map(|it| it.peak_waiters).max(), Some(4));
}

fn recur(film: &mut Film, times: i32) {
    for n in 0..times {
        let sighting = behind(10 + 2 * n, 7, &[(11 + 2 * n, film.now)]);
        film.show(3, &[sighting]).show(5, &[]);
    }
}

#[test]
fn a_hot_row_with_pauses_is_no_flood() {
    let mut film = Film::default();
    recur(&mut film, 500);
    let last_gone = film.now - 4 * TICK;
    assert_eq!(film.roots().len(), 4);
    assert_eq!(film.ended[3].ended_at, Some(last_gone * 1000));
    assert_eq!(film.ended[3].total_wait, 497 * 150_000);
}

#[test]
fn an_outage_on_a_hot_row_is_an_incident_of_its_own() {
    let mut film = Film::default();
    recur(&mut film, 20);
    let since = film.now;
    film.show(400, &[behind(1, 7, &[(2, since)])]);
    assert_eq!(film.roots().len(), 5);
    let outage = &film.ended[4];
    assert_eq!((outage.culprit.party.pid, outage.started_at), (Some(1), since * 1000));
}

#[test]
fn a_new_sampler_goes_on_with_an_open_incident() {
    let (mut film, sighting) = (Film::default(), [behind(1, 7, &[(2, 0)])]);
    film.show(4, &sighting);
    film.pile_ups = PileUps::resume(film.pile_ups.incidents().cloned(), film.pile_ups.last_id());
    film.now += 1000;
    assert_eq!(film.show(4, &sighting).roots(), [1]);
    assert_eq!((film.ended[0].id, film.ended[0].total_wait), (1, 1_400_000));
}

#[test]
fn a_blocker_is_described_as_its_lead_doubles() {
    let mut tenure = Tenure::default();
    let due: String = ("aaaaabbbbbbbc".chars())
        .map(|holder| if tenure.extend(holder, 1) { holder } else { '.' })
        .collect();
    assert_eq!(due, "aa.a......b..");
}
