//! Which step is chosen for which pile-up.

mod common;

use common::{DDL, EXCLUSIVE, READ, SHARE, WRITE, graph, parties, queue};
use pglockext_graph::remedy::Release::{
    ByCancel, ByHarmlessCancel, ByItself, ByTermination, NotByUs,
};
use pglockext_graph::remedy::{self, Release, RemedyChoice, Request};
use pglockext_graph::{Graph, Queue};

/// The first queue is a table's. Releases are given in the order of the roots' numbers, from 0.
fn choose(graph: &Graph, releases: &[Release]) -> Vec<RemedyChoice> {
    let releases: Vec<_> = graph.roots().iter().map(|root| releases[root.party]).collect();
    remedy::choose(graph, &releases, |wait| {
        let is_ddl = wait.queue == 0 && graph.waiter(wait).mode > 1 << WRITE;
        if is_ddl { Request::Ddl } else { Request::Other }
    })
}

fn only(queues: &[Queue], release: Release) -> RemedyChoice {
    let [remedy] = choose(&graph(30, queues), &[release]).try_into().unwrap();
    remedy
}

#[test]
fn all_queued_ddl_is_cancelled_whatever_the_root() {
    let queues = [queue(&[(0, READ)], &[(1, DDL), (2, READ), (3, DDL)])];
    for release in [ByCancel, ByTermination, NotByUs] {
        assert_eq!(only(&queues, release), RemedyChoice::CancelQueued(vec![1, 3]));
    }
    assert_eq!(only(&queues, ByHarmlessCancel), RemedyChoice::CancelRoot);
}

#[test]
fn ddl_with_nobody_behind_it_is_let_through() {
    let queues = [queue(&[(0, READ)], &[(1, DDL)])];
    assert_eq!(only(&queues, ByCancel), RemedyChoice::CancelRoot);
    assert_eq!(only(&queues, ByTermination), RemedyChoice::TerminateRoot);
    assert_eq!(only(&queues, ByItself), RemedyChoice::None);
    assert_eq!(only(&queues, NotByUs), RemedyChoice::None);
}

#[test]
fn cancelling_ddl_is_a_last_resort_if_others_wait_for_the_root_too() {
    let row = queue(&[(0, EXCLUSIVE)], &[(3, SHARE)]);
    let queues = [queue(&[(0, WRITE)], &[(1, DDL), (2, READ)]), row];
    assert_eq!(only(&queues, ByTermination), RemedyChoice::TerminateRoot);
    assert_eq!(only(&queues, NotByUs), RemedyChoice::CancelQueued(vec![1]));
}

#[test]
fn many_are_not_cancelled_for_the_sake_of_one() {
    let waiters: Vec<_> = (1..20).map(|party| (party, DDL)).chain([(20, READ)]).collect();
    assert_eq!(only(&[queue(&[(0, READ)], &waiters)], ByCancel), RemedyChoice::CancelRoot);
}

#[test]
fn half_done_ddl_is_cancelled_only_if_the_root_cannot_be_moved() {
    let graph = graph(3, &[queue(&[(0, READ)], &[(1, DDL), (2, READ)])]);
    let choose = |release| remedy::choose(&graph, &[release], |_| Request::HalfDoneDdl);
    assert_eq!(choose(ByTermination), [RemedyChoice::TerminateRoot]);
    assert_eq!(choose(ByItself), [RemedyChoice::None]);
    assert_eq!(choose(NotByUs), [RemedyChoice::CancelQueued(vec![1])]);
}

#[test]
fn replay_is_never_cancelled() {
    let mut parties = parties(3);
    parties[1].cancellable = false;
    let graph = Graph::new(parties, vec![queue(&[(0, READ)], &[(1, DDL), (2, READ)])]);
    assert_eq!(choose(&graph, &[ByCancel]), [RemedyChoice::CancelRoot]);
}

#[test]
fn a_root_is_spared_if_an_immovable_one_blocks_the_same_waiters() {
    let graph = graph(3, &[queue(&[(0, READ), (1, READ)], &[(2, DDL)])]);
    assert_eq!(choose(&graph, &[ByCancel, NotByUs]), [RemedyChoice::Futile, RemedyChoice::None]);
    assert_eq!(
        choose(&graph, &[ByCancel, ByTermination]),
        [RemedyChoice::CancelRoot, RemedyChoice::TerminateRoot]
    );
}
