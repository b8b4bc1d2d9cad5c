//! The input of the analysis.

/// An index into the list of parties.
pub type PartyId = usize;

/// A set of lock modes, one bit each.
pub type Modes = u32;

/// A backend together with its parallel workers, or a prepared transaction.
#[derive(Clone, Copy, Debug)]
pub struct GraphParty {
    /// When its transaction began. Among several holders, the oldest is a waiter's parent.
    pub since: i64,
    /// Whether its wait can be cancelled.
    pub cancellable: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Holder {
    pub party: PartyId,
    pub modes: Modes,
}

#[derive(Clone, Copy, Debug)]
pub struct Waiter {
    pub party: PartyId,
    /// The one mode that it asks for.
    pub mode: Modes,
    /// The modes that conflict with `mode`.
    pub conflicts: Modes,
    pub since: i64,
}

/// One awaited object. A party may appear more than once, and never blocks itself.
#[derive(Clone, Debug, Default)]
pub struct Queue {
    pub holders: Vec<Holder>,
    /// In the order in which they will be served.
    pub waiters: Vec<Waiter>,
}

impl Queue {
    /// The distinct `conflicts` of the waiters: at most one for each mode.
    pub(crate) fn conflict_sets(&self) -> Vec<Modes> {
        let mut sets = Vec::new();
        for waiter in &self.waiters {
            if !sets.contains(&waiter.conflicts) {
                sets.push(waiter.conflicts);
            }
        }
        sets
    }

    pub(crate) fn holders_of(&self, modes: Modes) -> impl Iterator<Item = PartyId> {
        let holders = self.holders.iter();
        holders.filter_map(move |holder| (holder.modes & modes != 0).then_some(holder.party))
    }

    /// Those among the first `count` waiters that ask for one of `modes`.
    pub(crate) fn askers_of(&self, modes: Modes, count: usize) -> impl Iterator<Item = PartyId> {
        let waiters = self.waiters.iter().take(count);
        waiters.filter_map(move |waiter| (waiter.mode & modes != 0).then_some(waiter.party))
    }
}

/// A place in a queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WaitId {
    pub queue: usize,
    pub position: usize,
}
