//! The arguments of load generators, and the values that each accepts.

use serde_json::Value;

/// A day, the longest that anything in a run may last, in milliseconds.
pub const DAY: f64 = 86_400_000.0;

pub const CLIENTS: Argument = Argument::new("clients", ArgumentKind::Integer(1, 10_000));
pub const DURATION: Argument = Argument::new("duration", ArgumentKind::Interval(10.0, DAY));
pub const PREPARED: Argument = Argument::new("prepared", ArgumentKind::Boolean);

#[derive(Clone, Copy, Debug)]
pub struct Argument {
    pub name: &'static str,
    pub kind: ArgumentKind,
}

/// An SQL type with its inclusive range.
#[derive(Clone, Copy, Debug)]
pub enum ArgumentKind {
    Boolean,
    Integer(i64, i64),
    /// As `Integer`, but NULL leaves the choice to the workload.
    OptionalInteger(i64, i64),
    /// In milliseconds.
    Interval(f64, f64),
    Real(f64, f64),
    Choice(&'static [&'static str]),
}

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{argument} cannot be {value}")]
pub struct Refusal {
    pub argument: &'static str,
    pub value: String,
    pub hint: String,
}

impl Argument {
    pub const fn new(name: &'static str, kind: ArgumentKind) -> Self {
        Self { name, kind }
    }

    pub fn check(&self, value: &Value) -> Result<(), Refusal> {
        if self.kind.accepts(value) {
            return Ok(());
        }
        let unit = if matches!(self.kind, ArgumentKind::Interval(..)) { " ms" } else { "" };
        let hint = format!("Use {}.", self.kind.describe());
        Err(Refusal { argument: self.name, value: format!("{value}{unit}"), hint })
    }
}

impl ArgumentKind {
    fn accepts(self, value: &Value) -> bool {
        let within = |min, max| value.as_f64().is_some_and(|n| (min..=max).contains(&n));
        match self {
            Self::Boolean => value.is_boolean(),
            Self::Integer(min, max) => within(min as f64, max as f64),
            Self::OptionalInteger(min, max) => value.is_null() || within(min as f64, max as f64),
            Self::Interval(min, max) | Self::Real(min, max) => within(min, max),
            Self::Choice(words) => value.as_str().is_some_and(|word| words.contains(&word)),
        }
    }

    fn describe(self) -> String {
        match self {
            Self::Boolean => "true or false".into(),
            Self::Integer(min, max) | Self::OptionalInteger(min, max) => {
                format!("a value from {min} to {max}")
            }
            Self::Interval(min, max) => {
                format!("an interval from {min} ms to {} hours", max / 3_600_000.0)
            }
            Self::Real(min, max) => format!("a value from {min} to {max}"),
            Self::Choice(words) => format!("one of '{}'", words.join("', '")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn both_ends_of_a_range_are_accepted() {
        for (value, accepted) in [(0, false), (1, true), (10_000, true), (10_001, false)] {
            assert_eq!(CLIENTS.check(&json!(value)).is_ok(), accepted, "{value}");
        }
    }

    #[test]
    fn a_refusal_names_the_value_and_the_range() {
        let refusal = DURATION.check(&json!(-5)).unwrap_err();
        assert_eq!(refusal.value, "-5 ms");
        assert_eq!(refusal.hint, "Use an interval from 10 ms to 24 hours.");
    }

    #[test]
    fn only_an_optional_argument_may_be_null() {
        assert!(CLIENTS.check(&Value::Null).is_err());
        assert!(
            Argument::new("n", ArgumentKind::OptionalInteger(1, 2)).check(&Value::Null).is_ok()
        );
    }
}
