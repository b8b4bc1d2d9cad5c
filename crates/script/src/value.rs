//! The values of variables and expressions, and pgbench's conversions between them.

use std::fmt;

use crate::error::{ErrorKind, ScriptError, ScriptResult, quoted};

/// What a variable holds. `Display` gives the form that goes into SQL.
#[derive(Clone, Debug, PartialEq)]
pub enum ScriptValue {
    Null,
    Bool(bool),
    Int(i64),
    Double(f64),
    /// From the caller or a query. An expression reads it as a number or a boolean.
    Text(String),
}

/// What an expression yields.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Scalar {
    Null,
    Bool(bool),
    Int(i64),
    Double(f64),
}

impl From<Scalar> for ScriptValue {
    fn from(scalar: Scalar) -> Self {
        match scalar {
            Scalar::Null => Self::Null,
            Scalar::Bool(value) => Self::Bool(value),
            Scalar::Int(value) => Self::Int(value),
            Scalar::Double(value) => Self::Double(value),
        }
    }
}

impl ScriptValue {
    pub(crate) fn scalar(&self) -> ScriptResult<Scalar> {
        match self {
            Self::Null => Ok(Scalar::Null),
            Self::Bool(value) => Ok(Scalar::Bool(*value)),
            Self::Int(value) => Ok(Scalar::Int(*value)),
            Self::Double(value) => Ok(Scalar::Double(*value)),
            Self::Text(text) => read_scalar(text.trim()).ok_or_else(|| {
                ScriptError::new(
                    ErrorKind::Evaluation,
                    format!("{} is not a bigint, a double or a boolean", quoted(text)),
                    "A variable that holds other text can be used in SQL only.",
                )
            }),
        }
    }
}

fn read_scalar(text: &str) -> Option<Scalar> {
    let digits = text.strip_prefix(['+', '-']).unwrap_or(text);
    if digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return text.parse().ok().map(Scalar::Int);
    }
    let is = |word: &str| word.eq_ignore_ascii_case(text);
    let begins = |word: &str| word.get(..text.len()).is_some_and(is);
    if is("null") {
        Some(Scalar::Null)
    } else if begins("true") || begins("yes") || is("on") {
        Some(Scalar::Bool(true))
    } else if begins("false") || begins("no") || is("of") || is("off") {
        Some(Scalar::Bool(false))
    } else {
        text.parse().ok().map(Scalar::Double)
    }
}

impl Scalar {
    /// How `\if` and `CASE` see the value.
    pub fn is_true(self) -> bool {
        match self {
            Self::Null => false,
            Self::Bool(value) => value,
            Self::Int(value) => value != 0,
            Self::Double(value) => value != 0.0,
        }
    }

    pub fn bool(self) -> ScriptResult<bool> {
        match self {
            Self::Bool(value) => Ok(value),
            _ => Err(self.mistyped("a boolean", "Compare it with something, as in :x <> 0.")),
        }
    }

    pub fn int(self) -> ScriptResult<i64> {
        match self {
            Self::Int(value) => Ok(value),
            _ => {
                let rounded = self.double()?.round_ties_even();
                let lowest = i64::MIN as f64;
                if (lowest..-lowest).contains(&rounded) {
                    Ok(rounded as i64)
                } else {
                    Err(out_of_range(ScriptValue::from(self)))
                }
            }
        }
    }

    pub fn double(self) -> ScriptResult<f64> {
        match self {
            Self::Int(value) => Ok(value as f64),
            Self::Double(value) => Ok(value),
            _ => Err(self.mistyped("a number", "Use CASE to turn it into a number.")),
        }
    }

    fn mistyped(self, wanted: &str, hint: &str) -> ScriptError {
        ScriptError::new(
            ErrorKind::Evaluation,
            format!("{} is not {wanted}", ScriptValue::from(self)),
            hint,
        )
    }
}

pub(crate) fn out_of_range(what: impl fmt::Display) -> ScriptError {
    ScriptError::new(
        ErrorKind::OutOfRange,
        format!("{what} is out of range for bigint"),
        "Integers have 64 bits; use double() for larger values.",
    )
}

impl fmt::Display for ScriptValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("NULL"),
            Self::Bool(value) => value.fmt(f),
            Self::Int(value) => value.fmt(f),
            Self::Double(value) => write_double(*value, f),
            Self::Text(text) => f.write_str(text),
        }
    }
}

/// C's `%.15g`, in which pgbench writes doubles.
fn write_double(value: f64, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    const DIGITS: i32 = 15;
    fn trimmed(number: &str) -> &str {
        if number.contains('.') {
            number.trim_end_matches('0').trim_end_matches('.')
        } else {
            number
        }
    }

    let scientific = format!("{value:.*e}", DIGITS as usize - 1);
    let Some((mantissa, exponent)) = scientific.split_once('e') else {
        return f.write_str(match value {
            f64::INFINITY => "Infinity",
            f64::NEG_INFINITY => "-Infinity",
            _ => "NaN",
        });
    };
    let exponent: i32 = exponent.parse().unwrap_or_default();
    if (-4..DIGITS).contains(&exponent) {
        f.write_str(trimmed(&format!("{value:.*}", (DIGITS - 1 - exponent) as usize)))
    } else {
        write!(f, "{}e{exponent:+03}", trimmed(mantissa))
    }
}
