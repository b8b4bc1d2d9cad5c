//! Random integers, in the distributions that pgbench documents.

use rand::Rng;
use rand_distr::{StandardNormal, Zipf};

use crate::error::{ErrorKind, ScriptError, ScriptResult};

pub(super) struct Range {
    lowest: i64,
    /// At least 1.
    count: i64,
}

impl Range {
    pub fn new(lowest: i64, highest: i64) -> ScriptResult<Self> {
        let refuse = |fault: &str, hint: &str| {
            ScriptError::new(
                ErrorKind::Evaluation,
                format!("random range from {lowest} to {highest} is {fault}"),
                hint,
            )
        };
        if lowest > highest {
            return Err(refuse("empty", "Give the lower bound first."));
        }
        let count = highest.checked_sub(lowest).and_then(|span| span.checked_add(1));
        let count = count
            .ok_or_else(|| refuse("too large", "The number of its values must fit a bigint."))?;
        Ok(Self { lowest, count })
    }

    pub fn uniform(&self, rng: &mut impl Rng) -> i64 {
        self.lowest + rng.random_range(0..self.count)
    }

    pub fn exponential(&self, rate: f64, rng: &mut impl Rng) -> ScriptResult<i64> {
        if !(rate > 0.0 && rate.is_finite()) {
            return Err(bad_parameter("random_exponential", rate, "above 0"));
        }
        // Inverts the distribution cut off at 1, in a form that stays exact for a tiny rate.
        let fraction = -(rng.random::<f64>() * (-rate).exp_m1()).ln_1p() / rate;
        Ok(self.nth(fraction * self.count as f64))
    }

    pub fn gaussian(&self, deviations: f64, rng: &mut impl Rng) -> ScriptResult<i64> {
        if !(deviations >= 2.0 && deviations.is_finite()) {
            return Err(bad_parameter("random_gaussian", deviations, "of at least 2"));
        }
        loop {
            let fraction = 0.5 + rng.sample::<f64, _>(StandardNormal) / deviations / 2.0;
            if (0.0..1.0).contains(&fraction) {
                return Ok(self.nth(fraction * self.count as f64));
            }
        }
    }

    pub fn zipfian(&self, exponent: f64, rng: &mut impl Rng) -> ScriptResult<i64> {
        match Zipf::new(self.count as f64, exponent) {
            Ok(ranks) if exponent <= 1000.0 => Ok(self.nth(rng.sample(ranks) - 1.0)),
            _ => Err(bad_parameter("random_zipfian", exponent, "from 0 to 1000")),
        }
    }

    /// Clamped, since a double cannot tell the ends of a very large range from their neighbours.
    fn nth(&self, offset: f64) -> i64 {
        self.lowest + (offset as i64).clamp(0, self.count - 1)
    }
}

fn bad_parameter(function: &str, value: f64, allowed: &str) -> ScriptError {
    ScriptError::new(
        ErrorKind::Evaluation,
        format!("parameter {value:?} of {function}() is out of range"),
        format!("Use a value {allowed}."),
    )
}
