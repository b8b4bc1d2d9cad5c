//! Arguments that name a span of time.

use std::ops::Range;

use super::error::{Error, Result};
use super::{Args, Time};
use crate::pg::clock::Timestamp;

impl Args {
    /// A `timestamptz` that is NULL or finite.
    pub fn moment(&self, name: &str) -> Result<Option<Timestamp>> {
        match self.optional(name)? {
            Some(Time(Timestamp::MIN | Timestamp::MAX)) => {
                Err(Error::invalid_argument(name, self.shown(name), "Use a finite time."))
            }
            time => Ok(time.map(|Time(at)| at)),
        }
    }

    /// Two that must be given, in order.
    pub fn span(&self, since: &str, until: &str) -> Result<Range<Timestamp>> {
        let given = |name| self.moment(name)?.ok_or_else(|| Error::null_argument(name));
        let span = given(since)?..given(until)?;
        if span.end < span.start {
            let hint = format!("Use a time that is not before \"{since}\", {}.", self.shown(since));
            return Err(Error::invalid_argument(until, self.shown(until), hint));
        }
        Ok(span)
    }
}
