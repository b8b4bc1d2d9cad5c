//! What a sleeper can learn of the row that it wants.

use pglockext_core::TransactionId;
use pglockext_turns::QueueStatus;

use super::pg::{ContendedRow, RowSighting, Standing, transaction};

pub trait Wanted {
    /// Two are equal if the row has not changed hands between them.
    type Sighting: Copy + PartialEq;

    fn look_again(&self, earlier: Self::Sighting, queue: QueueStatus) -> Self::Sighting;
    fn holder(sighting: Self::Sighting) -> Option<TransactionId>;
}

impl Wanted for ContendedRow {
    type Sighting = RowSighting;

    fn look_again(&self, earlier: RowSighting, _: QueueStatus) -> RowSighting {
        self.look_again(earlier)
    }

    fn holder(sighting: RowSighting) -> Option<TransactionId> {
        match sighting.standing {
            Standing::HeldBy(xid) => Some(xid),
            _ => None,
        }
    }
}

/// An upsert's row, which is seen through the member that has the turn.
pub struct UnseenRow;

impl UnseenRow {
    pub fn holder_in(queue: QueueStatus) -> Option<TransactionId> {
        transaction::holder_by(queue.owner as usize)
    }
}

impl Wanted for UnseenRow {
    type Sighting = Option<TransactionId>;

    fn look_again(&self, _: Self::Sighting, queue: QueueStatus) -> Self::Sighting {
        Self::holder_in(queue)
    }

    fn holder(sighting: Self::Sighting) -> Option<TransactionId> {
        sighting
    }
}
