//! Binary operators on values that are not NULL.

use std::cmp::Ordering;

use crate::error::{ErrorKind, ScriptError, ScriptResult};
use crate::value::{Scalar, out_of_range};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Modulo,
    BitAnd,
    BitOr,
    BitXor,
    ShiftLeft,
    ShiftRight,
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

use Operator::*;

impl Operator {
    pub fn from_symbol(symbol: &str) -> Option<Self> {
        Some(match symbol {
            "+" => Add,
            "-" => Subtract,
            "*" => Multiply,
            "/" => Divide,
            "%" => Modulo,
            "&" => BitAnd,
            "|" => BitOr,
            "#" => BitXor,
            "<<" => ShiftLeft,
            ">>" => ShiftRight,
            "=" => Equal,
            "<>" | "!=" => NotEqual,
            "<" => Less,
            "<=" => LessOrEqual,
            ">" => Greater,
            ">=" => GreaterOrEqual,
            _ => return None,
        })
    }

    pub fn apply(self, left: Scalar, right: Scalar) -> ScriptResult<Scalar> {
        let bits =
            |combine: fn(i64, i64) -> i64| Ok(Scalar::Int(combine(left.int()?, right.int()?)));
        let test = |holds: fn(Ordering) -> bool| {
            Ok(Scalar::Bool(compare(left, right)?.is_some_and(holds)))
        };
        match self {
            Add => arithmetic(left, "+", right, i64::checked_add, |a, b| a + b),
            Subtract => arithmetic(left, "-", right, i64::checked_sub, |a, b| a - b),
            Multiply => arithmetic(left, "*", right, i64::checked_mul, |a, b| a * b),
            Divide if matches!((left, right), (Scalar::Int(_), Scalar::Int(0))) => {
                Err(division_by_zero())
            }
            Divide => arithmetic(left, "/", right, i64::checked_div, |a, b| a / b),
            Modulo if right.int()? == 0 => Err(division_by_zero()),
            Modulo => bits(i64::wrapping_rem),
            BitAnd => bits(|a, b| a & b),
            BitOr => bits(|a, b| a | b),
            BitXor => bits(|a, b| a ^ b),
            ShiftLeft => bits(|a, b| a.wrapping_shl(b as u32)),
            ShiftRight => bits(|a, b| a.wrapping_shr(b as u32)),
            Equal => test(Ordering::is_eq),
            // NaN is unordered, and so differs from everything.
            NotEqual => Ok(Scalar::Bool(compare(left, right)? != Some(Ordering::Equal))),
            Less => test(Ordering::is_lt),
            LessOrEqual => test(Ordering::is_le),
            Greater => test(Ordering::is_gt),
            GreaterOrEqual => test(Ordering::is_ge),
        }
    }
}

fn arithmetic(
    left: Scalar,
    symbol: &str,
    right: Scalar,
    on_ints: impl Fn(i64, i64) -> Option<i64>,
    on_doubles: impl Fn(f64, f64) -> f64,
) -> ScriptResult<Scalar> {
    match (left, right) {
        (Scalar::Int(a), Scalar::Int(b)) => on_ints(a, b)
            .map(Scalar::Int)
            .ok_or_else(|| out_of_range(format_args!("{a} {symbol} {b}"))),
        _ => Ok(Scalar::Double(on_doubles(left.double()?, right.double()?))),
    }
}

fn compare(left: Scalar, right: Scalar) -> ScriptResult<Option<Ordering>> {
    match (left, right) {
        (Scalar::Int(a), Scalar::Int(b)) => Ok(Some(a.cmp(&b))),
        _ => Ok(left.double()?.partial_cmp(&right.double()?)),
    }
}

fn division_by_zero() -> ScriptError {
    ScriptError::new(
        ErrorKind::DivisionByZero,
        "division by zero",
        "Guard the divisor with CASE or greatest().",
    )
}
