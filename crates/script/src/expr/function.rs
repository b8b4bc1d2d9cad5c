//! The built-in functions: their names, their numbers of arguments and their values.

use rand::Rng;

use super::operator::Operator;
use super::{hash, random};
use crate::error::{ScriptError, ScriptResult, quoted};
use crate::limits::ARGUMENTS;
use crate::value::{Scalar, out_of_range};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Function {
    Abs,
    Debug,
    Double,
    Exp,
    Fnv1a,
    Greatest,
    Int,
    Least,
    Ln,
    Mod,
    Murmur2,
    Permute,
    Pi,
    Pow,
    Random,
    RandomExponential,
    RandomGaussian,
    RandomZipfian,
    Sqrt,
}

use Function::*;

/// Name, function, and the fewest and most arguments.
const FUNCTIONS: [(&str, Function, usize, usize); 21] = [
    ("abs", Abs, 1, 1),
    ("debug", Debug, 1, 1),
    ("double", Double, 1, 1),
    ("exp", Exp, 1, 1),
    ("greatest", Greatest, 1, ARGUMENTS),
    ("hash", Murmur2, 1, 2),
    ("hash_fnv1a", Fnv1a, 1, 2),
    ("hash_murmur2", Murmur2, 1, 2),
    ("int", Int, 1, 1),
    ("least", Least, 1, ARGUMENTS),
    ("ln", Ln, 1, 1),
    ("mod", Mod, 2, 2),
    ("permute", Permute, 2, 3),
    ("pi", Pi, 0, 0),
    ("pow", Pow, 2, 2),
    ("power", Pow, 2, 2),
    ("random", Random, 2, 2),
    ("random_exponential", RandomExponential, 3, 3),
    ("random_gaussian", RandomGaussian, 3, 3),
    ("random_zipfian", RandomZipfian, 3, 3),
    ("sqrt", Sqrt, 1, 1),
];

impl Function {
    pub fn resolve(name: &str, given: usize) -> ScriptResult<Self> {
        let Some(&(name, function, fewest, most)) =
            FUNCTIONS.iter().find(|known| known.0.eq_ignore_ascii_case(name))
        else {
            return Err(ScriptError::syntax(
                format!("unknown function {}", quoted(name)),
                format!("The functions are {}.", FUNCTIONS.map(|known| known.0).join(", ")),
            ));
        };
        if (fewest..=most).contains(&given) {
            return Ok(function);
        }
        let hint = if fewest == most {
            format!("It takes {most}.")
        } else {
            format!("It takes {fewest} to {most}.")
        };
        Err(ScriptError::syntax(format!("wrong number of arguments for {name}(): {given}"), hint))
    }

    /// Where its optional seed stands, which `:default_seed` fills when it is left out.
    pub fn seed_position(self) -> Option<usize> {
        match self {
            Fnv1a | Murmur2 => Some(1),
            Permute => Some(2),
            _ => None,
        }
    }

    /// `arguments` has a length that `resolve` accepted, the seed included, and no NULL.
    pub fn call(self, arguments: &[Scalar], rng: &mut impl Rng) -> ScriptResult<Scalar> {
        let int = |position: usize| arguments[position].int();
        let double = |position: usize| arguments[position].double();
        let range = || random::Range::new(int(0)?, int(1)?);
        Ok(match self {
            Abs => match arguments[0] {
                Scalar::Int(value) => Scalar::Int(
                    value
                        .checked_abs()
                        .ok_or_else(|| out_of_range(format_args!("abs({value})")))?,
                ),
                other => Scalar::Double(other.double()?.abs()),
            },
            Debug => arguments[0],
            Double => Scalar::Double(double(0)?),
            Exp => Scalar::Double(double(0)?.exp()),
            Fnv1a => Scalar::Int(hash::fnv1a(int(0)?, int(1)?)),
            Greatest => extreme(arguments, Operator::Greater)?,
            Int => Scalar::Int(int(0)?),
            Least => extreme(arguments, Operator::Less)?,
            Ln => Scalar::Double(double(0)?.ln()),
            Mod => Operator::Modulo.apply(arguments[0], arguments[1])?,
            Murmur2 => Scalar::Int(hash::murmur2(int(0)?, int(1)?)),
            Permute => Scalar::Int(hash::permute(int(0)?, int(1)?, int(2)?)?),
            Pi => Scalar::Double(std::f64::consts::PI),
            Pow => Scalar::Double(double(0)?.powf(double(1)?)),
            Random => Scalar::Int(range()?.uniform(rng)),
            RandomExponential => Scalar::Int(range()?.exponential(double(2)?, rng)?),
            RandomGaussian => Scalar::Int(range()?.gaussian(double(2)?, rng)?),
            RandomZipfian => Scalar::Int(range()?.zipfian(double(2)?, rng)?),
            Sqrt => Scalar::Double(double(0)?.sqrt()),
        })
    }
}

/// The argument that `beats` the others; a double if any of them is one.
fn extreme(arguments: &[Scalar], beats: Operator) -> ScriptResult<Scalar> {
    let mut best = arguments[0];
    for &argument in arguments {
        if !beats.apply(best, argument)?.is_true() {
            best = argument;
        }
    }
    let all_ints = arguments.iter().all(|argument| matches!(argument, Scalar::Int(_)));
    if all_ints { Ok(best) } else { best.double().map(Scalar::Double) }
}
