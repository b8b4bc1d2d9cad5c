//! The expressions of `\set`, `\if` and `\elif`.

mod eval;
mod function;
mod hash;
mod lexer;
mod operator;
mod parser;
mod random;

pub(crate) use eval::Scope;
pub(crate) use parser::parse;

use crate::value::Scalar;
use crate::variables::Slot;
use function::Function;
use operator::Operator;

#[derive(Debug)]
pub(crate) enum Expr {
    Constant(Scalar),
    Variable(Slot),
    Operation(Operator, Box<[Expr; 2]>),
    Not(Box<Expr>),
    /// `IS NULL`, `IS TRUE` or `IS FALSE`.
    Is(Box<Expr>, Scalar),
    /// AND (`decisive` false) or OR (true): a decisive left side spares the right.
    Logic {
        decisive: bool,
        sides: Box<[Expr; 2]>,
    },
    Case {
        branches: Vec<(Expr, Expr)>,
        otherwise: Box<Expr>,
    },
    Call(Function, Vec<Expr>),
}
