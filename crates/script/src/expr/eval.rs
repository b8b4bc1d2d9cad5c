//! Evaluates an expression against one client's variables, without allocating.

use rand::rngs::SmallRng;

use super::Expr;
use super::function::Function;
use crate::error::{ScriptError, ScriptResult};
use crate::limits::ARGUMENTS;
use crate::value::{Scalar, ScriptValue};
use crate::variables::{Slot, Variables};

pub(crate) struct Scope<'a> {
    pub variables: &'a Variables,
    pub values: &'a [Option<ScriptValue>],
    pub rng: &'a mut SmallRng,
}

impl Scope<'_> {
    pub fn evaluate(&mut self, expr: &Expr) -> ScriptResult<Scalar> {
        match expr {
            Expr::Constant(value) => Ok(*value),
            Expr::Variable(slot) => self.read(*slot),
            Expr::Operation(operator, sides) => {
                match (self.evaluate(&sides[0])?, self.evaluate(&sides[1])?) {
                    (Scalar::Null, _) | (_, Scalar::Null) => Ok(Scalar::Null),
                    (left, right) => operator.apply(left, right),
                }
            }
            Expr::Not(operand) => {
                Ok(self.truth(operand)?.map_or(Scalar::Null, |value| Scalar::Bool(!value)))
            }
            Expr::Is(operand, value) => Ok(Scalar::Bool(self.evaluate(operand)? == *value)),
            Expr::Logic { decisive, sides } => {
                // Unlike in SQL, NULL on the left is the result whatever stands on the right.
                let mut truth = self.truth(&sides[0])?;
                if truth == Some(!decisive) {
                    truth = self.truth(&sides[1])?;
                }
                Ok(truth.map_or(Scalar::Null, Scalar::Bool))
            }
            Expr::Case { branches, otherwise } => self.choose(branches, otherwise),
            Expr::Call(function, arguments) => self.call(*function, arguments),
        }
    }

    fn read(&self, slot: Slot) -> ScriptResult<Scalar> {
        self.values[slot]
            .as_ref()
            .ok_or_else(|| ScriptError::undefined(self.variables.name(slot)))?
            .scalar()
    }

    fn truth(&mut self, expr: &Expr) -> ScriptResult<Option<bool>> {
        match self.evaluate(expr)? {
            Scalar::Null => Ok(None),
            value => value.bool().map(Some),
        }
    }

    fn choose(&mut self, branches: &[(Expr, Expr)], otherwise: &Expr) -> ScriptResult<Scalar> {
        for (condition, result) in branches {
            if self.evaluate(condition)?.is_true() {
                return self.evaluate(result);
            }
        }
        self.evaluate(otherwise)
    }

    fn call(&mut self, function: Function, arguments: &[Expr]) -> ScriptResult<Scalar> {
        let mut values = [Scalar::Null; ARGUMENTS];
        let values = &mut values[..arguments.len()];
        for (value, argument) in values.iter_mut().zip(arguments) {
            *value = self.evaluate(argument)?;
        }
        if values.contains(&Scalar::Null) {
            Ok(Scalar::Null)
        } else {
            function.call(values, self.rng)
        }
    }
}
