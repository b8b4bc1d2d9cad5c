//! Chooses the least harmful step that frees a root's waiters.

use crate::{Graph, PartyId, Root, WaitId};

/// Cancelling this many queued statements is always thought milder than ending the root's work.
/// Cancelling more is so only if it frees at least as many.
const FEW: usize = 4;

/// What would make a root let go of its locks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Release {
    /// A cancel, which also harms nothing: the work is picked up again later.
    ByHarmlessCancel,
    ByCancel,
    ByTermination,
    /// It will let go within moments, and somebody else will take its place.
    ByItself,
    /// No signal would help, or a person must choose.
    NotByUs,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RemedyChoice {
    /// Cancel these requests for strong locks, which free those queued behind them.
    CancelQueued(Vec<PartyId>),
    CancelRoot,
    TerminateRoot,
    /// Its waiters also wait for a root that cannot be removed, so that nothing would be gained.
    Futile,
    None,
}

/// What cancelling a waiting request would do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Request {
    /// It is for a strong lock, and a cancel undoes its statement.
    Ddl,
    /// The same, but a cancel leaves something to repair.
    HalfDoneDdl,
    /// Ordinary work, or a worker that would only queue again.
    Other,
}

/// A remedy for each of [`Graph::roots`], given the [`Release`] of each.
pub fn choose(
    graph: &Graph,
    releases: &[Release],
    request: impl Fn(WaitId) -> Request,
) -> Vec<RemedyChoice> {
    let roots = || graph.roots().iter().zip(releases);
    let mut immovable = vec![false; graph.parties.len()];
    for (root, &release) in roots() {
        immovable[root.party] = release == Release::NotByUs;
    }
    let stuck: Vec<bool> = (0..graph.parties.len())
        .map(|party| graph.node(party).roots.iter().any(|&root| immovable[root]))
        .collect();
    roots().map(|(root, &release)| choose_one(graph, root, release, &stuck, &request)).collect()
}

fn choose_one(
    graph: &Graph,
    root: &Root,
    release: Release,
    stuck: &[bool],
    request: &impl Fn(WaitId) -> Request,
) -> RemedyChoice {
    let on_root = match release {
        Release::ByHarmlessCancel | Release::ByCancel => RemedyChoice::CancelRoot,
        Release::ByTermination => RemedyChoice::TerminateRoot,
        Release::ByItself | Release::NotByUs => RemedyChoice::None,
    };
    if !root.cycle.is_empty() {
        return on_root;
    }
    let requests: Vec<_> = (graph.blocked_by(root.party))
        .map(|wait| (graph.waiter(wait).party, request(wait)))
        .collect();
    let futile = requests.iter().all(|&(party, _)| stuck[party]);
    let on_root =
        if futile && on_root != RemedyChoice::None { RemedyChoice::Futile } else { on_root };
    let is_last_resort = futile || release == Release::NotByUs;
    let may_cancel = |&&(party, request): &&(PartyId, Request)| {
        graph.parties[party].cancellable
            && (request == Request::Ddl || (request == Request::HalfDoneDdl && is_last_resort))
    };
    let mut ddl: Vec<_> = requests.iter().filter(may_cancel).map(|&(party, _)| party).collect();
    let only_ddl = ddl.len() == requests.len();
    ddl.sort_unstable();
    ddl.dedup();
    let freed = match on_root {
        RemedyChoice::CancelRoot if release == Release::ByHarmlessCancel => 0,
        _ if only_ddl => root.waiters.saturating_sub(ddl.len()),
        // Freeing some is the best that can be done.
        RemedyChoice::None | RemedyChoice::Futile => {
            ddl.iter().map(|&party| graph.node(party).waiters).sum()
        }
        _ => 0,
    };
    if freed > 0 && !ddl.is_empty() && ddl.len() <= freed.max(FEW) {
        RemedyChoice::CancelQueued(ddl)
    } else {
        on_root
    }
}
